"""Compares each tensor of a run with a reference, and says where things first go wrong."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import attrs
import numpy as np

from tpuhal import InputError, Model, UnsupportedError, files
from tpuhal.formats.layers import Layer
from tpuhal.formats.layers.records import LOAD, STORE
from tpuhal.isa import Command
from tpuhal.numerics import Array, DType
from tpuhal.runtime.model import Inputs, NetKey
from tpuhal_debug.capture import Capture, Captured, dump_all
from tpuhal_debug.hazards import Hazard
from tpuhal_debug.inner_layers import compare_inner_layers
from tpuhal_debug.origins import Origin, Trial, difference_origin, nan_origin, same_commands
from tpuhal_debug.similarity import Similarity, as_floats, similarity
from tpuhal_debug.stability import find_hazards

Verdict = Literal["equal", "similar", "unchecked", "differs", "shape", "nan"]
Tolerance = tuple[float, float]

_USUAL = (0.99, 0.99)
_EXACT = (1.0, 1.0)
_JUMP = 10
_CAST = "_f32"


@attrs.frozen(kw_only=True)
class Comparison:
    """One tensor, and the layers that make it. It is "unchecked" if it has no reference and no NaN."""

    name: str
    verdict: Verdict
    shape: tuple[int, ...]
    similarity: Similarity | None = None
    layers: tuple[Layer, ...] = attrs.field(default=(), repr=False)

    @property
    def passed(self) -> bool:
        return self.verdict in ("equal", "similar", "unchecked")

    @property
    def commands(self) -> tuple[Command, ...]:
        return tuple(command for layer in self.layers for command in layer.commands)


@attrs.frozen(kw_only=True)
class Report:
    """What a check found. `unchecked` tells what it should have judged and could not, which is no pass.

    `first` is the first tensor that fails. The fault may lie before it:
    at `origin`, if the very command could be found; at `onset`, a tensor that still passes although its error
    jumps; or in one of the `suspects`, the layers just before it whose results could not be compared.
    """

    comparisons: tuple[Comparison, ...]
    tolerance: Tolerance
    first: Comparison | None = None
    origin: Origin | None = None
    onset: Comparison | None = None
    suspects: tuple[Layer, ...] = ()
    hazards: tuple[Hazard, ...] = ()
    unchecked: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.first is None and not self.hazards and not self.unchecked

    @property
    def layer(self) -> str | None:
        """The best answer to where the fault is."""
        if self.origin:
            return self.origin.layer.name
        blamed = self.onset or self.first
        return blamed.name if blamed else None


def check(
    model: Model,
    inputs: Inputs,
    *,
    reference: Mapping[str, Array] | Model | None = None,
    net: NetKey = None,
    tolerance: Tolerance | None = None,
    exclude: Collection[str] = (),
    hazards: bool = False,
    locations: files.PathLike | None = None,
) -> Report:
    """Run a net, and compare its tensors by name with arrays, or with a second model's on the same inputs.

    `tolerance` is the least cosine and Euclidean similarity: 0.99, or 1 if the commands are the same.
    A NaN always fails, and so do an output that the reference lacks, and `hazards` if they are asked for.
    Tensors in `exclude` are passed over.
    """
    twin = reference if isinstance(reference, Model) and same_commands(model.file, reference.file) else None
    tolerance = tolerance or (_EXACT if twin else _USUAL)
    if len(tolerance) != 2 or not all(-1 <= least <= 1 for least in tolerance):
        raise InputError(f"the tolerance is two similarities up to 1, such as 0.99,0.9, not {tolerance}")
    capture = Capture(model, locations=locations)
    outputs = model.run(inputs, net=net, observers=[capture])
    if isinstance(reference, Model):
        reference = dump_all(
            reference, inputs, net=net, dequantize=True, locations=locations if twin else None
        )
    excluded = {exclude} if isinstance(exclude, str) else set(exclude)  # In text, `in` would find any part.
    tensors = {name: held for name, held in capture.in_order().items() if name not in excluded}
    unchecked = []
    if reference is not None:
        reference = _with_cast_outputs(reference, outputs)
        _require_common_names(tensors, reference)
        lacking = (name for name in outputs if name in tensors and name not in reference)
        unchecked += [f"the output {name!r}, which the reference lacks" for name in lacking]
    comparisons = tuple(
        attrs.evolve(
            _compare(held, (reference or {}).get(name), tolerance), layers=tuple(capture.makers(name))
        )
        for name, held in tensors.items()
    )
    found: Sequence[Hazard] = ()
    try:
        found = find_hazards(model, inputs, net=net, locations=locations) if hazards else ()
    except UnsupportedError as error:
        unchecked.append(f"hazards: {error}")
    report = Report(
        comparisons=comparisons, tolerance=tolerance, hazards=tuple(found), unchecked=tuple(unchecked)
    )
    trial = Trial(model=model, inputs=inputs, net=net, locations=locations)
    layers = [layer for layers in capture.stages.values() for layer in layers]
    return _explained(report, trial, layers, twin or reference or {})


def _with_cast_outputs(reference: Mapping[str, Array], outputs: Collection[str]) -> Mapping[str, Array]:
    """An output that is cast to floats at the end has "_f32" after its name in some builds only."""
    found = dict(reference)
    for name in outputs:
        other = name.removesuffix(_CAST) if name.endswith(_CAST) else name + _CAST
        if name not in found and other in found and np.asarray(found[other]).dtype.kind not in "iu":
            found[name] = found[other]
    return found


def _require_common_names(tensors: Mapping[str, Captured], reference: Mapping[str, Array]) -> None:
    computed = [name for name, held in tensors.items() if not held.is_input]
    if not any(name in reference for name in computed):
        raise InputError(
            f"the reference has none of the model's tensors, such as {computed[-3:]}; "
            f"it has {list(reference)[-3:]}"
        )


def _compare(held: Captured, given: Array | None, tolerance: Tolerance) -> Comparison:
    actual, known = held.dequantized().ravel(), slice(None) if held.known is None else held.known.ravel()
    measured: Similarity | None = None
    verdict: Verdict = "unchecked"
    if given is not None:
        expected = _numbers(held.tensor.name, given).ravel()
        if expected.dtype.kind in "iu":  # Integers are stored values.
            actual = held.values.ravel()
        verdict = "shape"
        if expected.size == actual.size:
            measured = similarity(actual[known], expected[known])
            verdict = (
                "equal" if not measured.max_error else "similar" if measured.reaches(tolerance) else "differs"
            )
    if np.isnan(as_floats(actual[known])).any():
        verdict = "nan"
    return Comparison(name=held.tensor.name, shape=held.values.shape, verdict=verdict, similarity=measured)


def _numbers(name: str, given: Array) -> Array:
    array = np.asarray(given)
    if array.dtype.kind not in "biuf" and array.dtype != DType.BF16.numpy:
        raise InputError(f"the reference for {name!r} holds {array.dtype} values, not numbers")
    return array


def _explained(
    report: Report, trial: Trial, layers: Sequence[Layer], reference: Mapping[str, Array] | Model
) -> Report:
    """Traces the first failure back as far as the reference allows."""
    position = next((at for at, comparison in enumerate(report.comparisons) if not comparison.passed), None)
    if position is None:
        return report
    first, before = report.comparisons[position], report.comparisons[:position]
    origin, onset, suspects = None, _onset(before, first), _suspects(layers, before, first)
    if isinstance(reference, Model):
        origin = difference_origin(trial, reference) if first.commands else None
    elif not onset:
        names = {layer.name for layer in suspects} & reference.keys()
        inner = compare_inner_layers(trial, {name: _numbers(name, reference[name]) for name in names})
        origin = next((o for o in inner if o.similarity and not o.similarity.reaches(report.tolerance)), None)
        suspects = tuple(layer for layer in suspects if all(o.layer.name != layer.name for o in inner))
    if not origin and first.commands and first.verdict == "nan":
        origin = nan_origin(trial, {comparison.name for comparison in before})
    if origin:
        return attrs.evolve(report, first=first, origin=origin)
    return attrs.evolve(report, first=first, onset=onset, suspects=suspects)


def _onset(before: Sequence[Comparison], first: Comparison) -> Comparison | None:
    """A tensor whose error is far above the rounding errors before it, and near the one that fails."""
    if first.verdict != "differs" or not first.similarity:
        return None
    errors = [
        (1 - comparison.similarity.euclidean, comparison) for comparison in before if comparison.similarity
    ]
    worst = 0.0
    for error, comparison in errors:
        if error > _JUMP * worst and error * _JUMP > 1 - first.similarity.euclidean:
            return comparison
        worst = max(worst, error)
    return None


def _suspects(layers: Sequence[Layer], before: Sequence[Comparison], first: Comparison) -> tuple[Layer, ...]:
    if not first.layers:
        return ()
    cleared = {layer for comparison in before if comparison.similarity for layer in comparison.layers}
    earlier = layers[: layers.index(first.layers[-1])]
    start = max((at + 1 for at, layer in enumerate(earlier) if layer in cleared), default=0)
    unchecked = (
        layer for layer in earlier[start:] if layer not in first.layers and layer.source != "command"
    )
    return tuple(layer for layer in unchecked if layer.kind not in (LOAD, STORE))
