"""The token loop over the nets of a compiled language model."""

import itertools
import math
from collections.abc import Iterator, Sequence
from numbers import Integral

import attrs
import numpy as np

import tpuhal
from tpuhal import InputError, UnsupportedError, files
from tpuhal.formats import DynamicSubnet
from tpuhal.hal import DeviceTensor, Observer, SubnetRun
from tpuhal.numerics import Array
from tpuhal_chat.layers import Attention, TokenMasks, make_layer, padded
from tpuhal_chat.sampling import Sampling, draw
from tpuhal_chat.transfers import read, run, widened


@attrs.frozen(kw_only=True)
class Picture:
    """What a vision tower made of a picture: a state for each of `rows` x `columns` tokens, from `start` on.

    Each of `deepstack` is added to those tokens' states after one of the first layers.
    """

    start: int
    rows: int
    columns: int
    states: Array
    deepstack: Sequence[Array] = ()

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.rows * self.columns)


class LanguageModel:
    """Generates tokens with a loaded bmodel from llm_convert, one text at a time.

    `context` is the most tokens that a text can have. `embeddings` is the embedding.bin of a model that was
    compiled with --embedding_disk.
    """

    def __init__(self, model: tpuhal.Model, *, embeddings: files.PathLike | None = None) -> None:
        self.model = model
        self._nets = {net.name for net in model.nets}
        if missing := [name for name in ("block_0", "block_cache_0", "lm_head") if name not in self._nets]:
            raise UnsupportedError(
                f"this is not a language model from llm_convert: it has no net {missing[0]!r}"
            )
        if model.file.devices > 1:
            raise UnsupportedError("chat runs a model on one device; compile it with --num_device 1")
        count = next(number for number in itertools.count() if f"block_{number}" not in self._nets)
        masks = TokenMasks()
        self._layers = [make_layer(model, number, masks) for number in range(count)]
        attention = [layer for layer in self._layers if isinstance(layer, Attention)]
        if not attention:
            raise UnsupportedError(
                "the model has no attention layer, so the length of its context is unknown"
            )
        self.context = self.longest_prompt = min(layer.context for layer in attention)
        self._position_axes = attention[0].position_axes
        self._state = model.stages("block_cache_0")[0].inputs[0]
        self._table = None if "embedding" in self._nets else self._read_table(embeddings)
        self._text = object()

    def generate(
        self, prompt: Sequence[int], *, sampling: Sampling | None = None, pictures: Sequence[Picture] = ()
    ) -> Iterator[int]:
        """The tokens that follow `prompt`, until the context is full: the likeliest, or sampled ones."""
        tokens = list(prompt)
        if not 0 < len(tokens) <= self.longest_prompt:
            raise InputError(f"the prompt has {len(tokens)} tokens; use 1 to {self.longest_prompt}")
        if not all(isinstance(token, Integral) and 0 <= int(token) < self.vocabulary for token in tokens):
            raise InputError(f"the prompt has a token outside the model's 0 to {self.vocabulary - 1:,}")
        return self._generate(tokens, sampling, pictures)

    @property
    def vocabulary(self) -> int:
        """An upper bound on the number of tokens that the model knows."""
        if self._table is not None:
            return len(self._table)
        weights = self.model.stages("embedding")[0].weights
        return len(weights.data) // self._state.nbytes if weights else 0

    def _generate(
        self, tokens: list[int], sampling: Sampling | None, pictures: Sequence[Picture]
    ) -> Iterator[int]:
        text = self._text = object()
        generator = np.random.default_rng(sampling.seed if sampling else 0)
        positions = self._positions(len(tokens), pictures)
        position = np.full((self._position_axes, 1), positions.max(), np.int32)
        state: Array | DeviceTensor = self._read_prompt(tokens, positions, pictures)
        while True:
            state = _checked(state)
            tokens.append(
                draw(self._logits(state), tokens, sampling, generator) if sampling else self._best(state)
            )
            yield tokens[-1]
            if len(tokens) > self.context:
                return
            if text is not self._text:
                raise InputError("the model has begun another text since, so this one cannot go on")
            state, position = self._embed(tokens[-1:]), position + 1
            for layer in self._layers:
                state = layer.read_one(state, position, len(tokens) - 1)

    def _read_prompt(self, tokens: Sequence[int], positions: Array, pictures: Sequence[Picture]) -> Array:
        """Fill the caches, and return the last token's state."""
        states = self._embed(tokens)
        for picture in pictures:
            states[0, picture.span] = picture.states
        for depth, layer in enumerate(self._layers):
            layer.forget()
            past = 0
            while past < len(tokens):
                # What the net for many tokens has no room for is read a token at a time.
                room = layer.room(past)
                part = slice(past, past + (room or 1))
                if room:
                    states[:, part] = layer.read_many(states[:, part], positions[:, part], past)
                else:
                    states[:, part] = read(layer.read_one(states[:, part], positions[:, part], past))
                past = part.stop
            for picture in pictures:
                if depth < len(picture.deepstack):
                    states[0, picture.span] += picture.deepstack[depth]
        return states[:, -1:]

    def _positions(self, count: int, pictures: Sequence[Picture]) -> Array:
        """A position per axis and token. In a picture, the three axes are its frame, row and column."""
        positions = np.tile(np.arange(count, dtype=np.int32), (self._position_axes, 1))
        for picture in pictures if self._position_axes == 3 else ():
            first = positions[0, picture.start]
            positions[:, picture.span] = first + np.indices((1, picture.rows, picture.columns)).reshape(3, -1)
            positions[:, picture.span.stop :] -= picture.rows * picture.columns - max(
                picture.rows, picture.columns
            )
        return positions

    def _embed(self, tokens: Sequence[int]) -> Array:
        ids = np.array([tokens], np.int32)
        if self._table is not None:
            return widened(self._table[ids], self._state.dtype)
        net = "embedding_cache" if len(tokens) == 1 and "embedding_cache" in self._nets else "embedding"
        length = math.prod(self.model.stages(net)[0].inputs[0].shape)
        parts = (
            padded(ids[:, start : start + length], (1, length)) for start in range(0, len(tokens), length)
        )
        states = [self._run(net, part).reshape(1, length, -1) for part in parts]
        return np.concatenate(states, axis=1)[:, : len(tokens)]

    def _read_table(self, path: files.PathLike | None) -> Array:
        if path is None:
            raise InputError("the model was compiled with --embedding_disk, so it needs its embedding.bin")
        with files.reporting("read", path):
            data = np.fromfile(path, np.uint8)
        if not data.size or data.size % self._state.nbytes:
            raise tpuhal.FormatError(f"{path} does not hold whole rows of {self._state.nbytes:,} bytes")
        return data.reshape(-1, self._state.nbytes)

    def _run(self, net: str, value: Array, observers: Sequence[Observer] = ()) -> Array:
        shape = self.model.stages(net)[0].inputs[0].shape
        return run(self.model, net, [value.reshape(shape)], observers=observers)[0]

    def _best(self, state: Array) -> int:
        result = self._run("lm_head", state)
        if result.size == 1:
            return int(result.item())
        # With --do_sample, lm_head stops at the logits.
        return int(
            self._run("greedy_head", result).item() if "greedy_head" in self._nets else result.argmax()
        )

    def _logits(self, state: Array) -> Array:
        (stage, *_) = self.model.stages("lm_head")
        if math.prod(stage.outputs[0].shape) > 1:
            return self._run("lm_head", state)
        last = stage.subnets[-1]
        if len(stage.subnets) < 2 or not isinstance(last, DynamicSubnet) or len(last.inputs) != 1:
            raise UnsupportedError(
                "this model gives only its best token; compile it with --do_sample to sample"
            )
        tap = _LastSubnetsInput()
        self._run("lm_head", state, [tap])
        return tap.values


def _checked(state: Array | DeviceTensor) -> Array:
    """A head would pick some token from any values, so the text would be nonsense with no word of why."""
    values = read(state) if isinstance(state, DeviceTensor) else state
    if not np.isfinite(values).all():
        raise tpuhal.FormatError(
            "the model's layers give NaN or infinity; try a build of another type, or for another chip"
        )
    return values


class _LastSubnetsInput(Observer):
    """Keeps the logits of a head that goes on to pick the best token itself, in a last subnet."""

    values: Array

    def before_subnet(self, run: SubnetRun) -> None:
        self.values = read(next(iter(run.inputs.values())))
