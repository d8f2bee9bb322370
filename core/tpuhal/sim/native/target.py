"""The kind of host code to generate."""

from functools import cache
from importlib import import_module

import attrs
import llvmlite.binding as llvm
import numpy as np

from tpuhal.errors import InputError
from tpuhal.numerics import DType

SPELT_OUT = "spelt out"
"""In place of an instruction's name, to try its kernels on a processor that lacks it."""

# LLVM's own processor, which is not the machine's when Windows on Arm emulates an x86 Python.
_MACHINE = llvm.get_process_triple().partition("-")[0]
_AVX2_FEATURES = ("avx2", "bmi2", "f16c", "fma")


@attrs.frozen(cache_hash=True)
class Target:
    """A kind of processor. `lanes` 32-bit elements make one of its vectors, and it has `registers` of those.

    `flush_mode` says that the processor can flush subnormals itself; otherwise kernels spell it out.
    `pair_product` names its instruction for sums of two 16-bit products, which LLVM may fuse to VNNI.
    `quad_product` names the one for sums of four 8-bit products, of i8 weights and a `quad_image`.
    `widening_sums` says that it can add each 16-bit product to a 32-bit sum, as Arm's smlal does.
    `larger_magnitude` names its instruction for the greater of two floats' absolute values.
    `masks` says that it loads and stores part of a vector as quickly as a whole one.
    """

    cpu: str
    features: str = ""
    lanes: int = 4
    registers: int = 16
    converts_f16: bool = False
    flush_mode: bool = False
    pair_product: str = ""
    quad_product: str = ""
    quad_image: DType = DType.U8
    widening_sums: bool = False
    larger_magnitude: str = ""
    masks: bool = False
    x86: bool = _MACHINE in ("x86_64", "amd64")


@cache
def named(name: str) -> Target:
    generic = Target("generic")
    if not generic.x86:
        if name == "avx2":
            raise InputError("TPUHAL_TARGET=avx2 needs an x86 processor")
        return _arm(generic) if name == "host" and _MACHINE in ("aarch64", "arm64") else generic
    features = llvm.get_host_cpu_features()
    has_avx2 = all(features.get(feature) for feature in _AVX2_FEATURES)
    if name == "avx2" and not has_avx2:
        raise InputError("TPUHAL_TARGET=avx2 needs a processor with AVX2")
    if name == "generic" or not has_avx2:
        return Target("x86-64")
    avx2 = Target("x86-64-v3", lanes=8, converts_f16=True, flush_mode=True, pair_product="avx2.pmadd.wd")
    if name == "avx2":
        return avx2
    host = attrs.evolve(avx2, cpu=llvm.get_host_cpu_name(), features=features.flatten())
    if features.get("avx512bw") and features.get("avx512vl") and features.get("avx512dq"):
        quads = "x86.avx512.vpdpbusd.512" if features.get("avx512vnni") else ""
        wider = attrs.evolve(
            host,
            lanes=16,
            registers=32,
            pair_product="avx512.pmaddw.d.512",
            quad_product=quads,
            larger_magnitude="avx512.mask.range.ps.512",
            masks=True,
        )
        return _checked(wider, avx2)
    if features.get("avxvnni"):
        return _checked(attrs.evolve(host, quad_product="x86.avx512.vpdpbusd.256"), avx2)
    return host


def _arm(generic: Target) -> Target:
    arm = attrs.evolve(generic, registers=32, converts_f16=True, flush_mode=True, widening_sums=True)
    # LLVM does not tell of this instruction on every system, and numpy does.
    core = "core" if np.__version__.startswith("1.") else "_core"
    if import_module(f"numpy.{core}._multiarray_umath").__cpu_features__.get("ASIMDDP"):
        sdot = "aarch64.neon.sdot.v4i32.v16i8"
        arm = attrs.evolve(arm, features="+dotprod", quad_product=sdot, quad_image=DType.I8)
    return _checked(arm, generic)


def _checked(target: Target, fallback: Target) -> Target:
    from tpuhal.sim.native.self_check import trusted

    return trusted(target, fallback)
