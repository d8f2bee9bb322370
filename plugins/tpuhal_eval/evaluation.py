"""Evaluates a model on a data set."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import attrs
import numpy as np

import tpuhal
from tpuhal import InputError, files
from tpuhal.argument_types import refuse_file_name
from tpuhal.formats import Stage
from tpuhal_detect import Detector
from tpuhal_eval import compat
from tpuhal_eval.boxes.precision import MAP, require_scorer, write_results
from tpuhal_eval.dataset import Sample
from tpuhal_eval.dispatch import Dispatcher
from tpuhal_eval.journal import Header, Journal, file_key, open_journal
from tpuhal_eval.measuring import measure
from tpuhal_eval.metrics import Annotations, find_metric
from tpuhal_eval.report import Report, Result
from tpuhal_eval.saving import OutputFolder
from tpuhal_eval.scorer import single_image_detector
from tpuhal_eval.settings import Setup
from tpuhal_eval.workers import InlineWorker, ProcessWorker, Worker
from tpuhal_run import DetectionOptions, ImageOptions
from tpuhal_run.classes import class_scores
from tpuhal_run.detecting import options_for
from tpuhal_run.input_file import InputFile
from tpuhal_run.inputs import chosen_stages
from tpuhal_run.saturation import NOTICEABLE


def evaluate(
    model: files.PathLike,
    samples: Sequence[Sample],
    *,
    options: ImageOptions | None = None,
    labels: Sequence[str] = (),
    scores: str | None = None,
    annotations: files.PathLike | None = None,
    metric: str | None = None,
    detection: DetectionOptions | None = None,
    reference: files.PathLike | None = None,
    save_outputs: files.PathLike | None = None,
    save_detections: files.PathLike | None = None,
    backend: str | None = None,
    net: str | int | None = None,
    stage: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    ray_wait: float = 120,
    journal: files.PathLike | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_note: Callable[[str], None] = lambda note: None,
) -> Report:
    """Run every sample, on `workers` local processes or on the Ray cluster at the address `ray`.

    `scores` names the output with the class scores, and `reference` an ONNX model to compare with. With
    `annotations`, the outputs are scored by a `metric`: by default "map", for detectors. Without `options`, a
    detector's images are letterboxed. It fails if the cluster has no free CPU for `ray_wait` seconds.

    Called again after an interruption, it runs only what is missing. Progress is kept in `journal`,
    or else in a file of the user's state folder that is removed at the end.
    """
    refuse_file_name(labels)
    if workers is not None and workers < 1:
        raise InputError(f"there must be at least one worker, not {workers}")
    metric = metric or (MAP.name if annotations or save_detections else None)
    if save_detections and metric != MAP.name:
        raise InputError(f"detections are saved only with the metric {MAP.name}, not {metric}")
    classified = [sample for sample in samples if sample.truth is not None]
    paths = list(dict.fromkeys(sample.path for sample in samples))
    setup = Setup(
        model=_model_bytes(Path(model)),
        reference=None if reference is None else InputFile.read(reference),
        backend=backend,
        net=net,
        stage=stage,
        options=options or ImageOptions(),
        scores=scores,
        labels=tuple(labels),
        needs_classes=not metric and (scores is not None or bool(classified)),
        metric=metric,
        sends_outputs=save_outputs is not None,
    )
    with tpuhal.load(setup.model, device=None if ray else backend) as loaded:  # Only nodes may have a card.
        stages = chosen_stages(loaded, net, stage)

    detector = None
    if header := None if metric else compat.first_version_header(setup, journal, paths):
        on_note("the journal is from an earlier release, so images are resized as then: --resampling pillow")
        setup = compat.with_first_version_pixels(setup)
    elif find_metric(metric).detects if metric else scores is None:
        detection = detection or DetectionOptions()
        fit = detection.fit or (None if options else "letterbox")
        setup, detector = _with_detector(setup, stages, attrs.evolve(detection, fit=fit), on_note)
    labels = detector.labels if detector else labels
    truths = None
    if setup.metric == MAP.name and (annotations or reference):
        require_scorer()
    if setup.metric and annotations:
        classes = detector.decoder.classes if detector else None
        source = Annotations(
            path=Path(annotations), inputs=paths, labels=labels, classes=classes, on_note=on_note
        )
        truths = find_metric(setup.metric).read(source)
    for sample in () if setup.metric else classified:
        if labels and (sample.truth or 0) >= len(labels):
            raise InputError(f"{sample.path} has class {sample.truth}, but there are {len(labels)} labels")

    with (
        open_journal(journal, header or Header(setup=setup.fingerprint()), paths, on_note) as log,
        _workers(workers, ray) as (start_worker, count),
    ):
        dispatcher = Dispatcher(setup, start_worker, count, patience=ray_wait, on_note=on_note)
        folder = None if save_outputs is None else OutputFolder(save_outputs, paths)
        results = _gather(paths, dispatcher, log, folder, on_progress, on_note)
        _note_saturation(list(results.values()), on_note)
        if not setup.metric:
            classes = _class_count(stages, setup)
            return Report(tuple(_labelled(results[sample.path], sample, classes) for sample in samples))
        if save_detections:
            found = {path: result.prediction for path, result in results.items() if result.error is None}
            write_results(save_detections, found, truths or {})
        return measure(find_metric(setup.metric), results, truths, labels)


def _with_detector(
    setup: Setup, stages: Sequence[Stage], detection: DetectionOptions, on_note: Callable[[str], None]
) -> tuple[Setup, Detector | None]:
    """The setup for a detector, if one was asked for or a head fits the model."""
    found = single_image_detector(stages, setup, detection, required=bool(setup.metric), on_note=on_note)
    if found is None:
        return setup, None
    detector, image = found
    if setup.reference and not setup.metric:  # Nobody asked for mAP, so the cosine will do without a scorer.
        try:
            require_scorer()
        except tpuhal.BackendError as error:
            on_note(f"only the outputs are compared: {error}")
            return setup, None
    options = options_for(detector, image, setup.options, detection.fit, on_note)
    metric, detection = setup.metric or MAP.name, attrs.evolve(detection, fit=None)
    return attrs.evolve(
        setup, options=options, needs_classes=False, metric=metric, detection=detection
    ), detector


def _gather(
    paths: Sequence[Path],
    dispatcher: Dispatcher,
    log: Journal,
    folder: OutputFolder | None,
    on_progress: Callable[[int, int], None],
    on_note: Callable[[str], None],
) -> dict[Path, Result]:
    """Each path's result, in their order: from the journal, or else from a worker."""
    keys = {path: file_key(path) for path in paths}

    def saved_key(path: Path) -> str | None:
        """Under which the journal knows that the outputs in the folder are this input's."""
        return f"{keys[path]} saved as {file_key(folder.path_of(path))}" if folder and keys[path] else None

    results = {
        path: found for path in paths if (found := log.find(saved_key(path) if folder else keys[path]))
    }
    if results:
        on_note(f"resuming: {len(results):,} of {len(paths):,} inputs are already done")
    on_progress(len(results), len(paths))
    noted: set[str] = set()
    with closing(dispatcher.score([path for path in paths if path not in results])) as outcomes:
        for path, scored in outcomes:
            results[path] = scored.result
            log.add(keys[path], scored.result)
            if folder and scored.outputs is not None:
                folder.write(path, scored.outputs)
                log.add(saved_key(path), scored.result)
            for note in sorted(set(scored.notes) - noted):
                noted.add(note)
                on_note(note)
            on_progress(len(results), len(paths))
    return {path: attrs.evolve(results[path], name=str(path)) for path in paths}


def _note_saturation(results: Sequence[Result], on_note: Callable[[str], None]) -> None:
    shares = [result.saturated for result in results if result.saturated is not None]
    if shares and (mean := sum(shares) / len(shares)) >= NOTICEABLE:
        on_note(f"{mean:.0%} of the input saturates as it is quantised; the mean or scale may be wrong")


def _labelled(result: Result, sample: Sample, classes: int) -> Result:
    if sample.truth is not None and result.top and not 0 <= sample.truth < classes:
        error = f"its class is {sample.truth}, but the model's classes are 0 to {classes - 1}"
        result = Result(name=result.name, error=error)
    return attrs.evolve(result, truth=sample.truth)


def _class_count(stages: Sequence[Stage], setup: Setup) -> int:
    """The most classes that any stage scores, or 0 if none is a classifier."""
    counts = [0]
    for stage in stages:
        blank = {tensor.name: np.broadcast_to(0, tensor.shape) for tensor in stage.outputs}
        with suppress(InputError):
            counts.append(class_scores(blank, name=setup.scores, classes=len(setup.labels)).shape[1])
    return max(counts)


def _model_bytes(path: Path) -> bytes:
    file = tpuhal.read(path)  # so that a bad file is named here, once
    return tpuhal.formats.encode(file) if path.is_dir() else InputFile.read(path).data


@contextmanager
def _workers(workers: int | None, ray: str | None) -> Iterator[tuple[Callable[[], Worker], int]]:
    """How to start a worker, and how many to start."""
    if ray is None:
        count = workers or _local_cores()
        yield ProcessWorker if count > 1 else InlineWorker, count
        return
    from tpuhal_eval import cluster

    with cluster.connected(ray) as cpus:
        yield cluster.RayWorker, workers or cpus


def _local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
