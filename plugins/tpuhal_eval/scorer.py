"""What a worker does: load the models once, then score one input at a time."""

import hashlib

import attrs

import tpuhal
from tpuhal.numerics import Array
from tpuhal_eval.reference import Reference, cosine, pair_outputs
from tpuhal_eval.report import Result
from tpuhal_run import ImageOptions, run_arrays, top_classes
from tpuhal_run.classes import class_scores
from tpuhal_run.input_file import InputFile
from tpuhal_run.inputs import read_inputs

_BAD_INPUT = (tpuhal.InputError, tpuhal.LimitError, tpuhal.CommandError)


@attrs.frozen(kw_only=True)
class Setup:
    """All that results depend on. It holds bytes, not paths, so workers need no shared file system."""

    model: bytes = attrs.field(repr=False)
    reference: InputFile | None
    backend: str | None
    net: str | int | None
    stage: int | None
    options: ImageOptions
    scores: str | None
    classes: int
    """The number of labels, or 0."""
    needs_classes: bool

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.model)
        digest.update(self.reference.data if self.reference else b"")
        digest.update(repr(attrs.evolve(self, reference=None)).encode())
        return digest.hexdigest()


@attrs.frozen
class Scored:
    result: Result
    notes: tuple[str, ...] = ()


class Scorer:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._model = tpuhal.load(setup.model, device=setup.backend)
        tensors = self._model.stages(setup.net)[0].inputs
        self._reference = Reference(setup.reference, tensors, setup.options) if setup.reference else None

    def close(self) -> None:
        self._model.close()

    def score(self, file: InputFile) -> Scored:
        """A fault of this input goes into its result. Others are raised: every input would meet them."""
        setup = self._setup
        try:
            given = read_inputs(self._model, [file], net=setup.net, stage=setup.stage, options=setup.options)
            outputs = run_arrays(self._model, given.arrays, net=setup.net)
            expected = self._reference.run(file, given) if self._reference else None
        except _BAD_INPUT as error:
            return Scored(Result(name=file.name, error=str(error)))
        result = Result(name=file.name, top=self._top(outputs))
        if expected is not None:
            paired = pair_outputs(outputs, expected)
            result = attrs.evolve(
                result,
                reference_class=next(iter(self._top(paired)), None),
                cosine=min(cosine(name, outputs[name], array) for name, array in paired.items()),
            )
        return Scored(result, given.notes)

    def _top(self, outputs: dict[str, Array]) -> list[int]:
        try:
            rows = class_scores(outputs, name=self._setup.scores, classes=self._setup.classes)
        except tpuhal.InputError:
            if self._setup.needs_classes:
                raise
            return []
        return [guess.index for guess in top_classes(rows[0])]
