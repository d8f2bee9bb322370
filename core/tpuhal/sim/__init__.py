"""What every simulated chip needs: memories, micro-ops, their compiled form, and replay. Private."""

from tpuhal.sim.convolve import Convolve, matmul
from tpuhal.sim.engine import SimulatedEngine
from tpuhal.sim.memories import LocalMemory, StaticMemory, global_view, host_view, scratch
from tpuhal.sim.ops import Host, Map, Op, copy
from tpuhal.sim.replay import run
from tpuhal.sim.schedule import Order
from tpuhal.sim.view import View
from tpuhal.sim.window import Window, windows

__all__ = [
    "Convolve",
    "Host",
    "LocalMemory",
    "Map",
    "Op",
    "Order",
    "SimulatedEngine",
    "StaticMemory",
    "View",
    "Window",
    "copy",
    "global_view",
    "host_view",
    "matmul",
    "run",
    "scratch",
    "windows",
]
