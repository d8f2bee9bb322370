"""`naming` puts a place before an error's message."""

import pytest

import tpuhal
from tpuhal.hal import naming


def test_it_works_around_a_block_and_as_a_decorator():
    @naming("command 3")
    def fail():
        raise tpuhal.InputError("too long")

    for _ in range(2):
        with pytest.raises(tpuhal.InputError, match=r"^subnet 0: command 3: too long$"), naming("subnet 0"):
            fail()
