"""The recorded cases in tests/data: small models, with the outputs of the vendor's simulator."""

import json
from pathlib import Path

import attrs
import numpy as np

from tpuhal.numerics import DType

DATA = Path(__file__).parents[1] / "tests" / "data"

# CPU layers and dynamic subnets may differ by this much of the largest expected value.
TOLERANCE = {"f32": 1e-5, "f16": 2e-3, "bf16": 1.6e-2}


@attrs.frozen
class Run:
    net: str | int
    inputs: list
    outputs: dict
    tolerance: str | None

    def check(self, outputs):
        assert list(outputs) == list(self.outputs)
        for name, expected in self.outputs.items():
            got = outputs[name]
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape), name
            if self.tolerance and expected.dtype.kind not in "iu":
                got, expected = got.astype(np.float64), expected.astype(np.float64)
                allowed = TOLERANCE[self.tolerance] * np.abs(expected).max()
                np.testing.assert_allclose(got, expected, rtol=0, atol=allowed, err_msg=name)
            else:
                bits = f"u{got.itemsize}"
                np.testing.assert_array_equal(got.view(bits), expected.view(bits), err_msg=name)


@attrs.frozen
class Case:
    model: Path
    runs: list


def names():
    """Every case, as CHIP/NAME."""
    return sorted(path.parent.relative_to(DATA).as_posix() for path in DATA.glob("*/*/case.json"))


def case(name):
    folder = DATA / name
    facts = json.loads((folder / "case.json").read_text())
    return Case(folder / facts["model"], [_run(folder, run) for run in facts["runs"]])


def _run(folder, facts):
    with np.load(folder / facts["data"]) as data:
        inputs = [_typed(data[f"in{i}"], tensor) for i, tensor in enumerate(facts["inputs"])]
        outputs = {
            tensor["name"]: _typed(data[f"out{i}"], tensor) for i, tensor in enumerate(facts["outputs"])
        }
    return Run(facts["net"], inputs, outputs, facts.get("tolerance"))


def _typed(array, tensor):
    """16-bit floats may be stored as their bits."""
    return array.view(DType(tensor["dtype"]).numpy) if tensor["dtype"] in ("f16", "bf16") else array
