"""Run a model on the vendor's simulator: from inputs.npz to run.json, and run0.npz beside the model."""

import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np


def main(path: Path) -> None:
    name: str | int
    if path.suffix == ".cvimodel":
        name, net = 0, import_module("pyruntime_cvi").Model(str(path), 0, False)
    else:
        model = import_module("pyruntime_bm").Model(str(path), 0, "")
        name = model.networks[0]
        net = model.Net(name)
    given = np.load("inputs.npz")
    arrays = {f"in{i}": given[tensor.name].reshape(tensor.data.shape) for i, tensor in enumerate(net.inputs)}
    for tensor, values in zip(net.inputs, arrays.values(), strict=True):
        tensor.data[...] = values
    if path.suffix == ".cvimodel":
        net.forward()
        shapes = [tensor.data.shape for tensor in net.outputs]
    else:
        shapes = net.forward_dynamic([list(values.shape) for values in arrays.values()])
    for i, (tensor, shape) in enumerate(zip(net.outputs, shapes, strict=True)):
        arrays[f"out{i}"] = tensor.data.reshape(-1)[: np.prod(shape)].reshape(shape)
    np.savez_compressed(path.with_name("run0.npz"), **arrays)
    run = {"data": "run0.npz", "net": name}
    for side, tensors in (("inputs", net.inputs), ("outputs", net.outputs)):
        run[side] = [{"name": tensor.name, "dtype": tensor.dtype} for tensor in tensors]
    Path("run.json").write_text(json.dumps(run))


main(Path(sys.argv[1]))
