"""Stands between the daemon and its indexer, and holds the indexer at its first call for questions.

While the gate file exists the indexer answers questions, but converts nothing else. So an answer
that comes meanwhile is an early one. As a program: gate.py GATE_FILE symd-index ARGUMENTS...
"""

import os
import re
import select
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

CHANNEL_HEADER = Path(__file__).resolve().parents[2] / "daemon/helpers/channel.h"
PACKET_TYPES = re.findall(r"(?m)^\t(PACKET_\w+),", CHANNEL_HEADER.read_text())


def is_no_question(packet: bytes, fds: list[int]) -> bool:
    return not fds and PACKET_TYPES[struct.unpack_from("qI", packet)[1]] == "PACKET_QUESTION"


def relay(gate: Path, daemon: socket.socket, indexer: socket.socket) -> None:
    last_to_daemon = b""
    while True:
        source = select.select([daemon, indexer], [], [])[0][0]
        packet, fds, _, _ = socket.recv_fds(source, 1 << 16, 16)
        if not packet:
            return
        if source is indexer:
            last_to_daemon = packet
            daemon.send(packet)
        elif is_no_question(packet, fds) and gate.exists():
            time.sleep(0.005)
            daemon.send(last_to_daemon)
        else:
            socket.send_fds(indexer, [packet], fds)
        for fd in fds:
            os.close(fd)


if __name__ == "__main__":
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with subprocess.Popen(sys.argv[2:], stdin=theirs.fileno()), ours:
        theirs.close()
        relay(Path(sys.argv[1]), socket.socket(fileno=0), ours)
