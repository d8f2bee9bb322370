"""What every test shares."""

import os
from pathlib import Path

import pytest

import tpuhal

# Tests keep their compiled kernels out of the user's cache.
os.environ.setdefault("TPUHAL_CACHE", str(Path(__file__).parent / ".kernel_cache"))


def pytest_addoption(parser):
    parser.addoption("--backend", action="append", help="run on this backend only; may be repeated")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("backend")
        backends = [b for b in tpuhal.list_backends() if (b.name in chosen if chosen else b.simulated)]
        metafunc.parametrize("backend", backends, ids=lambda backend: backend.name)


@pytest.fixture
def device(backend):
    with tpuhal.open_device(backend.name) as opened:
        yield opened
