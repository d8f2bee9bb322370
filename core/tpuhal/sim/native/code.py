"""A small writer of LLVM IR. A value is its type and its name, as IR spells an operand."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

_SUFFIXES = {"half": "f16", "float": "f32", "double": "f64"}
_RARELY = ', !prof !{!"branch_weights", i32 1, i32 1000000}'


class Value(NamedTuple):
    element: str
    lanes: int
    name: str

    @property
    def type(self) -> str:
        return type_of(self.element, self.lanes)

    @property
    def suffix(self) -> str:
        """As an overloaded intrinsic's name spells the type."""
        return (f"v{self.lanes}" if self.lanes > 1 else "") + _SUFFIXES.get(self.element, self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Term = Value | int | float


def type_of(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes > 1 else element


def constant(element: str, number: float, lanes: int = 1) -> Value:
    text = "0x" + struct.pack(">d", number).hex() if element in _SUFFIXES else str(number)
    return Value(element, lanes, f"splat ({element} {text})" if lanes > 1 else text)


def _like(term: Term, other: Value) -> Value:
    return term if isinstance(term, Value) else constant(other.element, term, other.lanes)


def _index(term: Value | int) -> Value:
    return term if isinstance(term, Value) else constant("i64", term)


class Function:
    """Builds one function. Variables live on the stack, until LLVM moves them to registers."""

    def __init__(self, name: str, result: str, *parameters: str) -> None:
        self.name, self.result = name, result
        self.parameters = [Value(element, 1, f"%p{i}") for i, element in enumerate(parameters)]
        self._entry: list[str] = []
        self._lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self._count = 0

    def text(self) -> str:
        head = f"define {self.result} @{self.name}({', '.join(map(str, self.parameters))})"
        traits = 'noinline nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512"'
        return "\n".join([f"{head} {traits} {{", *self._entry, *self._lines, "}"])

    def do(self, line: str) -> None:
        self._lines.append(line)

    def emit(self, element: str, lanes: int, text: str) -> Value:
        name = f"%{self._fresh()}"
        self.do(f"{name} = {text}")
        return Value(element, lanes, name)

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def op(self, name: str, a: Value, b: Term) -> Value:
        return self.emit(a.element, a.lanes, f"{name} {a}, {_like(b, a).name}")

    def compare(self, predicate: str, a: Value, b: Term) -> Value:
        kind = "fcmp" if a.element in _SUFFIXES else "icmp"
        return self.emit("i1", a.lanes, f"{kind} {predicate} {a}, {_like(b, a).name}")

    def select(self, condition: Value, yes: Value, no: Term) -> Value:
        return self.emit(yes.element, yes.lanes, f"select {condition}, {yes}, {_like(no, yes)}")

    def cast(self, name: str, a: Value, element: str, lanes: int | None = None) -> Value:
        lanes = lanes or a.lanes
        return self.emit(element, lanes, f"{name} {a} to {type_of(element, lanes)}")

    def resize(self, a: Value, element: str, *, signed: bool = True) -> Value:
        have, want = int(a.element[1:]), int(element[1:])
        return (
            a
            if have == want
            else self.cast("trunc" if want < have else "sext" if signed else "zext", a, element)
        )

    def call(self, name: str, element: str, lanes: int, *args: Value) -> Value:
        result = type_of(element, lanes)
        if name.startswith("@llvm."):
            self.declarations[f"declare {result} {name}({', '.join(a.type for a in args)})"] = None
        text = f"call {result} {name}({', '.join(map(str, args))})"
        if element == "void":
            self.do(text)
            return Value("void", 1, "")
        return self.emit(element, lanes, text)

    def intrinsic(self, name: str, a: Value, *rest: Term) -> Value:
        return self.call(f"@llvm.{name}.{a.suffix}", a.element, a.lanes, a, *(_like(x, a) for x in rest))

    def any(self, condition: Value) -> Value:
        if condition.lanes == 1:
            return condition
        return self.call(f"@llvm.vector.reduce.or.{condition.suffix}", "i1", 1, condition)

    def shuffle(self, a: Value, b: Value, indices: Sequence[int]) -> Value:
        mask = f"<{len(indices)} x i32> <{', '.join(f'i32 {i}' for i in indices)}>"
        return self.emit(a.element, len(indices), f"shufflevector {a}, {b}, {mask}")

    def gathered(self, scalars: Sequence[Value]) -> Value:
        if len(scalars) == 1:
            return scalars[0]
        vector = Value(scalars[0].element, len(scalars), "poison")
        for lane, scalar in enumerate(scalars):
            vector = self.emit(vector.element, vector.lanes, f"insertelement {vector}, {scalar}, i32 {lane}")
        return vector

    def lane(self, a: Value, lane: int) -> Value:
        return a if a.lanes == 1 else self.emit(a.element, 1, f"extractelement {a}, i32 {lane}")

    def splat(self, a: Value, lanes: int) -> Value:
        if a.lanes == lanes:
            return a
        first = self.emit(a.element, lanes, f"insertelement {type_of(a.element, lanes)} poison, {a}, i32 0")
        return self.shuffle(first, first, [0] * lanes)

    def at(self, pointer: Value, index: Value | int, element: str = "i8") -> Value:
        return self.emit("ptr", 1, f"getelementptr {element}, {pointer}, {_index(index)}")

    def load(self, pointer: Value, element: str, lanes: int = 1) -> Value:
        return self.emit(element, lanes, f"load {type_of(element, lanes)}, {pointer}, align 1")

    def load_vectors(self, pointer: Value, element: str, lanes: int, count: int) -> list[Value]:
        """`count` elements, as several vectors."""
        return [self.load(self.at(pointer, at, element), element, lanes) for at in range(0, count, lanes)]

    def word(self, table: Value, index: Value | int, element: str = "i64") -> Value:
        """An entry of an array of 64-bit words."""
        return self.load(self.at(table, index, "i64"), element)

    def store(self, pointer: Value, value: Value) -> None:
        self.do(f"store {value}, {pointer}, align 1")

    def prefetch(self, pointer: Value) -> None:
        """Start to read a line into the second-level cache. Any address will do."""
        self.call("@llvm.prefetch.p0", "void", 1, pointer, *(constant("i32", hint) for hint in (0, 2, 1)))

    def load_first(self, pointer: Value, element: str, lanes: int, count: Value) -> Value:
        """A vector of which only `count` lanes are read. The rest are zero."""
        zeros = Value(element, lanes, "zeroinitializer")
        rest = constant("i32", 1), self._first(count, lanes), zeros
        return self.call(f"@llvm.masked.load.{zeros.suffix}.p0", element, lanes, pointer, *rest)

    def store_first(self, pointer: Value, value: Value, count: Value) -> None:
        rest = constant("i32", 1), self._first(count, value.lanes)
        self.call(f"@llvm.masked.store.{value.suffix}.p0", "void", 1, value, pointer, *rest)

    def _first(self, count: Value, lanes: int) -> Value:
        """The mask of the first `count` lanes, which must be fewer than 64."""
        bits = self.op("sub", self.op("shl", constant("i64", 1), count), 1)
        return self.cast("bitcast", self.resize(bits, f"i{lanes}"), "i1", lanes)

    def stack(self, element: str, lanes: int, count: int = 1) -> Value:
        name = f"%{self._fresh()}"
        self._entry.append(f"{name} = alloca [{count} x {type_of(element, lanes)}], align 64")
        return Value("ptr", 1, name)

    def table(self, words: Sequence[Value]) -> Value:
        """These 64-bit words on the stack, for `word` to pick from."""
        table = self.stack("i64", 1, len(words))
        for index, word in enumerate(words):
            self.store(self.at(table, index, "i64"), word)
        return table

    def variable(self, initial: Value) -> "Variable":
        return Variable(self, initial)

    def leave(self, value: Value) -> None:
        self.do(f"ret {value}")

    def leave_if(self, condition: Value, value: Value) -> None:
        then, after = self._fresh(), self._fresh()
        self.do(f"br {condition}, label %{then}, label %{after}\n{then}:\nret {value}\n{after}:")

    @contextmanager
    def when(self, condition: Value, *, rare: bool = False) -> Iterator[None]:
        """A `rare` block is kept from taking registers that the code around it needs."""
        then, after = self._fresh(), self._fresh()
        self.do(f"br {condition}, label %{then}, label %{after}{_RARELY * rare}\n{then}:")
        yield
        self.do(f"br label %{after}\n{after}:")

    @contextmanager
    def repeat(self) -> Iterator["Variable"]:
        """Run the block, and again while it leaves the variable true."""
        again, top, after = self.variable(constant("i1", 0)), self._fresh(), self._fresh()
        self.do(f"br label %{top}\n{top}:")
        yield again
        self.do(f"br {again.get()}, label %{top}, label %{after}\n{after}:")

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        counter, stop = self.variable(_index(start)), _index(stop)
        with self.when(self.compare("slt", _index(start), stop)), self.repeat() as again:
            index = counter.get()
            yield index
            following = self.op("add nsw", index, step)
            counter.set(following)
            again.set(self.compare("slt", following, stop))


class Variable:
    def __init__(self, function: Function, initial: Value) -> None:
        self._function, self._element, self._lanes = function, initial.element, initial.lanes
        self._place = function.stack(initial.element, initial.lanes)
        self.set(initial)

    def get(self) -> Value:
        return self._function.load(self._place, self._element, self._lanes)

    def set(self, value: Value) -> None:
        self._function.store(self._place, value)


def module(*functions: Function) -> str:
    declarations = {line: None for function in functions for line in function.declarations}
    return "\n".join([*declarations, *(function.text() for function in functions)])


@contextmanager
def arm_float_mode(f: Function, mode: int) -> Iterator[None]:
    """Set the float control register for the calls inside, then put the caller's back."""
    saved = f.call("@llvm.aarch64.get.fpcr", "i64", 1)
    f.call("@llvm.aarch64.set.fpcr", "void", 1, constant("i64", mode))
    yield
    f.call("@llvm.aarch64.set.fpcr", "void", 1, saved)


@contextmanager
def x86_float_mode(f: Function, mode: int) -> Iterator[None]:
    """Set the SSE control word for the calls inside, then put the caller's back."""
    saved, wanted = f.stack("i32", 1), f.stack("i32", 1)
    f.store(wanted, constant("i32", mode))
    f.call("@llvm.x86.sse.stmxcsr", "void", 1, saved)
    f.call("@llvm.x86.sse.ldmxcsr", "void", 1, wanted)
    yield
    f.call("@llvm.x86.sse.ldmxcsr", "void", 1, saved)
