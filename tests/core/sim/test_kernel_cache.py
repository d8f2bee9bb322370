"""The disk cache of compiled kernels, as new processes meet it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tpuhal
from helpers import ROOT
from tpuhal import disk_cache

CLASSIFY = [sys.executable, ROOT / "examples/digits/classify.py"]


def start(cache, **variables):
    env = os.environ | {"TPUHAL_CACHE": str(cache), "TPUHAL_COMPILE": "always"} | variables
    return subprocess.Popen(CLASSIFY, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def compiled(process):
    """Whether a run, which must give the right digit, said that it was compiling."""
    digit, messages = process.communicate(timeout=300)
    assert digit == "7\n", messages
    return "compiling" in messages


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A cache that two processes filled at once."""
    cache = tmp_path_factory.mktemp("cache")
    racers = [start(cache), start(cache)]
    assert True in [compiled(racer) for racer in racers]
    return cache


@pytest.fixture
def cache(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def test_a_warm_cache_is_only_read(cache):
    before = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
    assert not compiled(start(cache))
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*")} == before


def test_damaged_files_are_compiled_again(cache):
    whole = {path: path.read_bytes() for path in cache.glob("kernels-*/*")}
    for number, (path, data) in enumerate(whole.items()):
        path.write_bytes(data[: len(data) // 2] if number % 2 else data[:-1] + bytes([data[-1] ^ 1]))
    assert compiled(start(cache))
    assert {path: path.read_bytes() for path in whole} == whole


def test_another_version_of_the_kernels_does_not_reuse_them(cache, tmp_path):
    upgraded = shutil.copytree(Path(tpuhal.__file__).parent, tmp_path / "site/tpuhal")
    with (upgraded / "sim/native/primitives.py").open("a") as source:
        source.write("# A later release.\n")
    assert compiled(start(cache, PYTHONPATH=str(upgraded.parent)))


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert compiled(start(tmp_path / "file/cache"))


def test_a_small_model_never_waits_for_the_compiler(tmp_path):
    assert not compiled(start(tmp_path, TPUHAL_COMPILE="auto"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no user database to leave empty")
def test_a_user_with_no_home_folder_has_no_cache(monkeypatch):
    for variable in ("HOME", "XDG_CACHE_HOME", "TPUHAL_CACHE"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    disk_cache.write("section", "name", b"content")
    assert (disk_cache.writable_folder("section"), disk_cache.read("section", "name")) == (None, None)
