"""sail's handles, and its settings and queries that belong to no object."""

import warnings
from collections.abc import Sequence

import tpuhal
from tpuhal import InputError, UnsupportedError, files, limits
from tpuhal_adapters import devices
from tpuhal_compat.sail.enums import LogLevel
from tpuhal_exec import Partial

_FIRST_CHIP = "bm1684x"
_MEGABYTE = 1 << 20

flags = {"print_times": False}


class Handle(Partial):
    """A device's number."""

    def __init__(self, dev_id: int | None = None, *, tpu_id: int | None = None) -> None:
        number = tpu_id if dev_id is None else dev_id
        if number not in range(limits.DEVICES):
            raise InputError(f"there are devices 0 to {limits.DEVICES - 1}, not {number!r}")
        self._id = int(number or 0)

    def get_device_id(self) -> int:
        return self._id

    def get_sn(self) -> str:
        """A serial number of the usual 17 characters, which differs for each device."""
        return f"TPUHAL{self._id:011}"

    def get_target(self) -> str:
        return devices.backend_of(self._id, _FIRST_CHIP).chip.upper()


def load_model(
    source: files.PathLike | bytes, handles: Sequence[Handle], *, share_neurons: bool = False
) -> tpuhal.Model:
    return devices.load_on(
        tpuhal.read(source), [handle.get_device_id() for handle in handles], share_neurons=share_neurons
    )


def get_available_tpu_num() -> int:
    return limits.DEVICES


def get_dev_stat(dev_id: int) -> list[int]:
    """The simulated memory's size and use in megabytes, and 0: the TPU is idle whenever a script can ask."""
    number = Handle(dev_id).get_device_id()
    memory = devices.device_of(number, _FIRST_CHIP).memory
    return [memory.capacity // _MEGABYTE, memory.used // _MEGABYTE, 0]


def set_print_flag(print_flag: bool) -> None:
    """Whether each inference prints the time that its simulation took."""
    flags["print_times"] = bool(print_flag)


def set_loglevel(level: LogLevel) -> int:
    """Check the level. Mistakes raise errors here, so there is nothing to log at any."""
    LogLevel(level)
    return 0


def set_dump_io_flag(dump_io_flag: bool) -> None:
    if dump_io_flag:
        raise UnsupportedError(
            "tpuhal's stand-in for sail cannot dump tensors; use `tpuhal run` on the inputs"
        )


def set_decoder_env(env_name: str, env_value: str) -> int:
    warnings.warn(
        f"the decoder setting {env_name!r} has no effect on OpenCV, which decodes here", stacklevel=2
    )
    return 0
