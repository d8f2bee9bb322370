"""A transformer's layers: each has a net that reads many tokens, a net that reads one, and their cache."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence

import numpy as np

import tpuhal
from tpuhal.formats import AddressMode, Stage
from tpuhal.hal import DeviceTensor
from tpuhal.numerics import Array
from tpuhal_chat.transfers import read, run, write

HIDDEN = -10000.0
"""What a mask adds to the attention scores that must not count."""


def padded(values: Array, shape: Sequence[int], filler: float = 0) -> Array:
    """`values` in the first corner of an array of this shape."""
    whole = np.full(shape, filler, values.dtype)
    whole[tuple(map(slice, values.shape))] = values
    return whole


class TokenMasks:
    """The attention masks for reading one token. All layers share them, so each is written once a token.

    They have buffers of their own, because a stage's may hold the state that the layer before has left.
    """

    def __init__(self) -> None:
        self._masks: dict[Hashable, tuple[int, DeviceTensor]] = {}

    def after(self, past: int, like: DeviceTensor) -> DeviceTensor:
        """The mask that shows the first `past` slots and the last, which is the new token's."""
        key = like.dtype, like.shape
        shown, mask = self._masks.get(key) or (-1, DeviceTensor.allocate(like.buffer.memory, *key))
        if shown != past:
            values = np.zeros(like.shape, np.float32)
            values[..., past:-1] = HIDDEN
            self._masks[key] = past, write(mask, values)
        return mask


class Layer(ABC):
    """One layer. Its cache stays on the device, where the net that reads one token wants it.

    States are [1, tokens, width], and positions [axes, tokens]. `past` tokens are in the cache already.
    """

    def __init__(self, model: tpuhal.Model, number: int, cached_inputs: slice) -> None:
        self.model = model
        self.many, self.one = f"block_{number}", f"block_cache_{number}"
        net = next(net for net in model.nets if net.name == self.one)
        self.largest = max(range(len(net.stages)), key=lambda n: net.stages[n].inputs[-1].nbytes)
        self.own = [model.buffers(self.one, stage=stage) for stage in range(len(net.stages))]
        self.cache = self.own[self.largest].inputs[cached_inputs]
        if net.address_mode is not AddressMode.IO_ALONE:  # Its own buffers would not outlast the next layer.
            self.cache = tuple(DeviceTensor.allocate(t.buffer.memory, t.dtype, t.shape) for t in self.cache)

    def forget(self) -> None:
        for tensor in self.cache:
            tensor.buffer.write(bytes(tensor.nbytes))

    @abstractmethod
    def room(self, past: int) -> int:
        """How many tokens `read_many` takes at once after `past` others; 0 if it cannot go on from there."""

    @abstractmethod
    def read_many(self, states: Array, positions: Array, past: int) -> Array: ...

    @abstractmethod
    def read_one(self, state: Array | DeviceTensor, position: Array, past: int) -> DeviceTensor:
        """The result is valid until the next launch but one."""


class Attention(Layer):
    """A layer whose cache holds a row of keys and a row of values for each token."""

    INPUTS = ("states", "positions", "mask", "keys", "values")

    def __init__(self, model: tpuhal.Model, number: int, masks: TokenMasks) -> None:
        super().__init__(model, number, slice(3, 5))
        resuming = f"block_kv_{number}"
        self._resuming = resuming if any(net.name == resuming for net in model.nets) else self.many
        self.context = self.cache[0].shape[1]
        self.position_axes = self.own[0].inputs[1].shape[0]
        self._masks = masks
        # Stages for shorter contexts are quicker. They serve if they find the cache where it already is.
        self._stages = sorted(
            (own.inputs[3].shape[1], number)
            for number, own in enumerate(self.own)
            if number == self.largest
            or [t.buffer.address for t in own.inputs[3:]] == [t.buffer.address for t in self.cache]
        )

    def room(self, past: int) -> int:
        stage = self._prefill(past)[1]
        history = stage.inputs[-1].shape[1] if _takes_history(stage) else 0
        return stage.inputs[0].shape[1] if past <= history else 0

    def read_many(self, states: Array, positions: Array, past: int) -> Array:
        net, stage = self._prefill(past)
        count = states.shape[1]
        if not stage.dynamic:
            stages = (each for each in self.model.stages(net) if each.inputs[0].shape[1] >= count)
            stage = min(stages, key=lambda each: each.inputs[0].shape[1])
        length = count if stage.dynamic else stage.inputs[0].shape[1]
        inputs = [
            padded(states, (1, length, states.shape[2])),
            padded(positions, (len(positions), length)),
        ]
        # Nets without a mask apply a causal one themselves, and take exactly the rows that count.
        masked = len(stage.inputs) % 2
        history = 0 if not _takes_history(stage) else stage.inputs[-1].shape[1] if masked else past
        if masked:
            mask = np.full((length, history + length), HIDDEN, np.float32)
            mask[:count, :past] = 0
            mask[:count, history:][np.tril_indices(count)] = 0
            inputs.append(mask[None, None])
        inputs += [read(_first_rows(tensor, history)) for tensor in self.cache if history]
        number = next(number for number, each in enumerate(self.model.stages(net)) if each is stage)
        results, *rows = run(self.model, net, inputs, stage=number)
        for tensor, new in zip(self.cache, rows, strict=True):
            write(tensor[0][past : past + count], new[0, :count])
        return results[:, :count]

    def read_one(self, state: Array | DeviceTensor, position: Array, past: int) -> DeviceTensor:
        length, number = next(stage for stage in self._stages if past < stage[0])
        own = self.own[number]
        mask = self._masks.after(past, own.inputs[2])
        state = state if isinstance(state, DeviceTensor) else write(own.inputs[0], state)
        history = (_first_rows(tensor, length) for tensor in self.cache)
        inputs = [state, position, mask, *history]
        self.model.launch(
            inputs, net=self.one, outputs=[own.outputs[0], *(_row(t, past) for t in self.cache)]
        )
        return own.outputs[0]

    def _prefill(self, past: int) -> tuple[str, Stage]:
        net = self._resuming if past else self.many
        return net, max(self.model.stages(net), key=lambda stage: stage.inputs[0].shape[1])


class LinearAttention(Layer):
    """A layer whose cache is a convolution's last inputs, and a state that its nets update in place."""

    INPUTS = ("states", "convolution state", "recurrent state")

    def __init__(self, model: tpuhal.Model, number: int) -> None:
        super().__init__(model, number, slice(1, 3))
        (self._prefill, *_) = model.stages(self.many)

    def room(self, past: int) -> int:
        resumes = len(self._prefill.inputs) == len(self.INPUTS)
        # A static net would take its padding into the state.
        return self._prefill.inputs[0].shape[1] if self._prefill.dynamic and (resumes or not past) else 0

    def read_many(self, states: Array, positions: Array, past: int) -> Array:
        window, recurrent = self.cache
        inputs = [states, recurrent, window][: len(self._prefill.inputs)]
        outputs = [self.model.buffers(self.many).outputs[0], window]
        results, _ = self.model.launch(inputs, net=self.many, outputs=outputs).values()
        return read(results)

    def read_one(self, state: Array | DeviceTensor, position: Array, past: int) -> DeviceTensor:
        (own,) = self.own
        self.model.launch([state, *self.cache], net=self.one, outputs=[own.outputs[0], self.cache[0]])
        if self.cache[1] != own.inputs[2]:
            self.cache[1].write(own.inputs[2].numpy())
        return own.outputs[0]


def make_layer(model: tpuhal.Model, number: int, masks: TokenMasks) -> Layer:
    """The layer that the inputs and outputs of its nets call for."""
    one, many = (model.stages(f"{name}_{number}")[0] for name in ("block_cache", "block"))
    if one.inputs[0].shape[:2] == (1, 1):
        if (
            (len(one.inputs), len(one.outputs)) == (5, 3)
            and _is_cache_of(one)
            and len(many.inputs) in range(2, 6)
        ):
            return Attention(model, number, masks)
        if (len(one.inputs), len(one.outputs)) == (3, 2) and one.inputs[2].name.startswith("recurrent"):
            return LinearAttention(model, number)
    found = ", ".join(f"{tensor.name!r} {list(tensor.shape)}" for tensor in one.inputs)
    known = " or ".join(", ".join(kind.INPUTS) for kind in (Attention, LinearAttention))
    raise tpuhal.UnsupportedError(
        f"net 'block_cache_{number}' takes {found}; chat knows, for a batch of 1, {known}"
    )


def _is_cache_of(stage: Stage) -> bool:
    """Whether the last two inputs are [1, context, ...], and the last two outputs a row of each."""
    context = stage.inputs[2].shape[-1] - 1
    return all(
        cache.shape == (1, context, *row.shape[2:]) and row.shape[:2] == (1, 1)
        for cache, row in zip(stage.inputs[3:], stage.outputs[1:], strict=True)
    )


def _takes_history(stage: Stage) -> bool:
    return len(stage.inputs) > 3


def _first_rows(cache: DeviceTensor, count: int) -> DeviceTensor:
    return cache if count == cache.shape[1] else cache.reshape((1, count, *cache.shape[2:]))


def _row(cache: DeviceTensor, number: int) -> DeviceTensor:
    size = cache.nbytes // cache.shape[1]
    return DeviceTensor(
        cache.buffer[number * size : (number + 1) * size], cache.dtype, (1, 1, *cache.shape[2:])
    )
