"""C programs, built against `tpuhal sdk` and run under `tpuhal exec`."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import c_layouts
import recorded
import tpuhal
from helpers import ROOT
from model_samples import encrypt_bmodel
from tpuhal_sdk import write_sdk

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc"
)

HERE = Path(__file__).parent
EXAMPLES = ROOT / "examples"
TPUHAL = [sys.executable, "-m", "tpuhal_cli"]


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    write_sdk(folder := tmp_path_factory.mktemp("an sdk"))
    for name in ("bmrt", "cviruntime"):
        build(folder, HERE / "programs" / f"{name}.c", folder / name, "-pthread", "-rdynamic")
    return folder


def build(sdk, source, program, *options):
    libraries = [f"-L{sdk}/lib", "-lbmrt", "-lbmlib", "-lcviruntime"]
    subprocess.run(["cc", source, f"-I{sdk}/include", *options, *libraries, "-o", program], check=True)
    return program


def run(*command, options=(), status=0, **variables):
    """The output ends only when the helper has, too, since that holds the same pipe."""
    line = [*TPUHAL, "exec", *options, "--", *command]
    done = subprocess.run(line, capture_output=True, text=True, timeout=300, env=os.environ | variables)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def need(*programs):
    if not all(map(shutil.which, programs)):
        pytest.skip(f"needs {' and '.join(programs)}")


def failures(done):
    lines = [line.split(": ", 2) for line in done.stderr.splitlines()]
    assert {line[0] for line in lines} == {"tpuhal"} and "Error" not in done.stderr
    return [line[1] for line in lines]


def test_sizes_offsets_and_constants_are_the_vendors(sdk):
    need("c++")
    assert c_layouts.layouts([sdk / "include"]) == (HERE / "layouts.txt").read_text()


def test_the_examples_build_with_cmake_and_find_the_seven(sdk, tmp_path):
    need("cmake", "make")
    subprocess.run(["cmake", "-S", EXAMPLES / "c", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={sdk}"], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    for kind in ("bmodel", "cvimodel"):
        assert run(tmp_path / f"classify_{kind}", EXAMPLES / "digits" / f"digits.{kind}").stdout == "7\n"


def test_an_sdks_own_libraries_need_no_exec(sdk, tmp_path):
    need("pkg-config")
    shutil.copytree(sdk, moved := tmp_path / "moved", symlinks=True)
    environment = os.environ | {
        "PKG_CONFIG_PATH": f"{moved}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{moved}/lib",
    }
    script = 'cc c/classify_bmodel.c $(pkg-config --cflags --libs bmrt) -o "$0" && "$0" digits/digits.bmodel'
    assert (
        subprocess.check_output(["sh", "-c", script, tmp_path / "a"], cwd=EXAMPLES, env=environment) == b"7\n"
    )


def test_a_programs_rpath_to_other_libraries_gives_way(sdk, tmp_path):
    (tmp_path / "libcviruntime.so").write_text("the vendor's")
    rpath = f"-Wl,--disable-new-dtags,-rpath,{tmp_path}"
    program = build(sdk, EXAMPLES / "c" / "classify_cvimodel.c", tmp_path / "a", rpath)
    options = ["--native", "--trace", tmp_path / "calls"]
    assert run(program, EXAMPLES / "digits" / "digits.cvimodel", options=options).stdout == "7\n"
    assert (tmp_path / "calls").read_text().split().count("CVI_NN_Forward") == 1


def test_native_serves_another_pythons_module_and_leaves_its_imports_alone():
    script = """if True:
        import ctypes, importlib.util
        count = ctypes.c_int()
        ctypes.CDLL("libbmlib.so").bm_dev_getcount(ctypes.byref(count))
        print(count.value, importlib.util.find_spec("pyruntime_bm"))"""
    assert run(sys.executable, "-c", script, options=["--native", "--devices", "3"]).stdout == "3 None\n"


@pytest.mark.parametrize("name", ["bm1684x/add_io_alone", "bm1688/add_dynamic"])
def test_launches_in_every_form_and_from_threads_and_children(sdk, name):
    assert run(sdk / "bmrt", "launch", recorded.case(name).model, options=["--devices", "2"]).stderr == ""


def test_a_second_model_is_described_and_tensors_are_copied(sdk):
    done = run(
        sdk / "bmrt", "describe", *(recorded.case(f"bm1684x/{name}").model for name in ("add", "digits"))
    )
    assert done.stdout.startswith("net 'digits': static\n") and done.stderr == ""


def test_a_programs_own_function_decrypts(sdk, tmp_path):
    (tmp_path / "secret").write_bytes(encrypt_bmodel(recorded.case("bm1684x/digits").model.read_bytes()))
    run(sdk / "bmrt", "decrypt", recorded.case("bm1684x/add").model, tmp_path / "secret")


def test_a_launch_record_starts_a_net_on_the_tensors_that_it_is_pointed_at(sdk):
    assert run(sdk / "bmrt", "record", recorded.case("bm1688/add").model).stderr == ""


def test_each_failure_of_bmrt_returns_and_prints_one_line(sdk):
    done = run(sdk / "bmrt", "fail", recorded.case("bm1684x/add").model)
    assert len(failures(done)) == 18
    assert "tpuhal: bm_get_chip_temp: tpuhal lacks this function\n" in done.stderr


def test_the_helper_ends_with_a_program_that_is_killed(sdk):
    run(sdk / "bmrt", "die", recorded.case("bm1684x/add").model, status=-signal.SIGKILL)


def test_a_helper_that_cannot_start_is_a_failure(sdk):
    command = ["env", "TPUHAL_EXEC_PYTHON=false", sdk / "bmrt", "launch", recorded.case("bm1684x/add").model]
    assert failures(run(*command, status=1)) == ["bm_dev_request"]


def test_a_cvimodel_runs_on_lasting_pointers_and_device_addresses(sdk):
    assert run(sdk / "cviruntime", "model", recorded.case("cv181x/add").model).stderr == ""


@pytest.mark.parametrize("name", ["cv181x/frame_rgb_packed", "cv181x/colours"])
def test_a_frame_in_device_memory_is_an_input(sdk, name):
    case = recorded.case(name)
    (frame,), (expected,) = case.runs[0].inputs, case.runs[0].outputs.values()
    rows = frame.reshape(frame.shape[1], -1)
    frame = np.pad(rows, [(0, 0), (0, -rows.shape[1] % 64)])
    command = [*TPUHAL, "exec", "--", sdk / "cviruntime", "frame", case.model]
    assert subprocess.check_output(command, input=frame.tobytes()) == expected.tobytes()


def test_a_programs_own_commands_run(sdk, tmp_path):
    (subnet,) = tpuhal.read(recorded.case("cv181x/add").model).nets[0].stages[0].subnets
    (tmp_path / "commands").write_bytes(bytes(subnet.program.streams[0].data))
    assert run(sdk / "cviruntime", "commands", tmp_path / "commands", SET_CHIP_NAME="cv181x").stderr == ""


def test_the_helpers_of_the_vendors_tools_have_their_cpp_names(sdk, tmp_path):
    need("c++")
    (source := tmp_path / "tool.cpp").write_text(
        "void showRuntimeVersion(); void dumpSysfsDebugFile(const char *);\n"
        "int main(int, char **argv) { showRuntimeVersion(); dumpSysfsDebugFile(argv[1]); }\n"
    )
    (summary := tmp_path / "summary").write_text("used: 3\n")
    shown = run(build(sdk, source, tmp_path / "tool"), summary).stdout
    assert shown == f"libcviruntime on tpuhal\ndump {summary}\nused: 3\n"


def test_each_failure_of_cviruntime_returns_and_prints_one_line(sdk):
    assert len(failures(run(sdk / "cviruntime", "fail", recorded.case("cv181x/add").model))) == 11


def test_without_a_compiler_only_python_programs_run(tmp_path, monkeypatch):
    variables = {"CC": "no-such-cc", "TPUHAL_CACHE": str(tmp_path)}
    assert run(sys.executable, "-c", "import pyruntime_bm", **variables).stderr == ""
    assert "no C compiler" in run("true", options=["--native"], status=1, **variables).stderr
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(tpuhal.UnsupportedError, match="no C compiler"):
        write_sdk(tmp_path)


def test_a_lora_update_replaces_and_empties_weights(sdk, tmp_path):
    model = recorded.case("bm1684x/digits").model
    weights = tpuhal.read(model).nets[0].stages[0].weights
    first = weights.entries[0]
    clear = (64 + first.size).to_bytes(64, "little") + bytes([77]) * first.size
    (tmp_path / "update").write_bytes(bytes(255 - byte for byte in clear))
    done = run(build(sdk, HERE / "programs" / "lora.c", tmp_path / "a"), model, tmp_path / "update")
    assert done.stdout.split() == [str(weights.data[first.offset]), "77", "0"]
    assert "but those listed take" in done.stderr
