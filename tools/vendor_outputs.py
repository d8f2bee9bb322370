"""Runs a model on the vendor's simulator, and uses its model_tool. TPUC_ROOT names the tpu_mlir package.

The functions start this file again under the vendor's own Python, which lacks tpuhal.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

_SECONDS = 300


def _run(command: Sequence[object], folder: Path) -> str:
    root = Path(os.environ["TPUC_ROOT"])
    libraries = (folder, root / "lib", root / "lib" / "third_party")
    environment = os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        "PYTHONPATH": str(root / "python"),
    }
    return subprocess.check_output(
        list(map(str, command)), cwd=folder, env=environment, text=True, errors="replace", timeout=_SECONDS
    )


def model_tool(*arguments: object, folder: Path) -> str:
    return _run([Path(os.environ["TPUC_ROOT"], "bin", "model_tool"), *arguments], folder)


def vendor_outputs(model: Path, chip: str, net: str | int, inputs: Sequence[np.ndarray]) -> list[bytes]:
    """Each output's whole buffer. `net` is a bmodel's net name, or a cvimodel's program number."""
    root = Path(os.environ["TPUC_ROOT"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if isinstance(net, str):
            (folder / "libcmodel.so").symlink_to(root / "lib" / f"libcmodel_{chip}.so")
        np.savez(folder / "inputs.npz", *inputs)
        _run([root.parents[3] / "bin" / "python", __file__, model.resolve(), net], folder)
        with np.load(folder / "outputs.npz") as outputs:
            return [output.tobytes() for output in outputs.values()]


def _simulate(path: str, net_name: str) -> None:
    inputs = list(np.load("inputs.npz").values())
    simulator = Path("libcmodel.so").absolute()
    if is_bmodel := simulator.exists():
        ctypes.CDLL(str(simulator))  # Loaded first, it is the one that the runtime finds.
        import pyruntime_bm

        model = pyruntime_bm.Model(path, 0, "")
        net = model.Net(net_name)
    else:
        import pyruntime_cvi

        net = pyruntime_cvi.Model(path, int(net_name), False)
    for tensor, values in zip(net.inputs, inputs, strict=True):
        tensor.data.reshape(-1)[: values.size] = values.reshape(-1)
    if is_bmodel:
        net.forward_dynamic([list(values.shape) for values in inputs])
    else:
        net.forward()
    np.savez("outputs.npz", *(tensor.data for tensor in net.outputs))


if __name__ == "__main__":
    _simulate(*sys.argv[1:])
