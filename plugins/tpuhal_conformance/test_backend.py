"""What a backend says about itself."""

from tpuhal.hal import Backend, Device
from tpuhal_conformance.support import FEATURES


def test_each_exclusion_names_a_feature_and_a_reason(backend: Backend) -> None:
    assert set(backend.lacks) <= set(FEATURES)
    assert all(reason.strip() for reason in backend.lacks.values())


def test_the_device_is_the_chip_that_its_backend_names(backend: Backend, device: Device) -> None:
    chip = device.chip
    assert chip.name == backend.chip
    assert backend.runs(chip.name), "a chip's name is in lower case"
    assert min(chip.cores, chip.lanes, chip.lane_bytes, chip.vector_bytes, len(chip.engines)) > 0
    assert chip.lane_bytes % chip.vector_bytes == 0
