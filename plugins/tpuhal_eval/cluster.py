"""Workers on a Ray cluster, each an actor on one CPU."""

import logging
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from tpuhal import BackendError
from tpuhal_eval.scorer import Setup
from tpuhal_eval.workers import Reply, Service, Worker, use_one_thread
from tpuhal_run.input_file import InputFile

try:
    import ray
except ImportError as error:
    raise BackendError("running on a cluster needs Ray: pip install 'tpuhal[ray]'") from error


class EvalActor(Service):
    def __init__(self) -> None:
        use_one_thread()


class RayWorker(Worker):
    deaths = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError)

    def __init__(self) -> None:
        self._actor: Any = ray.remote(EvalActor).options(num_cpus=1).remote()

    def send(self, request: Setup | InputFile) -> Future[Reply]:
        future: Future[Reply] = self._actor.handle.remote(request).future()
        return future

    def stop(self) -> None:
        ray.kill(self._actor)


@contextmanager
def connected(address: str) -> Iterator[int]:
    """Join the cluster, unless this process already has, and give its number of CPUs."""
    joined = ray.is_initialized()
    if not joined:
        try:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise BackendError(f"cannot reach a Ray cluster at {address}: {error}") from error
    try:
        yield max(1, int(ray.cluster_resources().get("CPU", 0)))
    except ray.exceptions.RayError as error:
        raise BackendError(f"the Ray cluster failed: {str(error).strip().splitlines()[-1]}") from error
    finally:
        if not joined:
            ray.shutdown()
