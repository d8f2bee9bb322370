#!/usr/bin/env python3
"""Damage recorded models and run them, under caps on time and memory.

Every run must end in a result or a tpuhal.Error, and leave its device empty. A model for which one does not,
even by crashing this process, stays in the findings folder. TPUHAL_COMPILE=always tries the compiled kernels.
"""

import argparse
import faulthandler
import random
import resource
import signal
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import recorded
import tpuhal
import tpuhal_debug
from fuzz_targets import mutate
from tpuhal import formats, registry

DEVICE_BYTES = 1 << 28


class OutOfTime(BaseException):
    pass


def parts(data: bytes) -> list[range]:
    """Where the file's description, commands, IR and CPU parameters lie. Weights are only data."""
    blobs = []
    for subnet in (s for net in tpuhal.read(data).nets for stage in net.stages for s in stage.subnets):
        match subnet:
            case formats.StaticSubnet():
                blobs += [stream.data for stream in subnet.program.streams]
            case formats.DynamicSubnet():
                blobs.append(bytes(subnet.ir))
            case formats.CpuSubnet():
                blobs.append(subnet.params)
    found = [range(at, at + len(blob)) for blob in blobs if blob and (at := data.find(blob)) >= 0]
    return [range(len(data[:4096].rstrip(b"\0"))), *found]


def mutants(cases: Sequence[recorded.Case], count: int, seed: int) -> Iterator[tuple[recorded.Case, bytes]]:
    rng = random.Random(seed)
    models = [(case, data := case.model.read_bytes(), parts(data)) for case in cases]
    for _ in range(count):
        case, data, places = rng.choice(models)
        part = rng.choice(places)
        changed = mutate(data[part.start : part.stop], rng)[: len(part)].ljust(len(part), b"\0")
        yield case, data[: part.start] + changed + data[part.stop :]


def outcome(case: recorded.Case, data: bytes, *, debug: bool = False) -> str:
    """That it ran, or the name of the tpuhal error. With `debug`, it runs under `tpuhal check`."""
    try:
        file = tpuhal.read(data)
        backend = registry.find_simulator(file.chip)
    except tpuhal.Error as error:
        return f"{type(error).__name__} when read"
    with tpuhal.open_device(backend.name, memory=DEVICE_BYTES) as device, warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            with tpuhal.load(file, device=device, max_iterations=100) as model:
                run = case.runs[0]
                if debug:
                    tpuhal_debug.check(model, run.inputs, net=run.net, reference=run.outputs, hazards=True)
                else:
                    model.run(run.inputs, net=run.net, dequantize=True)
            result = "ran"
        except tpuhal.Error as error:
            result = type(error).__name__
        assert device.memory.used == 0, "the model left memory behind"
    return result


def small_cases(folders: Sequence[Path], kilobytes: int) -> list[recorded.Case]:
    found = sorted(path.parent for folder in folders for path in folder.resolve().rglob("case.json"))
    small = (case for case in found if sum(file.stat().st_size for file in case.iterdir()) <= kilobytes << 10)
    return [recorded.case(case) for case in small]


def out_of_time(*_: object) -> None:
    raise OutOfTime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[recorded.DATA], help="where the cases are")
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kilobytes", type=int, default=40, help="the largest case to use")
    parser.add_argument("--seconds", type=int, default=20, help="the cap on one run's CPU time")
    parser.add_argument("--megabytes", type=int, default=4096)
    parser.add_argument("--findings", type=Path, default=Path(tempfile.gettempdir()))
    parser.add_argument("--debug", action="store_true", help="run under the layer and hazard checks")
    args = parser.parse_args()

    faulthandler.enable()
    faulthandler.register(
        signal.SIGTERM, chain=True
    )  # So that a stop from outside does not look like a crash.
    resource.setrlimit(resource.RLIMIT_DATA, (args.megabytes << 20,) * 2)
    signal.signal(signal.SIGPROF, out_of_time)
    cases = small_cases(args.folders, args.kilobytes)
    counts: Counter[str] = Counter()
    for number, (case, data) in enumerate(mutants(cases, args.runs, args.seed)):
        saved = args.findings / f"mutant-{args.seed}-{number}{case.model.suffix}"
        saved.write_bytes(data)
        signal.setitimer(signal.ITIMER_PROF, args.seconds)
        try:
            counts[outcome(case, data, debug=args.debug)] += 1
            saved.unlink()
        except (Exception, OutOfTime):
            counts["findings"] += 1
            print(f"{saved}, from {case.model.parent}:\n{traceback.format_exc(-6)}", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{args.runs} mutants of {len(cases)} models, peak {peak} MB: {dict(counts.most_common())}")
    return int(counts["findings"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
