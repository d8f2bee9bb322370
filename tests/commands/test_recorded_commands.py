"""Random commands of every instruction give what the vendor's simulator gave when they were recorded."""

from functools import cache

import pytest

from fuzz_commands import recording, trial
from fuzz_commands.family import targets

RECORDED = [
    pytest.param(path.parent.name, name, digests, id=f"{path.parent.name}-{name}")
    for path in sorted(recording.FOLDER.glob("*/*.json"))
    for name, digests in recording.load(path).items()
]


@cache
def simulator(family, chip):
    return family.simulator(chip)


@pytest.mark.parametrize(("chip", "name", "digests"), RECORDED)
def test_matches_the_vendors_simulator(chip, name, digests):
    target = targets(chip)[name]
    for seed, (fingerprint, expected) in enumerate(digests):
        case = target.case(seed)
        assert recording.fingerprint(case) == fingerprint, (
            "the generator changed: fuzz it again with --record"
        )
        result = trial.run(simulator(target.family, chip), case)
        assert trial.digest(result) == expected, trial.describe(case.commands[-1])
