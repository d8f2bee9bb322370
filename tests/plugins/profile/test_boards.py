"""Times in milliseconds, and the boards that they are for."""

import gc
import json

import attrs
import numpy as np
import pytest

import tpuhal
from helpers import graphs
from helpers.bm168x_programs import build
from tpuhal import registry
from tpuhal.builder import Builder
from tpuhal.hal import Board, HostCpu
from tpuhal.numerics import DType
from tpuhal_bm168x.isa import CHIPS
from tpuhal_profile import compare_boards, estimate_language_model, find_board, list_boards, profile_model
from tpuhal_profile.scheduling import Task, schedule


def report(cli, *arguments):
    return json.loads(cli("profile", *arguments, "--json"))


def test_the_default_is_the_evaluation_board_and_is_named(cli):
    found = report(cli, "cv181x/digits")
    low, high = found["estimated_ms_range"]
    assert low < found["estimated_ms"] < high and found["fits"] is True
    launch = found["board"]["launch_ms"]
    assert found["estimated_ms"] == pytest.approx(found["estimated_cycles"] / 500_000 + launch)
    assert found["fps"] == pytest.approx(1000 / found["estimated_ms"])
    text = cli("profile", "cv181x/digits")
    assert all(
        words in text for words in ("board: cv181x-evb", "frames a second", "limited by", "which fits")
    )


def test_every_chip_has_one_default_board_and_every_board_its_sources():
    boards = list_boards()
    chips = {backend.chip for backend in registry.list_backends() if backend.chip.startswith(("cv", "bm"))}
    assert sorted(board.chip for board in boards if board.reference) == sorted(chips)
    for board in boards:
        known = {"memory_bytes"} if board.memory_bytes else set()
        assert {"clock_mhz", "bandwidth_gbs", "efficiency", "host", *known} <= set(board.sources), board.name
        assert all(find_board(name) == board for name in (board.name, *board.aliases))


@pytest.mark.parametrize(
    "name", ["Milk-V Duo", "duo256m", "Duo S", "licheerv_nano", "MaixCAM", "reCamera", "SE5"]
)
def test_a_board_is_found_as_people_write_it(cli, name):
    assert "clock_mhz" in cli("boards", name)


def test_the_clock_and_the_bandwidth_can_be_changed(cli):
    case = "bm1684x/random_net30_int8"
    usual = report(cli, case, "--board", "se7")["estimated_ms"]
    assert report(cli, case, "--board", "se7", "--clock", "1900")["estimated_ms"] < usual
    starved = report(cli, case, "--bandwidth", "0.01")
    assert starved["estimated_ms"] > 10 * usual and starved["limited_by"] == "memory traffic"


@pytest.mark.parametrize(
    ("case", "options", "words"),
    [
        ("cv181x/digits", "--board pi", "choose from"),
        ("cv181x/digits", "--board duo", "compiled for cv181x; choose from cv181x-evb"),
        ("bm1688/two_cores_int8", "--board se9-8", "2 cores"),
        ("cv181x/digits", "--clock 0", "clock_mhz"),
        ("cv181x/digits", "--bandwidth nan", "bandwidth_gbs"),
        ("cv181x/digits", "--all-boards --board duo-s", "none of"),
    ],
)
def test_a_wrong_board_is_refused(cli, case, options, words):
    assert words in cli("profile", case, *options.split(), status=1)


def test_all_boards_are_those_that_can_run_the_file(cli):
    found = report(cli, "bm1688/two_cores_int8", "--all-boards")["boards"]
    assert {each["board"]["name"] for each in found} == {"se9", "bm1688-evb"}
    assert "maixcam" in cli("profile", "cv181x/digits", "--all-boards")


def test_a_plugin_adds_a_board():
    slow = Board(
        name="toy", chip="cv181x", clock_mhz=500, bandwidth_gbs=4, memory_bytes=100, host=HostCpu("relay", 1)
    )

    class Plugin:
        @tpuhal.hookimpl
        def tpuhal_boards(self):
            return [slow]

    registry.register_plugin(plugin := Plugin())
    try:
        last = compare_boards(graphs.fixture("cv181x/digits"))[-1]
    finally:
        registry.unregister_plugin(plugin)
    assert (last.board, last.fits, last.limited_by) == (slow, False, "CPU layers")


def test_a_board_puts_the_trace_and_the_page_in_real_time(cli, tmp_path):
    trace, page = tmp_path / "trace.json", tmp_path / "page.html"
    for options, version, per_microsecond, unit in (
        ([], 1, 1000, "cycles"),
        (["--board", "duo-s"], 2, 500, "ms"),
    ):
        cli("profile", "cv181x/digits", *options, "--trace", trace, "--html", page)
        written = json.loads(trace.read_text())
        end = max(event["ts"] + event["dur"] for event in written["traceEvents"] if event["ph"] == "X")
        assert end * per_microsecond == pytest.approx(report(cli, "cv181x/digits")["estimated_cycles"])
        assert written["otherData"]["version"] == version and f"<b>estimated {unit}</b>" in page.read_text()


@pytest.mark.parametrize("case", ["cv181x/digits", "bm1688/two_cores_int8", "bm1684/random_net9001_int8"])
def test_a_run_gives_the_same_estimate_as_none(case):
    with tpuhal.load(graphs.fixture(case)) as model:
        zeros = [np.zeros(tensor.shape, tensor.dtype.numpy) for tensor in model.stages()[0].inputs]
        assert profile_model(model, zeros).as_json() == profile_model(model.file).as_json()


def test_cores_take_turns_at_the_memory():
    assert schedule([Task([], 10, 8), Task([], 10, 8), Task([1], 5, 0)]) == [(0, 10), (0, 16), (16, 21)]


def test_short_rows_cost_more_than_their_bytes():
    instruction_set = registry.find_instruction_set("cv181x")
    subnet = graphs.fixture("cv181x/digits").nets[0].stages[0].subnets[-1]
    steps = instruction_set.describe(instruction_set.decode(subnet.program))
    load = next(step for step in steps if step.command.name == "load.tensor")
    assert load.accesses[0].runs == 1
    scattered = attrs.evolve(load, accesses=(attrs.evolve(load.accesses[0], runs=500), *load.accesses[1:]))
    timing = find_board("maixcam").timing(instruction_set.timing)
    assert timing.cycles(scattered) > timing.cycles(load)


def test_a_language_model_has_a_first_token_and_a_rate(cli):
    case = "bm1684x/tiny_llama_dynamic"
    found = estimate_language_model(graphs.fixture(case), board="se7")
    one_block = report(cli, case, "--net", "block_cache_0")["estimated_ms"]
    assert found.next_token.ms > one_block and found.prompt_tokens > 1
    assert report(cli, case)["tokens_per_second"] == pytest.approx(found.tokens_per_second)
    assert "tokens a second" in cli("profile", case) and "tokens/s" in cli("profile", case, "--all-boards")


def steps_of(case):
    file = graphs.fixture(case)
    instruction_set = registry.find_instruction_set(file.chip)
    program = file.nets[0].stages[0].subnets[-1].program
    return instruction_set.timing, instruction_set.describe(instruction_set.decode(program))


def test_only_a_shallow_product_waits_for_the_matrix_unit_to_drain():
    timing, steps = steps_of("bm1684x/random_net30_int8")
    shallow = next(step for step in steps if step.command.name.startswith("conv"))
    deep = attrs.evolve(shallow, macs=shallow.macs * 100_000)
    quick, slow = (attrs.evolve(timing, cube_drain=cycles) for cycles in (0, 1000))
    assert slow.cycles(shallow) > quick.cycles(shallow) and slow.cycles(deep) == quick.cycles(deep)


def test_a_strided_copy_costs_up_to_a_cycle_for_each_element():
    chip, instruction_set = CHIPS["bm1684x"], registry.find_instruction_set("bm1684x")
    shape = {"res0_n": 1, "res0_c": 1, "res0_h": 1, "res0_w": 640, "res0_addr": 0x8000, "res0_str": 3}
    copies = (build(chip, "arith.copy", **shape, res0_w_str=stride, cmd_id=1) for stride in (1, 4, 200))
    dense, fourth, far = (instruction_set.timing.cycles(*instruction_set.describe([copy])) for copy in copies)
    assert (fourth - dense, far - dense) == (40 - 10, 640 - 10)


@pytest.mark.parametrize(("stride", "rows_read"), [(1, 1), (2, 2), (8, 4)])
def test_a_strided_convolution_takes_a_cycle_for_each_row_that_a_tile_reads(stride, rows_read):
    with tpuhal.open_device("bm1684x-sim") as device:
        builder, instruction_set = Builder(device), device.instruction_set
        image, result = (builder.tensor(DType.I8, (1, 64, 1, width)) for width in (40 * stride, 40))
        builder.convolve(result, image, builder.filters(np.ones((64, 64, 1, 1), np.int8)), stride=stride)
        steps = instruction_set.describe(instruction_set.decode(builder.build().program))
    (product,) = (step for step in steps if step.macs)
    start_up, tiles = 23, 40 // 4
    assert instruction_set.timing.cycles(product) == start_up + tiles * rows_read


def test_profiling_leaves_the_garbage_collector_on():
    profile_model(graphs.fixture("cv181x/digits"))
    assert gc.isenabled()
