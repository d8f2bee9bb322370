#!/usr/bin/env python3
"""Time a language model from llm_convert, each run in a new process. The first run fills the cache.

With --release, the folder of an older source tree, that tree's examples/llm/generate.py is timed too.
"""

import argparse
import itertools
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROMPT = [1, 4093, 198, 1780, 314, 260, 3575, 282, 4649, 47, 2, 198, 1, 520, 9531, 198]
TOKENS = 12
ROUNDS = 5


def measure(model, tree):
    times = [time.perf_counter()]
    import tpuhal

    language_model = runpy.run_path(str(tree / "examples/llm/generate.py"))["LanguageModel"]
    tokens = []
    with tpuhal.load(model) as loaded:
        for token in itertools.islice(language_model(loaded).generate(PROMPT), TOKENS):
            times.append(time.perf_counter())
            tokens.append(token)
    first, *others = (after - before for before, after in itertools.pairwise(times))
    return {"first": first, "rate": 1 / statistics.median(others), "tokens": tokens}


def in_a_new_process(model, tree, cache):
    sources = os.pathsep.join(str(tree / part) for part in ("core", "plugins", "backends"))
    env = os.environ | {"PYTHONPATH": sources, "TPUHAL_CACHE": cache}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # As after pip, a start should not compile the source.
    command = [sys.executable, __file__, model, "--measure", tree]
    return json.loads(subprocess.run(command, env=env, check=True, capture_output=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="the bmodel")
    parser.add_argument("--release", type=Path)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.model, arguments.measure)))
        return
    trees = list(filter(None, (Path(__file__).resolve().parents[1], arguments.release)))
    with tempfile.TemporaryDirectory() as cache:
        # A shared machine slows down for seconds at a time, so the trees take turns and keep their best.
        rounds = [
            [in_a_new_process(arguments.model, tree, cache) for tree in trees] for _ in range(1 + ROUNDS)
        ]
    for tree, (cold, *warm) in zip(trees, zip(*rounds, strict=True), strict=True):
        first, rate = min(run["first"] for run in warm), max(run["rate"] for run in warm)
        waits = f"first token after {first:.1f} s ({cold['first']:.1f} s with an empty cache)"
        print(f"{tree}: {waits}, then {rate:.1f} a second")
    if len({tuple(run["tokens"]) for runs in rounds for run in runs}) > 1:
        sys.exit("the runs gave different tokens")


if __name__ == "__main__":
    main()
