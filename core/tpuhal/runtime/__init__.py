"""The runtime that every backend and model format shares."""

from typing import TYPE_CHECKING

from tpuhal import lazy
from tpuhal.argument_types import guard_exports
from tpuhal.runtime.buffers import upload
from tpuhal.runtime.loading import load
from tpuhal.runtime.model import Model
from tpuhal.runtime.plan import PlanEntry, PreloadPlan
from tpuhal.runtime.stage import Problem
from tpuhal.runtime.stage_buffers import StageBuffers

if TYPE_CHECKING:
    from tpuhal.runtime.recorder import Recorder, SubnetRecord
    from tpuhal.runtime.transfers import Copy, all_reduce, copy_parallel, read_parallel, write_parallel

__all__ = [
    "Copy",
    "Model",
    "PlanEntry",
    "PreloadPlan",
    "Problem",
    "Recorder",
    "StageBuffers",
    "SubnetRecord",
    "all_reduce",
    "copy_parallel",
    "load",
    "read_parallel",
    "upload",
    "write_parallel",
]

if not TYPE_CHECKING:
    # Running a model needs none of these.
    __getattr__ = lazy.exports(
        __name__,
        recorder=["Recorder", "SubnetRecord"],
        transfers=["Copy", "all_reduce", "copy_parallel", "read_parallel", "write_parallel"],
    )

guard_exports(globals())
