"""`tpuhal eval` on a Ray cluster of this machine alone."""

import os
import signal

import pytest
from colour_photos import LABELS, MODEL, OPTIONS

from tpuhal_eval import evaluate, read_dataset


@pytest.fixture
def ray(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # where Ray writes a token for the cluster
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, this means loopback only
    ray = pytest.importorskip("ray")
    # Even with usage statistics off, the API server queries cloud metadata addresses. The monitors are slow.
    for process in ("api_server", "monitor", "log_monitor"):
        monkeypatch.setattr(f"ray._private.node.Node.start_{process}", lambda *_, **__: None)
    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    yield ray
    ray.shutdown()


def test_ray_gives_the_local_report_though_a_worker_is_killed(photos, ray):
    samples = read_dataset(photos(200), labels=LABELS)

    def kill_a_worker(done, total):
        if done == 50:
            actors = ray._private.state.actors().values()
            os.kill(next(actor["Pid"] for actor in actors if actor["State"] == "ALIVE"), signal.SIGKILL)

    address = ray.get_runtime_context().gcs_address
    report = evaluate(MODEL, samples, options=OPTIONS, ray=address, on_progress=kill_a_worker)
    assert address.startswith("127.0.0.1:")
    assert len(ray._private.state.actors()) == 3  # each loads the model once, and one is a replacement
    assert report == evaluate(MODEL, samples, options=OPTIONS, workers=1)
    assert (report.accuracy.count, report.accuracy.top1) == (200, 1)
