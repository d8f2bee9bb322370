"""Every model in tests/data gives the outputs that the vendor's simulator gave."""

import pytest

import recorded
import tpuhal


@pytest.mark.parametrize("name", recorded.names())
def test_outputs_match_the_recording_on_a_first_and_a_later_run(name):
    case = recorded.case(name)
    with tpuhal.load(case.model) as model:
        for run in case.runs * 2:
            run.check(model.run(run.inputs, net=run.net))
