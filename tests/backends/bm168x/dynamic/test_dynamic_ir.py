"""Reading, listing and refusing dynamic IR."""

import attrs
import numpy as np
import pytest

import recorded
import tpuhal
from helpers.ir_writer import layer, neuron, run, run_layer, subnet, weight, words
from tpuhal import formats
from tpuhal.hal import DynamicLayer
from tpuhal_bm168x.dynamic.ir import Kind, read_graph
from tpuhal_bm168x.dynamic.listing import describe

CLIP = 135
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def clip(source=0, code=CLIP, parameters=None, dtype="f32", **options):
    return layer(code, [neuron(source)], {1: dtype}, parameters or words(1.0, 4.0, 0), **options)


def only_subnet(name):
    (found,) = tpuhal.read(recorded.case(name).model).nets[0].stages[0].subnets
    return bytes(found.ir), len(found.inputs), len(found.outputs)


@pytest.mark.parametrize("old_magic", [False, True])
def test_layers_are_read_with_and_without_the_header_of_newer_compilers(old_magic):
    (y,) = run(subnet([0], [1], clip(old_magic=old_magic)), [X], ["f32"])
    np.testing.assert_array_equal(y, X.clip(1, 4))


def test_a_local_group_finds_each_weight_though_local_addresses_are_reused():
    graph = read_graph(*only_subnet("bm1684x/dyn_conv_f16"))
    addresses = [o.address for step in graph.layers for o in step.inputs if o.kind is Kind.WEIGHT]
    assert all(step.local for step in graph.layers)
    assert len(set(addresses)) == len(addresses) == 17


def test_the_listing_names_layers_operands_and_parameters():
    assert describe(subnet([0], [1], clip()), 1, 1).splitlines() == [
        "inputs %0",
        "%1:f32 = clip(%0:f32) low=1 high=4 relu=0",
        "outputs %1",
    ]
    assert "local group\n  %" in describe(*only_subnet("bm1684x/dyn_conv_f16"))


def test_the_listing_marks_what_cannot_run():
    assert "selective_scan(%0:f32) UNSUPPORTED: type 171, 12 bytes" in describe(
        subnet([0], [1], clip(code=171)), 1, 1
    )


def test_every_cut_short_copy_is_refused():
    ir, *counts = only_subnet("bm1684x/dyn_pool_int8")
    for length in range(len(ir)):
        with pytest.raises(tpuhal.FormatError, match="dynamic IR, byte"):
            read_graph(ir[:length], *counts)


@pytest.mark.parametrize(
    ("ir", "message"),
    [
        (subnet([0], [1], clip(source=7)), "reads tensor 7 before it is made"),
        (subnet([0], [5], clip()), "no layer makes the output tensor 5"),
        (subnet([0], [1], clip()) + b"more", "4 bytes follow the last group"),
        (subnet([0], [1], clip()).replace(b"\xff\xff\0\x1f", b"junk"), "a record starts with 0x6b6e756a"),
        (subnet([0], [1], layer(CLIP, [weight(0, "f32", [-1])], {1: "f32"})), r"has the shape \[-1\]"),
        (subnet([0], [1], layer(CLIP, [weight(0, "f32", [1] * 9)], {1: "f32"})), "9 dimensions"),
        (words(0, 1, 0x7FFFFFFF), "16 bytes are needed, and 0 are left"),
    ],
)
def test_malformed_ir_is_refused_with_its_fault(ir, message):
    with pytest.raises(tpuhal.FormatError, match=message):
        read_graph(ir, 1, 1)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (clip(code=171), r"selective_scan \(type 171, 12 bytes of parameters\) is not supported"),
        (clip(parameters=bytes(16)), r"clip \(type 135, 16 bytes of parameters\).* known at 12 bytes"),
        (clip(dtype="i4"), "4-bit tensors are not supported in the dynamic layer clip"),
        (clip(dtype="f8e4m3"), "8-bit floats are not supported"),
    ],
)
def test_unsupported_layers_are_named_without_running(group, message):
    with tpuhal.open_device("bm1688-sim") as device, pytest.raises(tpuhal.UnsupportedError, match=message):
        device.load_module().check_dynamic(subnet([0], [1], group), 1, 1)


def test_an_unsupported_layer_leaves_the_other_nets_working():
    case = recorded.case("bm1684x/dyn_resize_f32")
    file = tpuhal.read(case.model)
    (net,), (first, *_) = file.nets, case.runs
    (part,) = net.stages[0].subnets
    ir = subnet([0], [1] * len(part.outputs), clip(code=171))
    stage = attrs.evolve(net.stages[0], subnets=(attrs.evolve(part, ir=ir),))
    broken = formats.Net(name="broken", stages=(stage,))
    with tpuhal.load(attrs.evolve(file, nets=(broken, net))) as model:
        assert ["selective_scan" in str(problem) for problem in model.problems()] == [True]
        with pytest.raises(tpuhal.UnsupportedError, match=r"'broken'.*selective_scan"):
            model.run(first.inputs, net="broken")
        first.check(model.run(first.inputs, net=net.name))


def test_a_weight_outside_its_region_is_refused():
    ir = subnet([], [1], layer(CLIP, [weight(0, "f32", [1 << 30])], {1: "f32"}, words(0.0, 1.0, 0)))
    with pytest.raises(tpuhal.AccessError, match="past the end"):
        run(ir, [], ["f32"], weights=bytes(16))


def test_a_result_larger_than_its_output_is_refused():
    with pytest.raises(tpuhal.InputError, match=r"float32\[2, 3\].* at most \[5\]"):
        run(subnet([0], [1], clip()), [X], ["f32"], room=5)


@pytest.fixture
def plugin():
    class Plugin:
        @tpuhal.hookimpl
        def tpuhal_dynamic_layers(self):
            def repeat(call):
                return [call.inputs[0].repeat(call.parameters.times, -1)]

            return {9000: DynamicLayer(name="repeat", run=repeat, layouts=[np.dtype([("times", "<i4")])])}

    tpuhal.register_plugin(added := Plugin())
    yield
    tpuhal.unregister_plugin(added)


def test_a_plugin_adds_a_layer(plugin):
    np.testing.assert_array_equal(run_layer(9000, [X], "f32", words(2)), X.repeat(2, 1))


def test_a_layer_must_give_the_type_that_the_ir_expects(plugin):
    with pytest.raises(tpuhal.FormatError, match=r"\(repeat\) gives float32\[2, 6\], but the IR expects f16"):
        run_layer(9000, [X], "f16", words(2))
