"""Runs recorded cases through the vendor's model_runner and `tpuhal run --model`, and compares their files.

    python tools/compare_model_runner.py --runner 'model_runner.py' CASE_DIR...

Each case runs on its recorded inputs as floats, and again in the device's types with --out_fixed.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

import recorded
import tpuhal
from tpuhal_cli.app import build_app


def as_floats(array, tensor):
    """Values off the type's grid, so that the rounding shows."""
    if tensor.dtype.is_float:
        return array.astype(np.float32) * np.float32(1.003)
    return ((array.astype(np.float32) + 0.5 - tensor.zero_point) / np.float32(tensor.scale)).astype(
        np.float32
    )


def differences(theirs, ours):
    if list(theirs) != list(ours):
        yield f"keys {list(ours)}, not {list(theirs)}"
    for name in theirs.keys() & ours.keys():
        expected, got = theirs[name], ours[name]
        if (got.dtype, got.shape) != (expected.dtype, expected.shape):
            yield f"{name} is {got.dtype}{got.shape}, not {expected.dtype}{expected.shape}"
        elif got.tobytes() != expected.tobytes():
            yield f"{name} has other values"


def compare(runner, case, fixed, scratch):
    model = shutil.copyfile(case.model, scratch / case.model.name)  # model_runner writes beside it
    tensors = tpuhal.read(model).nets[0].stages[0].inputs
    arrays = {
        tensor.name: array if fixed and array.dtype.kind != "V" else as_floats(array, tensor)
        for tensor, array in zip(tensors, case.runs[0].inputs, strict=True)
    }
    np.savez(scratch / "in.npz", **arrays)
    flags = ["--model", str(model), "--input", str(scratch / "in.npz"), *["--out_fixed"] * fixed, "--output"]
    subprocess.run([*runner, *flags, "theirs.npz"], cwd=scratch, check=True, capture_output=True, timeout=600)
    result = CliRunner().invoke(build_app(), ["run", *flags, str(scratch / "ours.npz")])
    if result.exit_code:
        return [result.output.strip() or repr(result.exception)]
    with np.load(scratch / "theirs.npz") as theirs, np.load(scratch / "ours.npz") as ours:
        return list(differences(dict(theirs), dict(ours)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runner", type=shlex.split, default=["model_runner.py"], help="the vendor's command"
    )
    parser.add_argument("cases", nargs="+", type=Path)
    arguments = parser.parse_args()
    failed = False
    for folder in arguments.cases:
        for fixed in (False, True):
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    found = compare(arguments.runner, recorded.case(folder.resolve()), fixed, Path(scratch))
                except subprocess.SubprocessError as error:
                    found = [f"model_runner failed: {(error.stderr or b'')[-200:]!r}"]
            print(folder, "fixed" if fixed else "floats", "; ".join(found) or "same", flush=True)
            failed |= bool(found)
    sys.exit(failed)


if __name__ == "__main__":
    main()
