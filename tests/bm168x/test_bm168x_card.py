"""The card backend, on the vendor's simulated driver. That can end its process, so it gets one of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import recorded
import tpuhal
from bm168x.bm168x_programs import build, increment, local, move, numbered, region
from tpuhal_bm168x.driver import bmlib
from tpuhal_bm168x.isa import BM1684X


def test_without_the_library_it_is_listed_as_unavailable(monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setattr(bmlib, "_INSTALLED", str(tmp_path))
    (backend,) = (each for each in tpuhal.list_backends() if each.name == "bm1684x")
    assert "install libsophon" in backend.unavailable()
    (tmp_path / "libbmlib.so").write_text("not a library")
    with pytest.raises(tpuhal.BackendError, match=r"bm1684x is unavailable: cannot load .*libbmlib\.so"):
        tpuhal.open_device("bm1684x")


@pytest.mark.skipif("TPUC_ROOT" not in os.environ, reason="needs the vendor's simulated driver")
def test_on_the_simulated_driver(tmp_path):
    libraries = Path(os.environ["TPUC_ROOT"], "lib")
    (tmp_path / "libcmodel.so").symlink_to(libraries / "libcmodel_bm1684x.so")
    paths = {"LD_LIBRARY_PATH": f"{tmp_path}:{libraries}", "PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run(
        [sys.executable, __file__],
        env=os.environ | paths,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert (child.returncode, "card closed" in child.stdout) == (0, True), child.stdout + child.stderr


def run_models(card):
    for name in ("digits", "addr_io_reloc", "branch"):
        case = recorded.case(f"bm1684x/{name}")
        with tpuhal.load(case.model, device=card) as model:
            for run in case.runs:
                run.check(model.run(run.inputs, net=run.net))
    assert card.memory.used == 0


def run_raw_commands(card):
    chip, buffer = BM1684X, card.memory.allocate(12)
    buffer.write(bytes([1, 2, 3, 4]))
    commands = [
        move(chip, local(chip), region(chip)),
        increment(chip, cmd_id_dep=1),
        move(chip, region(chip, 4), local(chip), cmd_id_dep=1),
        build(chip, "sys.end"),
        build(chip, "dma.sys.end"),
    ]
    card.submit(card.engine.encode(list(numbered(commands))), bases=[buffer])
    card.memory.copy(buffer[8:], buffer[2:6])
    assert list(buffer.read()) == [1, 2, 3, 4, 2, 3, 4, 5, 3, 4, 2, 3]


if __name__ == "__main__":
    with pytest.raises(tpuhal.InputError, match="there is no card 1"):
        tpuhal.open_device("bm1684x", index=1)
    with tpuhal.open_device("bm1684x") as opened:
        run_models(opened)
        run_raw_commands(opened)
    print("card closed")
