"""Generate text with a bmodel from the vendor's llm_convert, keeping the KV cache on the device.

pip install tokenizers
python generate.py MODEL.bmodel TOKENIZER.json "What is the capital of France?"
"""

import argparse
import itertools
import re
import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np

import tpuhal
from tpuhal.hal import DeviceTensor

CHATML = "<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
END_TOKENS = ("<|im_end|>", "<|endoftext|>", "<|eot_id|>", "</s>")
HIDDEN = -10000.0  # Masks are added to the attention scores.


class LanguageModel:
    """Drives the nets embedding, embedding_cache, block_N, block_cache_N and lm_head."""

    def __init__(self, model: tpuhal.Model) -> None:
        self.model = model
        self.names = {net.name for net in model.nets}
        self.prefill = model.stages("block_0")[0]
        states, keys = self.prefill.inputs[0], model.stages("block_cache_0")[0].inputs[3]
        self.longest_prompt, self.context = states.shape[1], keys.shape[1]

        def zeros(like: tpuhal.formats.Tensor) -> DeviceTensor:
            tensor = DeviceTensor.allocate(model.devices[0].memory, like.dtype, like.shape)
            tensor.write(np.zeros(like.shape, like.dtype.numpy))
            return tensor

        layers = sum(bool(re.fullmatch(r"block_\d+", name)) for name in self.names)
        self.states = zeros(states)
        self.caches = [(zeros(keys), zeros(keys)) for _ in range(layers)]

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """The likeliest next token, again and again, until the context is full."""
        if not 0 < len(prompt) <= self.longest_prompt:
            raise tpuhal.InputError(f"the prompt has {len(prompt)} tokens; use 1 to {self.longest_prompt}")
        token = self._next_token(self._read_prompt(prompt))
        yield token
        for position in range(len(prompt), self.context):
            token = self._next_token(self._read_token(token, position))
            yield token

    def _read_prompt(self, prompt: Sequence[int]) -> DeviceTensor:
        """Fill the caches, and return the last token's state."""
        ids = np.zeros((1, self.longest_prompt), np.int32)
        ids[0, : len(prompt)] = prompt
        self.model.launch([ids], net="embedding", outputs=[self.states])

        # Static blocks take a padded prompt. Blocks without a mask input apply a causal one themselves.
        length = len(prompt) if self.prefill.dynamic else self.longest_prompt
        positions = np.arange(length, dtype=np.int32)[None]
        mask = np.triu(np.full((1, 1, length, length), HIDDEN, np.float32), 1)
        states = self.states.reshape((1, length, self.states.shape[2]))
        for layer, cache in enumerate(self.caches):
            inputs = [states, positions, mask][: len(self.prefill.inputs)]
            rows = [part[0][: self.longest_prompt] for part in cache]
            self.model.launch(inputs, net=f"block_{layer}", outputs=[self.states, *rows])
        return states[0][len(prompt) - 1 : len(prompt)]

    def _read_token(self, token: int, position: int) -> DeviceTensor:
        """Append to the caches, and return the token's state."""
        state = self.states.reshape((1, 1, self.states.shape[2]))
        self.model.launch([np.array([[token]], np.int32)], net="embedding_cache", outputs=[state])

        # The mask's last slot is the new token's.
        mask = np.zeros((1, 1, 1, self.context + 1), np.float32)
        mask[..., position : self.context] = HIDDEN
        for layer, cache in enumerate(self.caches):
            inputs = [state, np.array([[position]], np.int32), mask, *cache]
            rows = [part[0][position] for part in cache]
            self.model.launch(inputs, net=f"block_cache_{layer}", outputs=[state, *rows])
        return state[0]

    def _next_token(self, state: DeviceTensor) -> int:
        (result,) = self.model.run([state], net="lm_head").values()
        if "greedy_head" in self.names:  # With --do_sample, lm_head stops at the logits.
            (result,) = self.model.run([result], net="greedy_head").values()
        return int(result.item())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--template", default=CHATML, help="text around {prompt}; ChatML by default")
    parser.add_argument("--max-tokens", type=int, default=64)
    args = parser.parse_args()

    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(args.tokenizer)
    if hasattr(tokenizer, "compile"):  # From version 1 on, only a compiled tokenizer encodes.
        tokenizer = tokenizer.compile()
    prompt = tokenizer.encode(args.template.replace("{prompt}", args.prompt)).ids
    ends, answer, shown = set(map(tokenizer.token_to_id, END_TOKENS)), [], ""
    with tpuhal.load(args.model) as model:
        tokens = LanguageModel(model).generate(prompt)
        times = [time.perf_counter()]
        for token in itertools.islice(tokens, args.max_tokens):
            times.append(time.perf_counter())
            if token in ends:
                break
            answer.append(token)
            text = tokenizer.decode(answer).rstrip("\ufffd")  # A character may span several tokens.
            print(text[len(shown) :], end="", flush=True)
            shown = text
    print()
    if len(times) > 2:
        first, *later = np.diff(times)
        print(f"first token {first:.1f} s, then {1 / np.median(later):.2f} tokens/s", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except tpuhal.Error as error:
        sys.exit(f"error: {error}")
