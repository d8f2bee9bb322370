"""sail's enumerations, with its numbers."""

import enum
from typing import Any

import numpy as np

from tpuhal import InputError, UnsupportedError
from tpuhal.numerics import DType


class _Choice(enum.IntEnum):
    @classmethod
    def _missing_(cls, value: object) -> "_Choice":
        raise InputError(f"{value!r} is no {cls.__name__}; choose from {', '.join(cls.__members__)}")


class IOMode(_Choice):
    """Which of a graph's tensors `process` moves between system and device memory."""

    SYSI = 0
    SYSO = 1
    SYSIO = 2
    DEVIO = 3


class Dtype(_Choice):
    BM_FLOAT32 = 0
    BM_FLOAT16 = 1
    BM_INT8 = 2
    BM_UINT8 = 3
    BM_INT16 = 4
    BM_UINT16 = 5
    BM_INT32 = 6
    BM_UINT32 = 7
    BM_BFLOAT16 = 8


class ImgDtype(_Choice):
    DATA_TYPE_EXT_FLOAT32 = 0
    DATA_TYPE_EXT_1N_BYTE = 1
    DATA_TYPE_EXT_1N_BYTE_SIGNED = 3


class LogLevel(_Choice):
    TRACE = 0
    DEBUG = 1
    INFO = 2
    WARN = 3
    ERROR = 4
    CRITICAL = 5
    OFF = 6


_ELEMENTS = tuple(map(DType, ("f32", "f16", "i8", "u8", "i16", "u16", "i32", "u32", "bf16")))


def numpy_type(dtype: Dtype) -> np.dtype[Any]:
    return _ELEMENTS[dtype].numpy


def sail_type(element: DType) -> Dtype:
    if element not in _ELEMENTS:
        raise UnsupportedError(f"sail has no type for {element}; use tpuhal.load for this model")
    return Dtype(_ELEMENTS.index(element))
