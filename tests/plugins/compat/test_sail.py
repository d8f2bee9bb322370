"""The ways in which scripts call sophon.sail."""

import numpy as np
import pytest

import recorded
import tpuhal
from tpuhal_compat import sail

ADD = recorded.case("bm1684x/add")


def engine(case, mode=sail.IOMode.SYSIO):
    net = sail.Engine(str(case.model), 0, mode)
    return net, net.get_graph_names()[0]


@pytest.mark.parametrize("name", ["bm1684x/three_stages_int8", "bm1688/three_stages_int8"])
def test_arrays_in_and_out(name):
    case = recorded.case(name)
    net, graph = engine(case)
    assert net.get_input_names(graph) == ["x"]
    largest = np.max([run.inputs[0].shape for run in case.runs], axis=0).tolist()
    assert net.get_input_shape(graph, "x") == net.get_max_input_shapes(graph)["x"] == largest
    for run in case.runs:
        outputs = net.process(graph, {"x": run.inputs[0].astype(np.float64)})
        run.check(outputs)
        assert [net.get_output_shape(graph, key) for key in outputs] == [
            list(a.shape) for a in outputs.values()
        ]
    assert net.get_handle().get_target() == name.partition("/")[0].upper()


def test_quantised_arrays_are_scaled_floats():
    case = recorded.case("bm1684x/quantised_io")
    net, graph = engine(case)
    (x,) = case.runs[0].inputs
    assert net.get_input_dtype(graph, "x") == sail.BM_INT8
    assert sail.Bmcv(net.get_handle()).get_bm_image_data_format(sail.BM_INT8).name.endswith("BYTE_SIGNED")
    outputs = net.process(graph, {"x": x / net.get_input_scale(graph, "x")})
    with tpuhal.load(case.model) as model:
        np.testing.assert_equal(outputs, model.run([x], dequantize=True))


@pytest.mark.parametrize("mode", list(sail.IOMode))
def test_tensor_maps_in_every_mode(mode):
    net, graph = engine(ADD, mode)
    inputs, outputs = net.create_input_tensors_map(graph), net.create_output_tensors_map(graph)
    assert inputs["a"].own_sys_data() == (mode in (sail.SYSI, sail.SYSIO))
    for tensor, array in zip(inputs.values(), ADD.runs[0].inputs, strict=True):
        tensor.update_data(array)
    assert net.process(graph, inputs, outputs) is None
    ADD.runs[0].check({name: tensor.asnumpy() for name, tensor in outputs.items()})


def test_devio_leaves_syncing_to_the_script():
    net = sail.Engine(sail.Handle(0))
    assert net.load(ADD.model.read_bytes(), ADD.model.stat().st_size)
    net.set_io_mode("add", sail.IOMode.DEVIO)
    a, b = ADD.runs[0].inputs
    inputs = {"a": sail.Tensor(net.get_handle(), a, False), "b": sail.Tensor(net.get_handle(), b)}
    inputs["b"].update_data(b * 0)
    y = sail.Tensor(net.get_handle(), list(a.shape), sail.Dtype.BM_FLOAT32, True, True)
    net.process("add", inputs, {"y_Add": y}, core_list=[0])
    assert not y.asnumpy().any()
    y.sync_d2s()
    ADD.runs[0].check({"y_Add": y.asnumpy()})


def test_shapes_narrow_a_dynamic_graph():
    net, graph = engine(recorded.case("bm1684x/add_dynamic"))
    inputs, outputs = net.create_input_tensors_map(graph), net.create_output_tensors_map(graph)
    shape = [*inputs["a"].shape()[:-1], 2]
    inputs["a"].ones()
    inputs["b"].memory_set(2)
    net.process(graph, inputs, {"a": shape, "b": shape}, outputs)
    assert net.graph_is_dynamic(graph)
    assert net.get_output_shape(graph, "y_Add") == shape
    np.testing.assert_array_equal(outputs["y_Add"].asnumpy(shape), np.full(shape, 3))


@pytest.mark.parametrize("name", ["bm1684x/tiny_llama", "bm1684x/cascade_split_two_devices"])
def test_the_llm_engine_goes_by_index_and_bits(name):
    case = recorded.case(name)
    net = sail.EngineLLM(str(case.model), [0])
    for run in case.runs[:2]:
        inputs, outputs = net.get_input_tensors(run.net), net.create_max_output_tensors(run.net)
        assert inputs == net.get_input_tensors(run.net)
        for index, array in enumerate(run.inputs):
            assert net.get_input_shape(run.net, index) == list(array.shape)
            inputs[index].update_data(array.view(np.uint16) if array.itemsize == 2 else array)
        net.process(run.net, inputs, outputs)
        names = net.get_output_names(run.net)
        run.check({names[index]: tensor.asnumpy().view(np.float16) for index, tensor in outputs.items()})


def test_parts_of_tensors():
    whole = sail.Tensor(sail.Handle(0), np.arange(6, dtype=np.int32).reshape(2, 3), False)
    view, copy = sail.Tensor(whole, [1, 2], 4), sail.Tensor(whole, [(0, 2), (1, 2)], True)
    view.sync_d2d(copy, 0, 0, 2)
    copy.zeros()
    assert whole.asnumpy().tolist() == [[0, 1, 2], [3, 1, 4]]
    whole.reshape([6])
    assert (whole.shape(), len(whole), whole.nbytes(), whole.asnumpy()[-1]) == ([6], 6, 24, 4)


def test_scaling_rounds_and_saturates_like_sail():
    tensor = sail.Tensor(sail.Handle(0), [4], sail.BM_INT8, True, True)
    tensor.scale_from(np.float32([0.25, -0.75, 100, -100]), 2)
    assert tensor.scale_to(0.5).tolist() == [0, -1, 63.5, -64]


def test_mistakes_are_named(monkeypatch):
    net, graph = engine(ADD)
    inputs, outputs = net.create_input_tensors_map(graph), net.create_output_tensors_map(graph)
    small = sail.Tensor(net.get_handle(), [2], sail.BM_INT32, False, True)
    for mistake, message in [
        (lambda: net.get_input_names("sum"), "graph 'sum' is not among 'add'"),
        (lambda: net.process(graph, {"c": 0}), "input 'c' is not among 'a', 'b'"),
        (lambda: net.process(graph, {**inputs, "a": small}, outputs), "'a' is BM_FLOAT32"),
        (lambda: small.update_data(np.array([0.5, 1])), "cannot hold"),
        (lambda: small.sync_d2d(small, 1, 0, 2), "lie outside"),
        (lambda: sail.Tensor(net.get_handle(), [2], sail.BM_INT8).asnumpy(), "no device memory"),
    ]:
        with pytest.raises(tpuhal.InputError, match=message):
            mistake()
    monkeypatch.setenv("TPUHAL_BACKEND", "bm1688-sim")
    with pytest.raises(tpuhal.BackendError, match="bm1684x"):
        engine(ADD)


def test_a_lone_value_converts_to_a_number_as_on_a_board():
    assert int(sail.Tensor(sail.Handle(0), np.int32([[7]])).asnumpy()) == 7


def test_each_device_has_its_own_serial_number():
    first, second = (sail.Handle(number).get_sn() for number in (0, 1))
    assert first != second and len(first) == len(second) == 17
