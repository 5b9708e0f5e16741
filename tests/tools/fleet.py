"""Starts a whole fleet on loopback, asks it a question, and keeps it up until Ctrl-C."""

import argparse
import json
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from support import elf
from support.fleet import S3, Debuginfod, Fleet
from support.paths import SYMCTL


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev fleet", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="more ELF files for debuginfod")
    parser.add_argument("--port", type=int, default=7410, help="of the proxy (7410; 0 for any)")
    parser.add_argument("--once", action="store_true", help="stop after the demonstration")
    return parser.parse_args()


def demonstrate(fleet: Fleet, bucket: S3, debuginfod: Debuginfod) -> None:
    build_id, address = elf.build_id(SYMCTL), elf.symbol(SYMCTL, "main").address
    debuginfod.await_file(bytes.fromhex(build_id))
    (answer,) = fleet.http.symbolize(bytes.fromhex(build_id), [address])
    part_count = len(bucket.list("cache"))
    exports = fleet.client_env | bucket.credentials
    print(
        f"""
HAProxy     {fleet.http.url}
replicas    {" ".join(replica.http.url for replica in fleet.replicas)}
debuginfod  {debuginfod.http.url}
bucket      {bucket.bucket_url}

The fleet has fetched symctl itself from debuginfod, converted it, put {part_count} parts in
the bucket and answered:

  {json.dumps(answer)}

To try, in another shell:

  export {" ".join(f"{name}={value}" for name, value in exports.items())}
  {SYMCTL} lookup {build_id} {address:#x}
  curl -H "Authorization: Bearer $SYMD_TOKEN" -d '{{"addresses":["{address:#x}"]}}' \\
    $SYMD_SERVER/v1/modules/{build_id}/symbolize
  curl -H "Authorization: Bearer $SYMD_TOKEN" {fleet.replicas[0].http.url}/metrics
  curl -H "Authorization: Bearer $SYMD_TOKEN" -T YOUR_PROGRAM $SYMD_SERVER/v1/files
  curl -H "Authorization: Bearer $SYMD_TOKEN" $SYMD_SERVER/v1/modules
  curl -H "Authorization: Bearer $SYMD_TOKEN" --data-binary @YOUR.dmp $SYMD_SERVER/v1/minidump
  curl -H "Authorization: Bearer $SYMD_TOKEN" --data-binary @YOUR.pb.gz -o named.pb.gz \\
    $SYMD_SERVER/v1/pprof
  {SYMCTL} publish --bucket {bucket.bucket_url} YOUR_PROGRAM
  kill {fleet.replicas[0].daemon.pid}    # a replica; the answers go on
""",
        flush=True,
    )


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print("Starting SeaweedFS, debuginfod, three replicas and HAProxy...", flush=True)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        bucket = stack.enter_context(S3())
        files = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.copy(SYMCTL, files)
        folders = (folder.resolve() for folder in arguments.folders)
        debuginfod = stack.enter_context(Debuginfod(files, *folders))
        bucket.await_ready()
        sources = ["--bucket", bucket.bucket_url, "--debuginfod", debuginfod.http.url]
        fleet = stack.enter_context(
            Fleet(*sources, env=bucket.credentials, port=arguments.port, rights="tenant=demo write")
        )
        demonstrate(fleet, bucket, debuginfod)
        if not arguments.once:
            print("Ctrl-C stops it all and deletes its files.", flush=True)
            signal.pause()


if __name__ == "__main__":
    main()
