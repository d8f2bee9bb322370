"""LSTM and GRU layers, of one layer and one or two directions."""

import itertools
from collections.abc import Callable

import numpy as np

from tpuhal import limits
from tpuhal.hal import DynamicCall
from tpuhal.numerics import Array
from tpuhal.numerics.host_math import sigmoid
from tpuhal_bm168x.dynamic.layers.define import Parameters, choose, layer

# Takes the input's share of each gate, the state's share, and the states; gives the new states.
Cell = Callable[..., list[Array]]

_BATCH_FIRST = 1
# How [step, direction, batch, feature] is reordered for the output: as PyTorch, batch first, or as ONNX.
_ORDERS = {0: (0, 2, 1, 3), _BATCH_FIRST: (2, 0, 1, 3), 2: (0, 1, 2, 3)}


@layer(116, "_:9Q has_bias:? wanted:3? _:3i hidden order both_ways:? _:2i")
def lstm(call: DynamicCall, p: Parameters) -> list[Array]:
    def cell(fed: Array, recalled: Array, _: Array, memory: Array) -> list[Array]:
        enter, forget, show, new = np.split(fed + recalled, 4, -1)
        memory = sigmoid(forget) * memory + sigmoid(enter) * np.tanh(new)
        return [sigmoid(show) * np.tanh(memory), memory]

    return _recur(call, p, cell, call.inputs[1].reshape(1 + p.both_ways, -1, 4 * p.hidden))


@layer(115, "has_bias:? wanted:2? _:3i hidden order both_ways:? _:2i _:7Q")
def gru(call: DynamicCall, p: Parameters) -> list[Array]:
    def cell(fed: Array, recalled: Array, state: Array) -> list[Array]:
        reset, keep, _ = np.split(sigmoid(fed + recalled), 3, -1)
        new = np.tanh(fed[:, 2 * p.hidden :] + reset * recalled[:, 2 * p.hidden :])
        return [(1 - keep) * new + keep * state]

    directions = 1 + p.both_ways
    parts = np.split(call.inputs[1].reshape(directions, -1, p.hidden), [3 * call.inputs[0].shape[2]], 1)
    by_gate = [part.reshape(directions, 3, -1, p.hidden).swapaxes(1, 2) for part in parts]
    return _recur(call, p, cell, np.concatenate(by_gate, 1).reshape(directions, -1, 3 * p.hidden))


def _recur(call: DynamicCall, p: Parameters, cell: Cell, weights: Array) -> list[Array]:
    """`weights` is [direction, the input's features and then the state's, gates]."""
    order, (x, _, *starts) = choose(_ORDERS, p.order, "sequence layout"), call.inputs
    x = x.swapaxes(0, 1) if p.order == _BATCH_FIRST else x
    steps, batch, features = x.shape
    limits.check("the number of steps in a sequence", steps, limits.LOOP_ITERATIONS)
    shape = (len(weights), 2, weights.shape[2])
    biases = starts.pop(0).reshape(shape) if p.has_bias else np.zeros(shape, np.float32)
    sequences, ends = [], []
    for direction, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
        flow = slice(None, None, -1 if direction else 1)
        states = [start.reshape(-1, batch, p.hidden)[direction] for start in starts[: len(p.wanted) - 1]]
        outputs = []
        for fed in x[flow] @ matrix[:features] + bias[0]:
            states = cell(fed, states[0] @ matrix[features:] + bias[1], *states)
            outputs.append(states[0])
        sequences.append(np.stack(outputs)[flow])
        ends.append(states)
    results = [np.stack(sequences, 1).transpose(order), *np.stack(ends, 1)]
    return [result.astype(call.outputs[0].numpy) for result in itertools.compress(results, p.wanted)]
