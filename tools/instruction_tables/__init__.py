"""The tables of instructions in docs/, made from the instruction sets.

Each module here gives `PAGE`, a file in docs/ that ends with a table, and `rows()`, the heading first.
"""

import importlib
import pkgutil
from pathlib import Path

from tpuhal import files

_DOCS = Path(__file__).parents[2] / "docs"
_MARK = "<!-- Made by `PYTHONPATH=tools python -m instruction_tables`, from here on. -->\n"


def pages() -> dict[Path, str]:
    """What each page should hold."""
    texts = {}
    for found in pkgutil.iter_modules(__path__):
        if found.name != "__main__":
            family = importlib.import_module(f"{__name__}.{found.name}")
            heading, *rows = family.rows()
            table = "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))
            prose = files.read_text(_DOCS / family.PAGE).partition(_MARK)[0]
            texts[_DOCS / family.PAGE] = f"{prose}{_MARK}\n{table}"
    return texts
