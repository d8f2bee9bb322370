import graphs
import pytest

import tpuhal


@pytest.fixture(params=graphs.CHIPS)
def chip(request):
    """Each chip that has recorded models."""
    return request.param


@pytest.fixture
def simulator(chip):
    """An open device, which the test must leave empty."""
    with tpuhal.open_device(f"{chip}-sim") as device:
        yield device
        assert device.memory.used == 0
