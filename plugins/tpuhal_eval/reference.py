"""The ONNX model that a compiled one is compared with."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
import numpy as np

from tpuhal import BackendError, InputError
from tpuhal.formats import Tensor
from tpuhal.numerics import Array, DType
from tpuhal_run import ImageOptions, Inputs
from tpuhal_run.input_file import InputFile
from tpuhal_run.inputs import match_files

_NUMPY_NAMES = {"float": "float32", "double": "float64"}


class Reference:
    def __init__(self, onnx: InputFile, tensors: Sequence[Tensor], options: ImageOptions) -> None:
        """`tensors` are the compiled model's inputs, which the reference must take in the same order."""
        try:
            import onnxruntime
        except ImportError as error:
            raise BackendError("a reference model needs ONNX Runtime: pip install 'tpuhal[onnx]'") from error
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1  # for the same sums on any number of cores
        self._name, self._tensors, self._options = onnx.name, tensors, options
        with self._reporting("load"):
            self._session = onnxruntime.InferenceSession(onnx.data, settings, ["CPUExecutionProvider"])
        self._ports = self._session.get_inputs()
        if len(self._ports) != len(tensors):
            raise InputError(f"{onnx.name} has {len(self._ports)} inputs, but the model has {len(tensors)}")

    def run(self, file: InputFile, given: Inputs) -> dict[str, Array]:
        """Run on what the compiled model was `given`. An image is prepared afresh, as floats."""
        arrays: Sequence[Array] = [_real(a, t) for a, t in zip(given.arrays, self._tensors, strict=True)]
        if given.images:
            tensor, options = self._image_input()
            arrays = match_files([file], [[tensor]], options, "").arrays
        with self._reporting("run"):
            feed = {port.name: _fed(array, port) for port, array in zip(self._ports, arrays, strict=True)}
            names = [port.name for port in self._session.get_outputs()]
            return dict(zip(names, map(np.asarray, self._session.run(names, feed)), strict=True))

    def _image_input(self) -> tuple[Tensor, ImageOptions]:
        port, compiled = self._ports[0], self._tensors[0]
        record = compiled.preprocessing
        known = (record and record.frame_shape) or compiled.shape
        if len(known) != len(port.shape):
            known = (1,) * len(port.shape)
        shape = tuple(
            size if type(size) is int else like for size, like in zip(port.shape, known, strict=True)
        )
        # A model that takes the pixels' bytes records the camera's format, not what its network saw.
        inherited = record if compiled.dtype is not DType.U8 else None
        colours = (self._options.pixel_format or "").partition("_")[0]
        options = attrs.evolve(
            self._options, pixel_format=colours if colours[:3] not in ("", "YUV") else None
        )
        return Tensor(name=port.name, dtype=DType.F32, shape=shape, preprocessing=inherited), options

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors have no other common base
            raise InputError(f"cannot {action} {self._name}: {' '.join(str(error).split())}") from error


def pair_outputs(outputs: Mapping[str, Array], reference: Mapping[str, Array]) -> dict[str, Array]:
    """The reference's arrays under the compiled outputs' names, which start with theirs, or else by order."""
    stems = {
        name: max((key for key in reference if f"{name}_".startswith(f"{key}_")), key=len, default=None)
        for name in outputs
    }
    paired = {name: reference[stem] for name, stem in stems.items() if stem is not None}
    if not paired and len(outputs) == len(reference):
        paired = dict(zip(outputs, reference.values(), strict=True))
    if not paired:
        raise InputError(f"the reference's outputs {list(reference)} match none of {list(outputs)}")
    return paired


def cosine(name: str, output: Array, expected: Array) -> float:
    """1 for equal arrays; 0 where there is no angle, as with NaN. Unequal batches compare item 0."""
    if output.size != expected.size:
        if math.prod(output.shape[1:]) != math.prod(expected.shape[1:]):
            raise InputError(
                f"output {name!r} is {list(output.shape)}, the reference's {list(expected.shape)}"
            )
        output, expected = output[:1], expected[:1]
    ours, theirs = (array.astype(np.float64).ravel() for array in (output, expected))
    if np.array_equal(ours, theirs):
        return 1.0
    if ours.size != theirs.size:
        return 0.0
    with np.errstate(all="ignore"):
        value = float((ours * theirs).sum() / np.sqrt((ours * ours).sum() * (theirs * theirs).sum()))
    return value if math.isfinite(value) else 0.0


def _real(array: Array, tensor: Tensor) -> Array:
    """The values that an input stands for, if it came quantised."""
    if array.dtype == tensor.dtype.numpy and array.dtype.kind in "iu" and tensor.dtype.bits <= 8:
        return np.asarray((array.astype(np.float32) - tensor.zero_point) / np.float32(tensor.scale))
    return array


def _fed(array: Array, port: Any) -> Array:
    element = port.type.removeprefix("tensor(").removesuffix(")")
    if all(type(size) is int for size in port.shape) and math.prod(port.shape) == array.size:
        array = array.reshape(port.shape)
    return array.astype(_NUMPY_NAMES.get(element, element))
