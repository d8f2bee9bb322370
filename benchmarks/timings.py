"""Compares `tpuhal profile` with the timings that others published: timings.py FOLDER [--fit] [--plot FILE]

FOLDER holds the models that timings.tsv names. Download those that have a `model_source`, and let
timings_build.py make the others. It needs scipy and matplotlib.

In the table, `ms` is for one launch, whatever the batch. `timer` is "tpu" for the chip's own counter, which
sees neither the launch nor CPU layers. Sources are paths on GitHub. The architectures of each `round`
are sorted by name, and the first, third and so on are fitted. Rows that name none are never fitted.
"""

import argparse
import csv
import math
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timings_fit import CONSTANTS, Workload, fit, value_in_use

from tpuhal import Error, formats
from tpuhal.hal import Board
from tpuhal_profile import find_board
from tpuhal_profile.estimates import CPU_LAYERS, LAUNCHES
from tpuhal_profile.profiler import lay_out
from tpuhal_profile.recording import record

FITTED, HELD_OUT, LATER = "fitted", "held out", "found later"
_ROUNDS = {"1": (FITTED, HELD_OUT), "2": (FITTED, "second round, held out")}
_FAMILIES = {
    **dict.fromkeys(("cv180x", "cv181x", "cv182x", "cv183x"), "CV18xx"),
    **dict.fromkeys(("bm1684x", "bm1688"), "BM1684X and BM1688"),
    "bm1684": "BM1684",
    "bm1690": "BM1690",
    "cv184x": "CV184x",
}


class Row(NamedTuple):
    """A published figure. It is `exact` if the model is the very file that was timed."""

    model: str
    board: Board
    ms: float
    timer: str
    exact: bool
    side: str


class Result(NamedTuple):
    row: Row
    ms: float
    in_range: bool

    @property
    def error(self):
        return self.ms / self.row.ms - 1


def read_table():
    with Path(__file__).with_name("timings.tsv").open(encoding="utf-8") as table:
        lines = list(csv.DictReader(table, delimiter="\t"))
    sides = {}
    for number, names in _ROUNDS.items():
        architectures = sorted({line["architecture"] for line in lines if line["round"] == number})
        sides |= {name: names[place % 2] for place, name in enumerate(architectures)}
    return [
        Row(
            model=line["model"],
            board=find_board(line["board"]),
            ms=float(line["ms"]),
            timer=line["timer"],
            exact=bool(line["model_source"]),
            side=sides.get(line["architecture"], LATER),
        )
        for line in lines
    ]


@lru_cache(maxsize=1)
def recorded(path):
    try:
        return record(formats.read(path))
    except Error as error:
        print(f"cannot be profiled: {path.name}: {error}")
        return None


def compare(row, recording):
    estimate = lay_out(recording, row.board).estimate
    unseen = (estimate.parts_ms[CPU_LAYERS] + estimate.parts_ms[LAUNCHES]) * (row.timer == "tpu")
    low, high = estimate.range_ms
    result = Result(row, estimate.ms - unseen, low <= row.ms + unseen <= high)
    figures = f"{row.ms:9.3f} {result.ms:9.3f} {result.error:+6.0%}"
    print(f"{row.model:58} {row.board.name:11} {row.side:12} {figures}")
    return result


def summarize(results):
    """A Markdown table. The spread is the least that puts nine published times in ten within the range."""
    groups = defaultdict(list)
    for result in results:
        family, side = _FAMILIES[result.row.board.chip], result.row.side
        groups[family, side].append(result)
        if result.row.exact and side != LATER:
            groups[family, f"{side}, exact files"].append(result)
    print("\n| Chips | Rows | Count | Median error | Within 25% | Worst | In the printed range | Spread |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for (family, side), group in sorted(groups.items()):
        errors = np.array([result.error for result in group])
        spread = math.expm1(np.quantile(abs(np.log1p(errors)), 0.9, method="inverted_cdf"))
        close, covered = sum(abs(errors) <= 0.25), sum(result.in_range for result in group)
        figures = len(group), f"{np.median(abs(errors)):.1%}", close, f"{max(errors, key=abs):+.0%}", covered
        print("|", " | ".join(map(str, (family, side, *figures, f"{spread:.2f}"))), "|")


def plot(results, path):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.hashsalt": "timings", "svg.fonttype": "none", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8, 4.2), layout="constrained")
    for limit in (25, 10):
        axes.axhspan(-limit, limit, color="black", alpha=0.06, linewidth=0)
    for number, family in enumerate(dict.fromkeys(_FAMILIES.values())):
        axes.scatter([], [], color=f"C{number}", label=family)
        for result in results:
            if _FAMILIES[result.row.board.chip] == family:
                face, marker = "none" if result.row.side == FITTED else f"C{number}", "os"[result.row.exact]
                axes.plot(
                    result.row.ms, result.error * 100, marker, mec=f"C{number}", mfc=face, markersize=4.5
                )
    for label, marker, face in (
        ("fitted", "o", "none"),
        ("not fitted", "o", "gray"),
        ("exact file", "s", "gray"),
    ):
        axes.plot([], [], marker, mec="gray", mfc=face, label=label)
    axes.set(xscale="log", xlabel="published time (ms)", ylabel="error of the estimate (%)")
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def refit(rows, folder):
    """Prints what the fitted half gives for each constant, beside the value in the backend's source."""
    print(f"{'constant':16} {'fitted':>8} {'in use':>8}  boards")
    for constants in CONSTANTS:
        boards = {name for constant in constants for name in constant.boards}
        own = [row for row in rows if row.side == FITTED and row.board.name in boards]
        workloads = {
            row.model: Workload(recording, row.board)
            for row in own
            if (recording := recorded(folder / row.model))
        }
        own = [row for row in own if row.model in workloads]
        for constant, value in fit(constants, own, workloads).items() if own else ():
            print(f"{constant.field:16} {value:8.3g} {value_in_use(constant):8.3g} ", *constant.boards)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fit", action="store_true", help="fit the constants instead; no other row is read")
    parser.add_argument("--plot", type=Path, help="draw the comparison")
    options = parser.parse_args()
    table = read_table()
    present = (row for row in table if (options.folder / row.model).exists())
    rows = sorted(present, key=lambda row: row.model)
    if not rows:
        parser.error(f"{options.folder} holds none of the models in timings.tsv")
    for row in table:
        if row not in rows:
            print(f"missing: {row.model} ({row.board.name}, {row.side})")
    if options.fit:
        refit(rows, options.folder)
        return
    print(f"{'model':58} {'board':11} {'rows':12} {'published':>9} {'estimate':>9} {'error':>6}")
    results = [compare(row, recording) for row in rows if (recording := recorded(options.folder / row.model))]
    summarize(results)
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
