"""Decoding, encoding and relocation."""

import random

import pytest

import recorded
import tpuhal
from helpers.bm168x_programs import build, every_chip, local, move, region
from tpuhal.hal import AddressMap, Binding
from tpuhal.isa import AddressUse, Program, Stream
from tpuhal_bm168x.isa import BM1684X, BM1688, instruction_set

IDENTIFYING = {"cmd_short", "tsk_typ", "tsk_eu_typ", "cmd_type", "cmd_special_function"}


@pytest.fixture
def simulator(chip):
    with tpuhal.open_device(f"{chip.name}-sim") as device:
        yield device


@every_chip
def test_every_form_round_trips_and_gives_the_long_forms_record(chip, simulator):
    rng = random.Random(0)
    for instruction in instruction_set(chip).values():
        long = instruction.layouts[0]
        for layout in instruction.layouts:
            fields = {
                name: rng.getrandbits(field.width)
                for name, field in layout.fields.items()
                if name not in IDENTIFYING
            }
            if layout.name.startswith("short matrix"):
                fields["src_addr"] = local(chip) if layout.name.endswith("store") else region(chip)
            built = instruction.build(fields, short=layout is not long)
            (decoded,) = simulator.engine.decode(simulator.engine.encode([built]))
            assert (decoded.name, decoded.layout) == (instruction.name, layout)
            assert fields.items() <= decoded.fields.items()
            assert dict(decoded.fields, cmd_short=0) == dict(
                instruction.build(fields, short=False).fields, cmd_short=0
            )


def test_every_chip_give_the_same_field_names():
    old, new = instruction_set(BM1684X), instruction_set(BM1688)
    for name in old.keys() & new.keys():
        assert old.build(name).fields.keys() == new.build(name).fields.keys(), name


@pytest.mark.parametrize(("chip", "case"), [(BM1684X, "asymmetric_int8"), (BM1688, "two_cores_int8")])
def test_a_compiled_program_encodes_to_its_own_bytes(chip, case, simulator):
    program = tpuhal.read(recorded.case(f"{chip.name}/{case}").model).nets[0].stages[0].subnets[0].program
    commands = simulator.engine.decode(program)
    assert simulator.engine.encode(commands) == program
    assert commands[-1].name == "dma.sys.end"


def test_the_long_form_is_used_when_the_short_cannot_hold_a_field():
    assert len(build(BM1684X, "arith.add", res0_h_str=1).data) == 64
    assert len(build(BM1684X, "arith.add", res0_h_str=1 << 20).data) == 128
    with pytest.raises(tpuhal.CommandError, match=r"arith\.add: res0_n = 65536 does not fit"):
        build(BM1684X, "arith.add", res0_n=1 << 16)
    with pytest.raises(tpuhal.InputError, match=r"bm1684x has no instruction 'dma\.reverse\.n'"):
        build(BM1684X, "dma.reverse.n")


@every_chip
def test_addresses_give_the_exact_extent(chip, simulator):
    shape = {"src_nsize": 2, "src_csize": 3, "src_hsize": 4, "src_wsize": 5}
    strides = {"src_nstride": 1000, "src_cstride": 100, "src_hstride": 10, "src_wstride": 1}
    options = {"stride_enable": 1, "nchw_copy": 1, "src_data_format": 1}
    command = build(
        chip, "dma.tensor", src_addr=region(chip, 8), dst_addr=local(chip), **shape, **strides, **options
    )
    assert simulator.engine.addresses(command) == [
        AddressUse("src_addr", chip.region_address(0) + 8, False, 2470)
    ]


@every_chip
def test_conversion_moves_global_addresses_only(chip, simulator):
    simulator.memory.allocate(100)
    buffer = simulator.memory.allocate(100)
    regions = AddressMap([Binding(chip.region_address(1), buffer)])
    compiled = chip.dma_address("global", chip.region_address(1) + 8)
    physical = chip.dma_address("global", buffer.address + 8)
    convert = simulator.engine.convert_cmd
    assert convert(move(chip, local(chip), compiled), regions) == move(chip, local(chip), physical).data
    # The compiler leaves junk in the source address of a fill.
    junk = 0xD240000D24
    filled = convert(move(chip, compiled, junk, fill_constant_en=1), regions)
    assert filled == move(chip, physical, junk, fill_constant_en=1).data


@every_chip
@pytest.mark.parametrize(
    ("stream", "error", "message"),
    [
        (
            Stream("tiu", (8 << 41).to_bytes(128, "little")),
            tpuhal.UnsupportedError,
            "tiu command 0: .* opcode 8",
        ),
        (Stream("gdma", (13 << 32).to_bytes(96, "little")), tpuhal.UnsupportedError, "opcode 13"),
        (Stream("gdma", b"\1" * 4), tpuhal.FormatError, "ends inside a dma.tensor command"),
        (Stream("gdma", bytes(96), count=1 << 40), tpuhal.FormatError, "has 1 of its 1,099,511,627,776"),
        (Stream("hau", bytes(16)), tpuhal.InputError, "no engine 'hau'; choose from tiu"),
    ],
)
def test_bad_streams_are_named(chip, simulator, stream, error, message):
    with pytest.raises(error, match=message):
        simulator.engine.decode(Program([stream]))


@every_chip
@pytest.mark.parametrize(
    ("short", "operand", "bits"),
    [
        (True, "res0", (402, 422)),
        (True, "opd0", (442, 466)),
        (True, "opd1", (486, 506)),
        (False, "res0", (722, 754)),
        (False, "opd0", (786, 818)),
        (False, "opd1", (850, 882)),
    ],
)
def test_the_top_of_an_outer_stride_lies_above_an_inner_one(chip, short, operand, bits):
    """As on the vendor's simulator. An upsampled plane of more than 64 KiB needs these bits."""
    strides = {f"{operand}_h_str": 5, f"{operand}_w_str": 4}
    command = instruction_set(chip)["arith.add"].build(strides, short=short)
    for bit, expected in zip(bits, ([1 << 16, 0, 5, 4], [0, 1 << 16, 5, 4]), strict=True):
        data = int.from_bytes(command.data, "little") | 1 << bit
        fields = command.layout.decode(data.to_bytes(len(command.data), "little"))
        assert [fields[f"{operand}_{axis}_str"] for axis in "nchw"] == expected
