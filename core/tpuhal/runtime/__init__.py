"""The runtime that every backend and model format shares."""

from tpuhal.runtime.arguments import suggestion
from tpuhal.runtime.arrays import dequantized
from tpuhal.runtime.loading import load
from tpuhal.runtime.model import Inputs, Model, NetKey
from tpuhal.runtime.plan import PlanEntry, PreloadPlan
from tpuhal.runtime.recorder import Recorder, SubnetRecord
from tpuhal.runtime.stage import Problem
from tpuhal.runtime.transfers import Copy, all_reduce, copy_parallel, read_parallel, write_parallel

__all__ = [
    "Copy",
    "Inputs",
    "Model",
    "NetKey",
    "PlanEntry",
    "PreloadPlan",
    "Problem",
    "Recorder",
    "SubnetRecord",
    "all_reduce",
    "copy_parallel",
    "dequantized",
    "load",
    "read_parallel",
    "suggestion",
    "write_parallel",
]
