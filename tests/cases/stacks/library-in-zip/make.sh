#!/usr/bin/env bash
# A library is stored uncompressed and page-aligned in a zip file, as in an APK, and
# mapped from there. The chain passes through it; its CFI is in the archive.
set -eu
# shellcheck source=../common.sh
. "$(dirname "$0")/../common.sh"
gcc_ -shared -fPIC -nostdlib "$src/plugin.c" -o plugin.so
hazard "addresses equal offsets" has 'LOAD +0x001000 0x0+1000 .*R E' readelf -lW plugin.so
python3 - <<'PY'
import struct, zipfile
member = zipfile.ZipInfo("lib/plugin.so")
padding = 4096 - 30 - len(member.filename) - 4
member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
with zipfile.ZipFile("bundle.zip", "w") as archive:
    archive.writestr(member, open("plugin.so", "rb").read())
PY
size=$(wc -c < plugin.so)
hazard "stored at a page boundary" cmp -n "$size" -i 0:4096 plugin.so bundle.zip
gcc_ -DOFFSET=4096 -DSIZE="$size" -DENTRY="0x$(nm plugin.so | awk '$3 == "plugin_run" { print $1 }')" "$src/main.c" -o bin
rm plugin.so
crash SEGV
hazard "fault in leaf" stopped_in leaf
expect leaf -- outer main
