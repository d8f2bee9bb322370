"""Runs a model over a data set, in local processes or on a Ray cluster. Adds `tpuhal eval`.

Plugin discovery imports this module, so everything else is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import tpuhal

if TYPE_CHECKING:
    import typer

    from tpuhal_eval.dataset import Sample, read_dataset
    from tpuhal_eval.evaluation import evaluate
    from tpuhal_eval.report import Accuracy, Agreement, Report, Result

__all__ = ["Accuracy", "Agreement", "Report", "Result", "Sample", "evaluate", "read_dataset"]

_MODULES = {"Sample": "dataset", "read_dataset": "dataset", "evaluate": "evaluation"}


@tpuhal.hookimpl
def tpuhal_commands(app: "typer.Typer") -> None:
    from tpuhal_eval.command import evaluate_command

    app.command("eval")(evaluate_command)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'report')}"), name)
