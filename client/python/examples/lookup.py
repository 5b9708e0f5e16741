"""usage: lookup.py FILE ADDRESS..."""

import sys

import symd

with symd.Client() as client, client.open(sys.argv[1]) as module:
    for answer in module.symbolize(int(word, 16) for word in sys.argv[2:]):
        for frame in answer.frames:
            print(f"{frame.function} at {frame.file}:{frame.line}")
