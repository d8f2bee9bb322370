"""Devices as sail numbers them. A number stands for whatever chip its latest model was compiled for."""

import os
from collections.abc import Sequence

import tpuhal
from tpuhal import InputError, UnsupportedError, files, limits, registry
from tpuhal_compat.sail.enums import Dtype, ImgDtype, LogLevel

_BACKEND_VARIABLE = "TPUHAL_BACKEND"
_FIRST_CHIP = "bm1684x"
_IMAGE_TYPES = {
    Dtype.BM_FLOAT32: ImgDtype.DATA_TYPE_EXT_FLOAT32,
    Dtype.BM_UINT8: ImgDtype.DATA_TYPE_EXT_1N_BYTE,
    Dtype.BM_INT8: ImgDtype.DATA_TYPE_EXT_1N_BYTE_SIGNED,
}

_chips: dict[int, str] = {}


class Handle:
    def __init__(self, dev_id: int) -> None:
        if dev_id not in range(limits.DEVICES):
            raise InputError(f"there are devices 0 to {limits.DEVICES - 1}, not {dev_id!r}")
        self._id = dev_id

    def get_device_id(self) -> int:
        return self._id

    def get_target(self) -> str:
        backend = os.environ.get(_BACKEND_VARIABLE)
        return (registry.find_backend(backend).chip if backend else _chips.get(self._id, _FIRST_CHIP)).upper()


class Bmcv:
    """Only the one query that scripts make even when OpenCV handles their images."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def get_bm_image_data_format(self, dtype: Dtype) -> ImgDtype:
        if dtype not in _IMAGE_TYPES:
            raise UnsupportedError(f"images hold {', '.join(t.name for t in _IMAGE_TYPES)}, not {dtype!r}")
        return _IMAGE_TYPES[dtype]


def load_model(source: files.PathLike | bytes, handles: Sequence[Handle]) -> tpuhal.Model:
    model = tpuhal.load(source, device=os.environ.get(_BACKEND_VARIABLE) or None)
    _chips.update({handle.get_device_id(): model.file.chip for handle in handles})
    return model


def get_available_tpu_num() -> int:
    return limits.DEVICES


def set_print_flag(print_flag: bool) -> None:
    """Accepted for the scripts that call it. tpuhal prints no timings."""


def set_loglevel(level: LogLevel) -> int:
    """Accepted for the scripts that call it. tpuhal logs nothing."""
    return 0
