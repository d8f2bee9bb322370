"""What makes an error's message more useful: where it arose, and what may have been meant."""

from collections.abc import Iterable
from contextlib import ContextDecorator

from tpuhal.errors import Error


def name_place(error: Error, place: object) -> None:
    """Put a file, subnet or command before the message."""
    error.args = (f"{place}: {error}",)


class _Naming(ContextDecorator):
    """A class, because a generator would take several times as long for each of a model's commands."""

    def __init__(self, place: object) -> None:
        self._place = place

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Error):
            name_place(error, self._place)


def naming(place: object) -> _Naming:
    """Put a file, subnet or command before the message of any `tpuhal.Error` in the block."""
    return _Naming(place)


def suggestion(name: object, names: Iterable[str]) -> str:
    import difflib  # Only a mistake pays for this.

    nearest = difflib.get_close_matches(str(name), list(names), n=1)
    return f" (did you mean {nearest[0]!r}?)" if nearest else ""
