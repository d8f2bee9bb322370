"""What the recorded models in tests/data do not reach: bad inputs, empty tensors and rarer layers."""

import numpy as np
import pytest

import recorded
import tpuhal
from helpers.ir_writer import layer, neuron, run, run_layer, subnet, words
from tpuhal_layers.structs import layout

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ADD = words(0, 0, -1.0, 1, 1, *[0] * 9)


def ints(*numbers):
    return np.array(numbers, np.int32)


def padded(*numbers):
    return [*numbers, *[0] * (8 - len(numbers))]


def test_a_layout_is_padded_as_a_c_struct():
    fields = layout("flag:? count _:2i address:Q scale:f")
    assert {name: offset for name, (_, offset) in fields.fields.items()} == {
        "flag": 0,
        "count": 4,
        "address": 16,
        "scale": 24,
    }
    assert fields.itemsize == 32


def test_one_model_gives_the_real_shape_of_each_input():
    case = recorded.case("bm1684x/dyn_transformer_f16")
    with tpuhal.load(case.model) as model:
        for length in (1, 12, 5):
            (y,) = model.run([np.ones((1, length, 32), np.float32)]).values()
            assert y.shape == (1, length, 32)
        with pytest.raises(tpuhal.InputError, match="up to"):
            model.run([np.ones((1, 13, 32), np.float32)])


def test_operands_that_do_not_fit_are_named():
    with pytest.raises(
        tpuhal.InputError, match=r"\(binary\) cannot take float32\[2, 3, 4\], float32\[2, 2, 4\]"
    ):
        run_layer(31, [X, X[:, :2].copy()], "f32", ADD)


def test_an_unknown_mode_is_named():
    with pytest.raises(tpuhal.UnsupportedError, match="activation 99 is not supported"):
        run_layer(35, [X], "f32", words(99, *padded()))


@pytest.mark.parametrize(
    ("code", "inputs", "parameters"),
    [
        (61, [ints(1 << 20, 1 << 20)], words(0, 0)),
        (28, [X, ints(1 << 20, 1 << 20, 1)], bytes(96)),
        (26, [X, ints(0, 0, 0, 1 << 20, 1 << 20, 0)], words(*padded(), 0, 0, 1, 0, 0)),
        (150, [ints(0), ints(1 << 30), ints(1)], b""),
        (31, [np.zeros((1 << 15, 1), np.float32), np.zeros(1 << 15, np.float32)], ADD),
    ],
    ids=["fill", "tile", "pad", "range", "broadcast"],
)
def test_a_huge_result_is_refused_before_it_is_made(code, inputs, parameters):
    with pytest.raises(tpuhal.LimitError, match="elements in a tensor"):
        run_layer(code, inputs, "f32", parameters)


@pytest.mark.parametrize("count", [0, 2])
def test_the_count_of_nonzero_elements_shapes_later_layers(count):
    x = (np.arange(5) < count).astype(np.float32)
    ir = subnet(
        [0],
        [3],
        layer(92, [neuron(0)], {1: "i32"}, bytes(16)),
        layer(74, [neuron(1, "i32")], {2: "f32"}, words(6, 0, 0)),
        layer(31, [neuron(2), neuron(2)], {3: "f32"}, ADD),
    )
    np.testing.assert_array_equal(run(ir, [x], ["f32"])[0], 2.0 * np.arange(count)[:, None], strict=False)


@pytest.mark.parametrize(("begin", "end"), [(1, 3), (-2, 99), (2, 2)])
def test_slice_bounds_given_at_run_time_apply_to_the_open_axis(begin, end):
    parameters = words(0b011, 0b011, *padded(), *padded(2, 3, 4), *padded(1, 1, 1), 3, 0, 0, 0) + b"\1\1\1\0"
    np.testing.assert_array_equal(
        run_layer(51, [X, ints(begin), ints(end)], "f32", parameters), X[..., begin:end]
    )


def test_pads_given_at_run_time_may_also_cut():
    y = run_layer(26, [X, ints(0, 1, -1, 0, 0, 2)], "f32", words(*padded(), 0, 7.0, 1, 0, 0))
    np.testing.assert_array_equal(y, np.pad(X[..., 1:], [(0, 0), (1, 0), (0, 2)], constant_values=7))


def test_a_gather_wraps_negative_indices_and_reads_zero_beyond_the_end():
    y = run_layer(96, [X[0], ints(-1, 3, 0)], "f32", words(0, 0, 1))
    np.testing.assert_array_equal(y, [X[0, 2], np.zeros(4), X[0, 0]])


def test_gather_nd_keeps_batches_apart():
    y = run_layer(157, [X, ints([2], [0])], "f32", words(1, 0))
    np.testing.assert_array_equal(y, [X[0, 2], X[1, 0]])


def test_roi_align_averages_a_ramp_to_the_centres_of_its_bins():
    ramp = np.broadcast_to(np.arange(8, dtype=np.float32), (1, 1, 8, 8)).copy()
    y = run_layer(123, [ramp, np.float32([[0, 1, 1, 5, 5]])], "f32", words(1, 2, 1.0, 2, 0, 0, 0))
    np.testing.assert_allclose(y, [[[[2, 4]]]])


def test_a_yolov8_head_suppresses_within_a_class_only():
    boxes = np.float32([[10, 10, 8, 8]] * 3 + [[40, 40, 8, 8]])
    scores = np.float32([[0.6, 0], [0.9, 0], [0, 0.7], [0.2, 0.1]])
    y = run_layer(148, [np.hstack([boxes, scores]).T[None].copy()], "f32", words(200, 0.5, 0.5, 0, 640))
    np.testing.assert_array_equal(y, np.float32([[[[0, 0, 0.9, 10, 10, 8, 8], [0, 1, 0.7, 10, 10, 8, 8]]]]))


def test_an_lstm_with_open_gates_adds_up_its_inputs_in_both_directions():
    x = np.float32([0.1, 0.2, 0.3]).reshape(3, 1, 1)
    weights = np.float32([[[0, 0, 0, 1], [0, 0, 0, 0]]] * 2)
    biases = np.float32([[30, 30, 30, 0, 0, 0, 0, 0]] * 2)
    start = np.zeros((2, 1, 1), np.float32)
    parameters = bytes(72) + b"\1\1\0\0" + words(3, 1, 1, 1, 2, 1, 1, 0, 0)
    y = run_layer(116, [x, weights, biases, start, start], "f32", parameters)
    steps = np.tanh(x.ravel())
    expected = np.tanh([steps.cumsum(), steps[::-1].cumsum()[::-1]]).T
    np.testing.assert_allclose(y.reshape(3, 2), expected, rtol=1e-5)


def test_a_local_response_norm_divides_by_the_neighbours_squares():
    x = np.float32([1, 2, 3]).reshape(1, 3, 1, 1)
    y = run_layer(2, [x], "f32", words(3, 3.0, 0.5, 2.0, 0))
    np.testing.assert_allclose(y.ravel(), [1 / 7**0.5, 2 / 16**0.5, 3 / 15**0.5], rtol=1e-5)


def test_a_quantised_gather_scales_each_group_of_a_row():
    packed, zero_points = np.uint8([[0x21, 0x43], [0x65, 0x87]]), np.uint8([[0, 0], [5, 6]])
    scales, parameters = np.float16([[1, 1], [2, 0.5]]), bytes(52) + words(4, 2) + bytes(36)
    with pytest.warns(UserWarning, match="firmware aborts"):
        y = run_layer(10011, [packed, ints(1, 0), scales, zero_points], "f16", parameters)
    np.testing.assert_array_equal(y, [[0, 2, 0.5, 1], [1, 2, 3, 4]])


def test_a_concat_takes_parts_whose_last_axis_an_arg_max_dropped():
    y = run_layer(7, [X[0], X[0, :, 0].copy()], "f32", words(2, 1, 0, 0))
    np.testing.assert_array_equal(y, np.hstack([X[0], X[0, :, :1]]))


def test_a_weight_that_firmware_broadcasts_only_in_part_gives_a_warning():
    case = recorded.case("bm1684x/dyn_broadcast_weight_int8")
    with tpuhal.load(case.model) as model, pytest.warns(UserWarning, match="only the first batch items"):
        model.run(case.runs[0].inputs)


def test_a_tile_without_counts_is_refused():
    with pytest.raises(tpuhal.UnsupportedError, match="left its counts out"):
        run_layer(28, [X], "f32", bytes(96))


def test_a_gather_of_elements_without_its_axis_is_not_taken_for_gather_nd():
    with pytest.raises(tpuhal.UnsupportedError, match="type 157, 0 bytes of parameters"):
        run_layer(157, [X[0], ints([0, 1], [1, 0])], "f32")
