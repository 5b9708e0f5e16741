# shellcheck shell=bash
# Sourced by every make.sh, with the output directory in $1.
# Ground truth: address = marker NOP in the disassembly; file:line = where that
# marker is written in the source; function = named by the case and checked
# against nm on "twin", the unstripped link. No symbolizer is consulted.
export LC_ALL=C
src=$(cd "$(dirname "$0")" && pwd)
export inc=-I$src/..
mkdir -p "${1:?usage: make.sh OUTDIR}"
cd "$1" || exit
: > expect.tsv

die() { echo "${src##*/}: $*" >&2; exit 1; }
# hazard WHAT CMD...: stop unless the build really shows WHAT.
hazard() { local what=$1; shift; "$@" || die "hazard missing: $what"; }
# has/lacks REGEX CMD...: test a command's output.
has() { local re=$1 t; shift; t=$("$@" 2>/dev/null) || true; grep -Eq -- "$re" <<<"$t"; }
lacks() { local re=$1 t; shift; t=$("$@" 2>/dev/null) || die "failed: $*"; ! grep -Eq -- "$re" <<<"$t"; }
row() { printf '0x%x\t%s\t%s\t%s\n' "$1" "$2" "$3" "$4" >> expect.tsv; }
sym() { nm twin | awk -v s="$1" '$NF == s { print "0x" $1; exit }'; }

# addr N SYMBOL: address of marker N inside SYMBOL. A symbol without a size
# reaches as far as the next symbol.
addr() {
  local lo size a
  read -r lo size < <(nm -nS twin | awk -v s="$2" '
    lo != "" && $1 != lo { print "0x" lo, "0x" $1 "-0x" lo; exit }
    $NF == s { if (NF == 4) { print "0x" $1, "0x" $2; exit } lo = $1 }') || die "no symbol $2"
  for a in $(objdump -d twin | awk -v m="$(printf '0x%x(' $((0x5ac00000 + $1)))" \
      'index($0, m) { sub(":", "", $1); print "0x" $1 }'); do
    if ((a >= lo && a < lo + (size))); then echo "$a"; return; fi
  done
  die "marker $1 is not inside $2"
}
# where N: "file line" of each place marker N is written.
where() { (cd "$src" && grep -Hn --exclude=make.sh -F "MARK($1)" -- *) | awk -F: '{ print $1, $2 }'; }
# want N SYMBOL [NAMES]: expect the function, file and line of marker N.
want() { local a f l; a=$(addr "$1" "$2"); read -r f l < <(where "$1"); row "$a" "${3:-$2}" "$f" "$l"; }
# want_name N SYMBOL [NAMES]: the code has no line table. The object's own file
# name (from STT_FILE) is tolerated, a line number is not.
want_name() { local a f l; a=$(addr "$1" "$2"); read -r f l < <(where "$1"); row "$a" "${3:-$2}" "??|$f" '??'; }

# dead_cover ADDR MIN: some DWARF function named dead_* starts at or above MIN and covers ADDR.
dead_cover() {
  local lo hi
  while read -r lo hi; do
    if ((lo >= $2 && lo <= $1 && $1 < hi)); then return 0; fi
  done < <(llvm-dwarfdump-22 --debug-info bin | awk -F'[()]' '
    /DW_TAG_/ { dead = 0 } /DW_AT_name.*"dead_/ { dead = 1 }
    dead && /DW_AT_low_pc/ { lo = $2 } dead && /DW_AT_high_pc/ { print lo, $2 }')
  return 1
}
# dwarf_only: bin is twin without .symtab, so that only DWARF can name a function.
dwarf_only() { objcopy --strip-all --keep-section='.debug_*' twin bin; hazard "no .symtab" lacks '\.symtab' readelf -SW bin; }
# also_last_byte: repeat every row for the marker's last byte, where no live line row starts.
also_last_byte() { local r a n f l; r=$(<expect.tsv); while read -r a n f l; do row $((a + 6)) "$n" "$f" "$l"; done <<<"$r"; }
