"""Likely mistakes in calls of the lower tiers end in an InputError, too."""

import pickle

import numpy as np
import pytest
from attrs import evolve

import recorded
import tpuhal
import tpuhal_run
from helpers import ROOT
from tpuhal.builder import Builder
from tpuhal.hal import DeviceTensor, HostMemory
from tpuhal.numerics import DType, quantize
from tpuhal_compat import sail
from tpuhal_run import run_arrays

MODEL = ROOT / "tests" / "data" / "bm1684x" / "add" / "model.bmodel"


@pytest.mark.parametrize("memory", ["1G", 0, -1, 1.5])
def test_a_memory_size_that_is_no_count_of_bytes(backend, memory):
    if not backend.simulated:
        pytest.skip("a card's memory has its own size")
    with pytest.raises(tpuhal.InputError, match="bytes"):
        tpuhal.open_device(backend.name, memory=memory)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda memory: memory.allocate(8)[1.5:], "plain slice"),
        (lambda memory: memory.copy(memory.allocate(8), b"bytes"), "expected a Buffer"),
        (lambda memory: DeviceTensor.allocate(memory, np.float32, (2,)), "DType"),
        (lambda memory: DeviceTensor.allocate(memory, DType.F32, 2), "a shape is"),
        (lambda memory: DeviceTensor.allocate(memory, DType.F32, (-2, -2)), "a shape is"),
        (lambda memory: DeviceTensor.allocate(memory, DType.F32, (4,)).reshape((2.5,)), "a shape is"),
        (lambda _: sail.Engine(MODEL, 0, 7), "choose from SYSI"),
        (lambda _: sail.Tensor(sail.Handle(0), [2], 99), "choose from BM_FLOAT32"),
        (lambda _: run_arrays(tpuhal.load(MODEL), {"a": np.ones(1)}), "must be a list"),
        (lambda _: DType("f64"), "choose from f32"),
        (lambda _: quantize([1.5], DType.F16), "to_float"),
        (lambda _: tpuhal.read(MODEL).net(0).stage("0"), "no stage '0'"),
    ],
)
def test_a_wrong_argument(call, message):
    with pytest.raises(tpuhal.InputError, match=message):
        call(HostMemory(1 << 20))


def test_a_kernel_is_not_loaded_by_a_backends_name():
    with tpuhal.open_device("cv181x-sim") as device, pytest.raises(tpuhal.InputError, match="open_device"):
        Builder(device).build().load("cv181x-sim")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: tpuhal.formats.write("model.bmodel", "out"), "write: argument 'file' must be ModelFile"),
        (lambda _: tpuhal.formats.combine([MODEL]), r"'files' must be Iterable\[ModelFile\]"),
        (lambda _: tpuhal.formats.memory_summary(None), "must be ModelFile, not None"),
        (lambda _: tpuhal.formats.Tensor(name="x", dtype="f32", shape=(1,)), "must be DType, not the str"),
        (lambda model: tpuhal.load(evolve(model.file, nets=[3])), "ModelFile.nets must be"),
        (lambda model: model.devices[0].engine.decode(b"ab"), "must be Program, not the bytes"),
        (lambda model: Builder(model.devices[0]).add(1, 2, 3), "Builder.add|tensor"),
        (lambda _: tpuhal.runtime.read_parallel(np.ones(2)), "argument 'tensors'"),
        (lambda _: tpuhal.numerics.dequantize("text"), "must be an array of numbers"),
        (lambda _: tpuhal_run.read_labels(7), "argument 'path'"),
    ],
)
def test_an_argument_of_the_wrong_python_type_is_named(call, message):
    with tpuhal.load(MODEL) as model, pytest.raises(tpuhal.InputError, match=message):
        call(model)


def test_a_failure_that_no_argument_explains_comes_through_unchanged():
    class Faulty(tpuhal.hal.Observer):
        def before_stage(self, run):
            raise KeyError("the observer's own")

    with tpuhal.load(MODEL) as model, pytest.raises(KeyError, match="own"):
        model.run([np.ones((4, 2, 2, 8))] * 2, observers=[Faulty()])


@pytest.mark.parametrize("function", [tpuhal.load, tpuhal.read, tpuhal.open_device, run_arrays])
def test_public_functions_can_be_sent_to_other_processes(function):
    assert pickle.loads(pickle.dumps(function)) is function


def test_a_label_files_name_does_not_pass_for_its_labels():
    from tpuhal_detect import find_detector
    from tpuhal_eval import evaluate, read_dataset
    from tpuhal_run import top_classes

    scores, name = np.arange(10), "labels.txt"  # It has ten letters, too.
    for call in (
        lambda: top_classes(scores, labels=name),
        lambda: find_detector({"boxes": (1, 14, 8400)}, width=640, height=640, labels=name),
        lambda: read_dataset("photos", labels=name),
        lambda: evaluate("model.bmodel", [], labels=name),
    ):
        with pytest.raises(tpuhal.InputError, match=r"pass read_labels\('labels.txt'\)"):
            call()
    assert top_classes(scores, labels="0123456789")[0].label == "9"


def test_one_name_to_exclude_hides_no_tensor_whose_name_is_a_part_of_it():
    from tpuhal_debug import check

    case = recorded.case("cv181x/cnn_bf16")
    with tpuhal.load(case.model) as model:
        name = model.stages()[0].outputs[0].name
        report = check(model, case.runs[0].inputs, exclude=f"{name}_1")
        assert name in [comparison.name for comparison in report.comparisons]
        report = check(model, case.runs[0].inputs, exclude=name)
        assert name not in [comparison.name for comparison in report.comparisons]
