"""Runs a list of tasks on several threads without returning to Python."""

import ctypes
import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tpuhal.numerics import Array
from tpuhal.sim.memories import address_of
from tpuhal.sim.native import compiler, helpers
from tpuhal.sim.native.code import Function, Value, Variable, constant, module, x86_float_mode
from tpuhal.sim.native.target import Target

_TASK_WORDS = 5
_LINE_WORDS = 8
_SPINS = 200
_YIELDS_FOR_THE_CALLER = 100
_OVER = -1
_FAILURE = 1 << 32
_DEFAULT_FLOAT_MODE = 0x1F80


class _Dispatcher(NamedTuple):
    """The kernel that runs tasks. It returns the first task that failed, or the last-plus-one.

    It takes the tasks, the state, the first and last-plus-one task, this thread, the number of threads, and a
    function that yields the processor. A task is a row of `Plan.tasks`.

    Thread 0 is the caller. It goes through the tasks, announces the first and each that has several chunks,
    and waits until all chunks have finished. Python cannot interrupt it in between, so no helper ever writes
    after an interrupt.

    A thread starts on its own part of the chunks, so that from task to task it meets the same channels, and
    then takes what is left of the others'. So a slow or absent thread holds nobody up.

    Each word of the state has a cache line to itself, because passing one between cores is slow. The first is
    the announced task plus one. Then each task has a count of finished chunks, plus `_FAILURE` for each that
    failed, and for each part a count of claimed chunks.
    """

    def source(self, name: str, target: Target) -> str:
        f = Function(name, "i64", "ptr", "ptr", "i64", "i64", "i64", "i64", "ptr")
        writer = _DispatchWriter(f, target)
        current = f.variable(writer.first)
        with x86_float_mode(f, _DEFAULT_FLOAT_MODE) if target.x86 else nullcontext():
            with f.when(f.compare("eq", writer.thread, 0)):
                writer.lead(current)
            with f.when(f.compare("ne", writer.thread, 0)):
                writer.help()
        f.leave(current.get())
        return module(f)


class _DispatchWriter:
    def __init__(self, f: Function, target: Target) -> None:
        self.f, self.target = f, target
        self.tasks, self.state, self.first, self.stop, self.thread, self.threads, self.rest = f.parameters

    def lead(self, current: Variable) -> None:
        f = self.f
        with f.repeat() as again:
            index = current.get()
            chunks, tally = self._chunks(index), self._counter(index, 0)
            with f.when(f.op("or", f.compare("ugt", chunks, 1), f.compare("eq", index, self.first))):
                self._announce(f.op("add", index, 1))
            self._work(index)
            finished = self._await(
                tally, lambda count: f.compare("eq", f.op("and", count, _FAILURE - 1), chunks)
            )
            succeeded = f.compare("eq", finished, chunks)
            current.set(f.op("add", index, f.resize(succeeded, "i64", signed=False)))
            again.set(f.op("and", succeeded, f.compare("slt", current.get(), self.stop)))
        self._announce(constant("i64", _OVER))

    def help(self) -> None:
        f = self.f
        seen = f.variable(constant("i64", 0))
        with f.repeat() as again:
            # An interrupt may have kept the caller from coming at all.
            patience = f.select(f.compare("eq", seen.get(), 0), constant("i64", _YIELDS_FOR_THE_CALLER), -1)
            news = self._await(self.state, lambda word: f.compare("ne", word, seen.get()), patience)
            seen.set(news)
            again.set(f.compare("sgt", news, 0))
            with f.when(again.get()):
                self._work(f.op("sub", news, 1))

    def _announce(self, word: Value) -> None:
        self.f.do(f"store atomic {word}, {self.state} release, align 8")

    def _read(self, word: Value) -> Value:
        return self.f.emit("i64", 1, f"load atomic i64, {word} acquire, align 8")

    def _add(self, word: Value, amount: Value) -> Value:
        return self.f.emit("i64", 1, f"atomicrmw add {word}, {amount} acq_rel")

    def _await(self, word: Value, is_ready: Callable[[Value], Value], yields: Value | int = -1) -> Value:
        """A word of the state, once it is ready or this thread has yielded so many times."""
        f = self.f
        spins = f.variable(constant("i64", 0))
        with f.repeat() as again:
            value, tries = self._read(word), f.op("add", spins.get(), 1)
            spins.set(tries)
            is_patient = f.compare("ule", f.op("udiv", tries, _SPINS), yields)
            again.set(f.op("and", f.op("xor", is_ready(value), -1), is_patient))
            with f.when(again.get()):
                if self.target.x86:
                    f.call("@llvm.x86.sse2.pause", "void", 1)
                with f.when(f.compare("eq", f.op("urem", tries, _SPINS), 0)):
                    f.call(self.rest.name, "i32", 1)
        return value

    def _field(self, index: Value, word: int, element: str = "i64") -> Value:
        return self.f.word(self.tasks, self.f.op("add", self.f.op("mul", index, _TASK_WORDS), word), element)

    def _counter(self, index: Value, number: Value | int) -> Value:
        f = self.f
        line = f.op("mul", f.op("sub", index, self.first), f.op("add", self.threads, 1))
        return f.at(self.state, f.op("mul", f.op("add", f.op("add", line, number), 1), _LINE_WORDS), "i64")

    def _chunks(self, index: Value) -> Value:
        return _divided_up(self.f, self._field(index, 0), self._field(index, 1))

    def _work(self, index: Value) -> None:
        """Run the chunks that are still free."""
        f, chunks = self.f, self._chunks(index)
        outcome = f.variable(constant("i64", 0))
        with f.loop(0, self.threads) as turn:
            part = f.op("urem", f.op("add", self.thread, turn), self.threads)
            low, high = (
                _divided_up(f, f.op("mul", f.op("add", part, i), chunks), self.threads) for i in (0, 1)
            )
            claimed = self._counter(index, f.op("add", part, 1))
            with f.when(f.compare("ult", low, high)), f.repeat() as again:
                piece = f.op("add", low, self._add(claimed, constant("i64", 1)))
                with f.when(f.compare("ult", piece, high)):
                    outcome.set(f.op("add", outcome.get(), self._run_chunk(index, piece)))
                again.set(f.compare("ult", f.op("add", piece, 1), high))
        with f.when(f.compare("ne", outcome.get(), 0)):
            self._add(self._counter(index, 0), outcome.get())

    def _run_chunk(self, index: Value, piece: Value) -> Value:
        """What a chunk adds to the count of finished ones."""
        f = self.f
        items, chunk, count, first = (self._field(index, word) for word in (0, 1, 2, 4))
        calls, outcome = self._field(index, 3, "ptr"), f.variable(constant("i64", 1))
        begin = f.op("add", first, f.op("mul", piece, chunk))
        end = f.intrinsic("umin", f.op("add", begin, chunk), f.op("add", first, items))
        with f.loop(0, count) as number:
            kernel, arguments = (f.word(calls, f.op("add", f.op("mul", number, 2), i), "ptr") for i in (0, 1))
            failed = f.compare("ne", f.call(kernel.name, "i32", 1, arguments, begin, end, self.thread), 0)
            outcome.set(f.select(failed, constant("i64", _FAILURE + 1), outcome.get()))
        return outcome.get()


def _divided_up(f: Function, a: Value, b: Value) -> Value:
    return f.op("udiv", f.op("add", a, f.op("sub", b, 1)), b)


@cache
def _dispatcher(target: Target) -> Any:
    word = ctypes.c_int64
    (address,) = compiler.addresses([_Dispatcher()], target)
    return ctypes.CFUNCTYPE(word, *[word] * 7)(address)  # A ctypes call releases the GIL.


@cache
def _yield_address() -> int:
    library, name = ("kernel32", "SwitchToThread") if os.name == "nt" else (None, "sched_yield")
    return ctypes.cast(ctypes.CDLL(library)[name], ctypes.c_void_p).value or 0


def dispatch(tasks: Array, first: int, stop: int, threads: int, target: Target) -> int:
    """Run these rows of a table of tasks in order. Return the first that failed, or else `stop`."""
    native = _dispatcher(target)
    # A helper that starts late finds this state finished, and leaves.
    state = np.zeros((1 + (stop - first) * (1 + threads), _LINE_WORDS), np.int64)

    def join(thread: int) -> int:
        places = address_of(tasks), address_of(state)
        return int(native(*places, first, stop, thread, threads, _yield_address()))

    for thread in range(1, threads):
        helpers.offer(partial(join, thread))
    return join(0)
