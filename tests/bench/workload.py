"""Keeps a Python interpreter busy with ordinary work, for as many seconds as the argument says."""

import ast
import difflib
import json
import pickle
import re
import sys
import time
from collections import Counter
from pathlib import Path


def work(source: str) -> None:
    tree = ast.parse(source)
    compile(tree, "source", "exec")
    difflib.SequenceMatcher(None, source.splitlines(), ast.unparse(tree).splitlines()).ratio()
    words = Counter(re.findall(r"\w+", source))
    pickle.loads(pickle.dumps(json.loads(json.dumps(sorted(words.items()), indent=1))))


if __name__ == "__main__":
    deadline = time.process_time() + float(sys.argv[1])
    while time.process_time() < deadline:
        work(Path(difflib.__file__).read_text())
