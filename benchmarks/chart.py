"""The README's chart: every workload's speed-up over plain NumPy, warm and on the first run."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from benchmarks.engines import ENGINES
from benchmarks.results import Results
from benchmarks.summary import CELLS, KERNELS, NO_GAIN, speed_ups

# The background is transparent, so every colour is a mid-tone that shows on white and on near-black.
INK = "#767d86"
MARKS: dict[str, dict[str, Any]] = {
    "graphmagic": {"marker": "o", "color": "#2f81f7", "markersize": 6.5, "zorder": 4},
    "numba": {"marker": "s", "color": "#d9730d", "markersize": 4.5},
    "numba-rewritten": {"marker": "D", "color": "#d9730d", "markersize": 4.5, "markerfacecolor": "none"},
    "numexpr": {"marker": "+", "color": "#b062d6", "markersize": 6},
    "jax": {"marker": "^", "color": "#1f9e6e", "markersize": 5},
    "pythran": {"marker": "v", "color": "#c4508c", "markersize": 5},
    "torch": {"marker": "*", "color": "#a08a14", "markersize": 6},
}
REFUSED: dict[str, Any] = {"marker": "x", "color": "#d9730d", "markersize": 5}
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "svg.hashsalt": "graphmagic",  # The same results give the same file.
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}

Row = tuple[str, list[str]]  # A label, and the workloads whose geometric mean the row shows.


def chart_rows(results: Results) -> list[Row]:
    rows: list[Row] = []
    for title, group, extra in (("cells", CELLS, NO_GAIN), ("kernels", KERNELS, [])):
        if measured := [name for name in group if name in results.samples]:
            rows.append((f"Mean of {len(measured)} {title}", measured))
        names = [name for name in group + extra if name in results.samples]
        names.sort(key=lambda name: -(results.speed_up(name, "graphmagic", "warm") or 0))
        rows += [(name, [name]) for name in names] + [("", [])] * bool(names)
    return rows[:-1]


def draw_panel(axes: Axes, results: Results, rows: list[Row], figure: str) -> None:
    for y, (label, names) in enumerate(rows):
        if label.startswith("Mean"):
            axes.axhspan(y - 0.5, y + 0.5, color=INK, alpha=0.16, linewidth=0)
        for engine, mark in MARKS.items():
            ratios = speed_ups(results, names, engine, figure)
            if not names or len(ratios) < len(names):  # Means over different workloads cannot be compared.
                continue
            ratio, problem = geometric_mean(ratios.values()), results.problem(label, engine)
            axes.plot(ratio, y, **(REFUSED if problem and problem.status == "refused" else mark))
            if engine == "graphmagic":
                axes.plot([1, ratio], [y, y], color=mark["color"] if ratio >= 1 else "#e5484d", alpha=0.6, linewidth=2)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 0.5), max(high, 11))
    axes.axvline(1, color=INK, linewidth=1)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}\N{MULTIPLICATION SIGN}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.tick_params(length=0, labeltop=True)
    axes.grid(color=INK, alpha=0.2, linewidth=0.5)
    axes.set_xlabel("Speed-up over plain NumPy (left of the line is a loss)")
    axes.spines[:].set_visible(False)


def draw(results: Results, path: Path) -> None:
    rows = chart_rows(results)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9, 1.5 + 0.165 * len(rows)), layout="constrained")
        warm, first = figure.subplots(1, 2, sharey=True)
        for axes, key, title in ((warm, "warm", "Warm"), (first, "first", "First run, with compiling")):
            draw_panel(axes, results, rows, key)
            axes.set_title(title, fontweight="bold")
        warm.set_yticks(range(len(rows)), [label for label, _ in rows])
        warm.set_ylim(len(rows) - 0.4, -0.6)
        for label in warm.get_yticklabels():
            label.set_fontweight("bold" if label.get_text().startswith("Mean") else "normal")
        legend = [Line2D([], [], linestyle="", label=ENGINES[engine].title, **mark) for engine, mark in MARKS.items()]
        legend.insert(2, Line2D([], [], linestyle="", label="Numba refuses", **REFUSED))
        figure.legend(handles=legend, loc="outside upper center", ncols=len(legend), frameon=False)
        figure.savefig(path, transparent=True, dpi=150, metadata={"Date": None})
