"""Random commands of every instruction give what the vendor's simulator gave when they were recorded."""

from functools import cache

import pytest

import tpuhal
from fuzz_commands import paths, recording, trial
from fuzz_commands.family import targets

RECORDED = [
    pytest.param(path.parent.name, name, digests, id=f"{path.parent.name}-{name}")
    for path in sorted(recording.FOLDER.glob("*/*.json"))
    for name, digests in recording.load(path).items()
]

# Seeds that reach what few others do: long shifts, the signs of zeros and NaNs, and a bias of 0.
CORNERS = [
    ("bm1684x", "quant.rq1", 9, "442527206d394393", "9299cf73d42813c7"),
    ("bm1684x", "quant.dq1", 15, "49db5c4675a66ab9", "153ce40cefae581a"),
    ("bm1684x", "mm.normal", 8, "14f63790c7584234", "239ed91766b8551a"),
    ("bm1688", "arith.mul", 195, "314b244c085024e1", "f61cbd1f3b742f6e"),
    ("bm1688", "arith.mul_satu", 272, "4b2a2495c584031c", "3e4310f10a3403ab"),
    ("cv184x", "arith.cast", 20123, "0c5bc266910a6956", "970a7c4602592e84"),
    ("cv184x", "arith.add", 39, "aa457716f575bc19", "6c8f498f182ff593"),
    ("cv184x", "arith.add", 46, "791399908f8b1ce9", "3ae94f5420ad6cbb"),
    ("cv184x", "arith.mul_satu", 33, "c8de9fd02c6e8d86", "3408b61527c9c1fe"),
    ("cv184x", "conv.normal", 68, "44130b0605624a57", "feae5f9c90154841"),
    ("cv184x", "mm.normal", 637, "34c9b193b37c773f", "f0059af2cb37f801"),
    ("cv184x", "pord.depthwise", 5432, "2dae388a86b20ab1", "991326e675b50255"),
    ("bm1690", "arith.cast", 20375, "cc23ee63fc9449b1", "31f3314050b6feac"),
    ("bm1690", "arith.cast", 20656, "97173e2071d2d168", "468b25f53561a097"),
    ("bm1690", "arith.mul", 305, "416a9bdfe96bbf28", "8d67e95ea227b439"),
    ("bm1690", "arith.mul_satu", 600, "ea73a8e4a9b40e93", "1757b19bcee14c51"),
    ("bm1690", "mm.normal", 55, "ffee6c97423d5810", "a320750b16114fc8"),
    ("bm1690", "mm.normal", 218, "1d06114821c9a4cc", "26e904cd485ffa4f"),
    ("bm1690", "mm.normal", 230, "b3f9c666d9b97c20", "61669ef17f9d885a"),
    ("bm1690", "mm2.nn", 96, "e8434ba96cc87d55", "2922183a56a2c20a"),
    ("bm1690", "mm2.nn", 562, "bc331ba15fdc58b1", "89f9abfc08010dc0"),
]

simulator = cache(paths.simulator)


def pytest_generate_tests(metafunc):
    metafunc.parametrize(
        "path", paths.PATHS if metafunc.config.getoption("every_path") else ["numpy", "host"]
    )


@pytest.mark.parametrize(("chip", "name", "digests"), RECORDED)
def test_matches_the_vendors_simulator(chip, name, digests, path, pytestconfig):
    # Most random commands need a kernel of their own, and compiling them all takes minutes.
    all_seeds = path == "numpy" or (path != "avx2" and pytestconfig.getoption("every_path"))
    for seed, recorded in enumerate(digests if all_seeds else digests[:1]):
        assert_as_recorded(chip, name, seed, *recorded, path)


@pytest.mark.parametrize("corner", CORNERS, ids=lambda corner: "-".join(map(str, corner[:3])))
def test_rare_corners_match_the_vendors_simulator(corner, path):
    assert_as_recorded(*corner, path)


def assert_as_recorded(chip, name, seed, fingerprint, expected, path):
    target = targets(chip)[name]
    case = target.case(seed)
    assert recording.fingerprint(case) == fingerprint, "the generator changed: fuzz it again with --record"
    try:
        result = trial.run(simulator(target.family, chip, path), case)
    except tpuhal.InputError as error:
        if "TPUHAL_TARGET" not in str(error):
            raise
        pytest.skip(str(error))
    assert trial.digest(result) == expected, trial.describe(case.commands[-1])
