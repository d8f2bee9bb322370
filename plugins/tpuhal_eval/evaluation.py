"""Evaluates a model on a data set."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import attrs
import platformdirs

import tpuhal
from tpuhal import InputError, files
from tpuhal_eval.dataset import Sample
from tpuhal_eval.dispatch import Dispatcher
from tpuhal_eval.journal import Journal, input_key
from tpuhal_eval.report import Report, Result
from tpuhal_eval.scorer import Setup
from tpuhal_eval.workers import InlineWorker, ProcessWorker
from tpuhal_run import ImageOptions
from tpuhal_run.input_file import InputFile


def evaluate(
    model: files.PathLike,
    samples: Sequence[Sample],
    *,
    options: ImageOptions | None = None,
    labels: Sequence[str] = (),
    scores: str | None = None,
    reference: files.PathLike | None = None,
    backend: str | None = None,
    net: str | int | None = None,
    stage: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    journal: files.PathLike | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_note: Callable[[str], None] = lambda note: None,
) -> Report:
    """Run every sample, on `workers` local processes or on the Ray cluster at the address `ray`.

    `scores` names the output with the class scores, and `reference` an ONNX model to compare with.
    Called again after an interruption, it runs only what is missing. Progress is kept in `journal`,
    or else in a file of the user's state folder that is removed at the end.
    """
    if workers is not None and workers < 1:
        raise InputError(f"there must be at least one worker, not {workers}")
    for sample in samples:
        if labels and sample.truth is not None and sample.truth >= len(labels):
            raise InputError(f"{sample.path} has class {sample.truth}, but there are {len(labels)} labels")
    setup = Setup(
        model=_model_bytes(Path(model)),
        reference=None if reference is None else InputFile.read(reference),
        backend=backend,
        net=net,
        stage=stage,
        options=options or ImageOptions(),
        scores=scores,
        classes=len(labels),
        needs_classes=scores is not None or any(sample.truth is not None for sample in samples),
    )
    keys = {sample.path: input_key(sample.path) for sample in samples}
    with _journal(journal, setup.fingerprint(), list(keys)) as log:
        results = {path: result for path, key in keys.items() if (result := log.find(key))}
        missing = [path for path in keys if path not in results]
        if results:
            on_note(f"resuming: {len(results):,} of {len(keys):,} inputs are already done")
        on_progress(len(results), len(keys))
        noted: set[str] = set()
        with _dispatcher(setup, workers, ray) as dispatcher, closing(dispatcher.score(missing)) as outcomes:
            for path, scored in outcomes:
                results[path] = scored.result
                log.add(keys[path], scored.result)
                for note in sorted(set(scored.notes) - noted):
                    noted.add(note)
                    on_note(note)
                on_progress(len(results), len(keys))
    return Report(tuple(_labelled(results[sample.path], sample) for sample in samples))


def _labelled(result: Result, sample: Sample) -> Result:
    return attrs.evolve(result, name=str(sample.path), truth=sample.truth)


def _model_bytes(path: Path) -> bytes:
    file = tpuhal.read(path)  # so that a bad file is named here, once
    return tpuhal.formats.encode(file) if path.is_dir() else InputFile.read(path).data


@contextmanager
def _journal(chosen: files.PathLike | None, fingerprint: str, paths: Sequence[Path]) -> Iterator[Journal]:
    if chosen is not None:
        yield Journal(Path(chosen), fingerprint)
        return
    folder = platformdirs.user_state_path("tpuhal") / "eval"
    with files.reporting("make the folder", folder):
        folder.mkdir(parents=True, exist_ok=True)
    job = ascii([fingerprint, *(str(path.absolute()) for path in paths)])
    path = folder / f"{hashlib.sha256(job.encode()).hexdigest()[:32]}.jsonl"
    yield Journal(path, fingerprint)
    with files.reporting("remove", path):
        path.unlink(missing_ok=True)


@contextmanager
def _dispatcher(setup: Setup, workers: int | None, ray: str | None) -> Iterator[Dispatcher]:
    if ray is None:
        count = workers or _local_cores()
        yield Dispatcher(setup, ProcessWorker if count > 1 else InlineWorker, count)
        return
    from tpuhal_eval import cluster

    with cluster.connected(ray) as cpus:
        yield Dispatcher(setup, cluster.RayWorker, workers or cpus)


def _local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
