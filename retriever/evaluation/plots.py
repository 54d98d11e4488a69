"""An evaluation's pictures. No window opens, and matplotlib's settings are left as they were."""

import io
import threading
import warnings
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import UsageError
from corpora.extras import require
from retriever.evaluation.measures import ELEVEN_POINTS, RECALL_LEVELS
from retriever.evaluation.results import Results

Panel = Callable[[Any, Results], None]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
SIZE = (5.6, 4.0)  # of a panel, in inches
MARKERS = "os^DvPX"
INK, GREY, GAIN, LOSS = "#1f2933", "#616e7c", "#00795a", "#c2410c"
STYLE = {
    "font.size": 10,
    "text.color": INK,
    "text.parse_math": False,  # a run may be called $x$
    "figure.constrained_layout.w_pad": 0.12,
    "figure.constrained_layout.h_pad": 0.08,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlepad": 10,
    "axes.labelcolor": GREY,
    "axes.edgecolor": "#cbd2d9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceff3",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "svg.fonttype": "none",  # the viewer draws the text, so that any script shows
    "svg.hashsalt": "hdilr",  # the same figures give the same file
}

_styling = threading.Lock()  # matplotlib's settings are global


def format_of(path: Path) -> str:
    if path.suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"cannot draw {path}: a plot's name must end in .png or .svg")
    return path.suffix[1:].lower()


def overview(result: Results, kind: str) -> bytes:
    panels = [precision_recall, learning_curve] if result.learning_curve else [precision_recall]
    return draw(result, panels, kind)


def draw(
    result: Results, panels: Sequence[Panel], kind: str, size: tuple[float, float] = SIZE
) -> bytes:
    """The panels side by side, as the bytes of a "png" or "svg" file."""
    require("matplotlib", "evaluate")
    from matplotlib import style
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with _styling, style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(size[0] * len(panels), size[1]), layout="constrained")
        for axes, panel in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            panel(axes, result)
        figure.savefig(picture, format=kind, dpi=160, metadata={"Date": None})
    return picture.getvalue()


def precision_recall(axes: Any, result: Results) -> None:
    lines = [
        axes.plot(RECALL_LEVELS, [result.means[system][p] for p in ELEVEN_POINTS], **look)[0]
        for system, look in _looks(result).items()
    ]
    axes.set(xlabel="Recall", ylabel="Interpolated precision", xlim=(-0.02, 1.02), ylim=(0, None))
    axes.set_title(f"Precision and recall over {len(result.queries):,} queries")
    axes.legend(lines, map(_label, result.scores))


def learning_curve(axes: Any, result: Results) -> None:
    lead, steps, looks = result.measures[0], result.learning_curve, _looks(result)
    learner = next(iter(result.scores))
    judged, values = [s.judged for s in steps], [s.means[lead] for s in steps]
    shown = {_label(learner): axes.plot(judged, values, **looks[learner])[0]}
    lows = [values[0] + ((s.over_first and s.over_first.low) or 0) for s in steps]
    highs = [values[0] + ((s.over_first and s.over_first.high) or 0) for s in steps]
    shown["95% interval of the gain"] = axes.fill_between(
        judged, lows, highs, color=looks[learner]["color"], alpha=0.12, linewidth=0
    )
    if result.baseline != learner:
        look = looks[result.baseline] | {"marker": ""}
        shown[_label(result.baseline)] = axes.axhline(result.means[result.baseline][lead], **look)
    axes.set(xlabel="Judged queries learned from", ylabel=f"{lead} on other queries")
    axes.set_title("Quality as more queries are judged")
    axes.set_xticks(judged, [f"{count:,}" for count in judged])
    axes.legend(shown.values(), shown)


def differences(axes: Any, result: Results) -> None:
    """Each difference with its interval; a filled mark is a significant one."""
    measures = [m for m in result.measures if m not in result.summed_measures] or list(
        result.measures
    )
    looks, marks = _looks(result), []
    spacing = 0.6 / len(result.differences)
    for place, (system, compared) in enumerate(result.differences.items()):
        colour, marker = looks[system]["color"], looks[system]["marker"]
        for row, measure in enumerate(measures):
            d, y = compared[measure], row + spacing * (place + 0.5) - 0.3
            if d.low is not None:
                axes.plot([d.low, d.high], [y, y], color=colour, linewidth=1.6)
            fill = colour if d.significant else "white"
            axes.plot(d.value, y, marker, color=colour, markerfacecolor=fill, markersize=6)
        marks += axes.plot([], [], marker, color=colour)
    axes.axvline(0, color=GREY, linewidth=1, linestyle="--")
    axes.set_yticks(range(len(measures)), measures)
    axes.set(ylim=(len(measures) - 0.5, -0.5), xlabel="95% intervals; filled marks are significant")
    axes.grid(axis="y", visible=False)
    names = [_label(system) for system in result.differences]
    columns = 3 if sum(map(len, names[:3])) < 32 else 2
    axes.legend(
        marks,
        names,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        columnspacing=1,
        handletextpad=0,
    )


def changes(axes: Any, result: Results) -> None:
    """Every query's gain or loss under the first system, sorted."""
    system, lead = next(iter(result.differences)), result.measures[0]
    gaps = np.sort(result.scores[system][lead] - result.scores[result.baseline][lead])[::-1]
    d = result.differences[system][lead]
    bars = [
        axes.stairs(np.maximum(gaps, 0), fill=True, color=GAIN),
        axes.stairs(np.minimum(gaps, 0), fill=True, color=LOSS),
    ]
    reach = 1.05 * np.abs(gaps).max() or 1
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlim=(0, len(gaps)), ylim=(-reach, reach), ylabel=f"Change in {lead}")
    axes.set_xlabel("Queries, from the largest gain to the largest loss")
    axes.locator_params(axis="x", integer=True)
    axes.set_title(f"{_label(system)} against {_label(result.baseline)}, by query")
    axes.legend(bars, [f"{d.better:,} better", f"{d.worse:,} worse"], loc="upper right")


def _looks(result: Results) -> dict[str, dict[str, Any]]:
    """How each system is drawn, the same in every panel. The first stands out."""
    looks: dict[str, dict[str, Any]] = {}
    colours = cycle(COLOURS)
    for place, (system, marker) in enumerate(zip(result.scores, cycle(MARKERS))):
        plain = system == result.baseline and place > 0
        looks[system] = {
            "color": GREY if plain else next(colours),
            "linestyle": "--" if plain else "-",
            "marker": marker,
            "linewidth": 1.4 if place else 2.2,
            "zorder": 2 if place else 3,
        }
    return looks


def _label(name: str) -> str:
    """A name short enough to leave room for the plot, with no character that SVG forbids."""
    name = "".join(c if c.isprintable() else " " for c in name)
    return name if len(name) <= 20 else f"{name[:9]}…{name[-10:]}"
