"""Mask R-CNN's fused layers give what the vendor's simulator gave. Of features, the last channel was kept."""

from pathlib import Path

import numpy as np
import pytest

import tpuhal
from helpers import mask_rcnn_inputs as inputs
from helpers.ir_writer import layer, neuron, run, subnet, words

BOXES = words(0.04, 0.6, 0.4, 0.02, 0.15, 0.25) + bytes(160)


def recorded(name):
    with np.load(Path(__file__).with_name("mask_rcnn_outputs.npz")) as outputs:
        return outputs[name]


def results(code, operands, types, parameters):
    ids, outputs = range(len(operands)), dict(enumerate(types, 90))
    ir = subnet(ids, outputs, layer(code, [*map(neuron, ids)], outputs, parameters))
    return run(ir, operands, types, room=1 << 23)


def assert_close(got, name):
    expected = recorded(name)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=2e-6, atol=2e-6)


def test_proposals():
    operands = [*inputs.proposal_inputs(0, (200, 150)), *map(inputs.anchors, range(5))]
    parameters = words(0.1, -0.1, 0.05, 0.2, 0.5, 0.6, 0.7, 0.8, 0.7, 0.5, 0.3) + bytes(212)
    (rows,) = results(161, operands, ["f32"], parameters)
    assert_close(rows, "proposals")


@pytest.mark.parametrize(
    ("seed", "contrast", "background", "empty"),
    [(0, 5, 0, 20), (1, 4, 8.3, 50), (2, 1, 20, 0)],
    ids=["many", "few", "none"],
)
def test_boxes(seed, contrast, background, empty):
    rows, classes = results(163, inputs.box_inputs(seed, contrast, background, empty), ["f32", "i32"], BOXES)
    assert_close(rows, f"boxes{seed}")
    np.testing.assert_array_equal(classes, recorded(f"classes{seed}"))


def test_box_pooler():
    features, regions = results(162, inputs.pooler_inputs(0, for_masks=False), ["f32"] * 2, bytes(24))
    assert features.shape == (250, 256, 7, 7)
    assert_close(features[:, -1], "box_features")
    assert_close(regions, "regions")


def test_mask_pooler():
    (features,) = results(164, inputs.pooler_inputs(1, for_masks=True), ["f32"], bytes(48))
    assert features.shape == (100, 256, 14, 14)
    assert_close(features[:, -1], "mask_features")


def test_sizes_other_than_the_firmwares_are_refused():
    regions, *rest = inputs.box_inputs(0, 5, 0, 0)
    with pytest.raises(tpuhal.UnsupportedError, match=r"takes only \[250, 5\] for input 0"):
        results(163, [regions[:, :200], *rest], ["f32", "i32"], BOXES)
