"""The arguments that name a model and its parts, for any command."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tpuhal.formats import ModelFile

ModelArgument = Annotated[Path, typer.Argument(help="A bmodel, a cvimodel or a context directory.")]
NetOption = Annotated[str | None, typer.Option(help="A net's name or index.")]
StageOption = Annotated[int | None, typer.Option(help="A stage's index, or a cvimodel's program number.")]
LocationsOption = Annotated[
    Path | None, typer.Option(help="The tensor_location.json that names the layers, if not beside the model.")
]


def name_or_number(text: str, names: Collection[str]) -> str | int:
    """A name wins over the number that it spells, in decimal or after 0x."""
    try:
        return text if text in names else int(text, 10 if text.isdecimal() else 0)
    except ValueError:
        return text


def net_key(file: "ModelFile", text: str | None) -> str | int | None:
    return None if text is None else name_or_number(text, {net.name for net in file.nets})
