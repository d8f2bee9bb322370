#!/usr/bin/env python3
"""Fuzz one of the parsers in tools/fuzz_targets with atheris (pip install atheris).

Every input must end in a result or a tpuhal.Error, within the caps on time and memory. The first that does
not is saved in the findings folder; run it again with --replay.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

import atheris


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", help="leave out to list the targets")
    parser.add_argument("--runs", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=20, help="the cap for one input")
    parser.add_argument("--megabytes", type=int, default=2048)
    parser.add_argument("--findings", type=Path, default=Path(tempfile.gettempdir()))
    parser.add_argument("--replay", type=Path, help="run one saved input")
    args = parser.parse_args()

    packages = [path.name for path in Path(__file__).parents[1].glob("*/tpuhal*") if path.is_dir()]
    with atheris.instrument_imports(include=packages):
        from fuzz_targets import all_targets, mutate

        targets = all_targets()
        if args.target not in targets:
            parser.exit(2, f"choose a target: {', '.join(targets)}\n")
        target = targets[args.target]
        seeds = target.seeds()
        # Parsers import parts of themselves late, and only imports made here are instrumented.
        for seed in seeds:
            target.accepts(seed)
    if args.replay:
        print("accepted" if target.accepts(args.replay.read_bytes()) else "refused")
        return

    def mutator(data: bytes, longest: int, seed: int) -> bytes:
        # libFuzzer often shifts bytes, which breaks every offset at once; ours keeps them in place.
        return mutate(data, random.Random(seed))[:longest] if seed % 3 else atheris.Mutate(data, longest)

    with tempfile.TemporaryDirectory() as corpus:
        for index, seed in enumerate(seeds):
            Path(corpus, str(index)).write_bytes(seed)
        flags = {
            "atheris_runs": args.runs,
            "seed": args.seed,
            "timeout": args.seconds,
            "rss_limit_mb": args.megabytes,
            "artifact_prefix": args.findings / f"{target.name}-",
        }
        options = [f"-{name}={value}" for name, value in flags.items()]
        atheris.Setup([sys.argv[0], *options, corpus], target.accepts, custom_mutator=mutator)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
