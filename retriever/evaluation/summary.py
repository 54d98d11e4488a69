"""An evaluation in words and tables, which the terminal and the page both show."""

from typing import NamedTuple

from retriever.evaluation.measures import ELEVEN_POINTS, RECALL_LEVELS
from retriever.evaluation.results import Difference, Results

TEXT_LIMIT = 160


class Cell(NamedTuple):
    text: str
    tone: str = ""  # "best", "gain" or "loss"


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]
    words: tuple[int, ...] = (0,)  # the columns that hold words; the rest hold numbers
    note: str = ""


def verdict(result: Results) -> str:
    """The answer in a sentence: the first system against the baseline, on the first measure."""
    lead, baseline = result.measures[0], result.baseline
    base = result.means[baseline][lead]
    if not result.differences:
        return f"{lead} of {baseline}: {base:.4f}."
    system = next(iter(result.differences))
    difference = result.differences[system][lead]
    if not difference.better and not difference.worse:
        return f"{system} and {baseline} have the same {lead} on every query: {base:.4f} overall."
    if difference.significant:
        finding = f"{system} is {'better' if difference.value > 0 else 'worse'} than {baseline}"
    else:
        finding = f"No clear difference between {system} and {baseline}"
    test = "one query only" if difference.p is None else f"p {_p(difference.p, '= ')}"
    share = f"{difference.value / base:+.1%}, " if base else ""
    return (
        f"{finding} on {lead}: {result.means[system][lead]:.4f} against {base:.4f} ({share}{test})."
    )


def means(result: Results) -> Table:
    columns = [_column(result, measure) for measure in result.measures]
    rows = [[Cell(system), *cells] for system, *cells in zip(result.scores, *columns, strict=True)]
    return Table("Measures", ["system", *result.measures], rows)


def differences(result: Results) -> Table:
    rows = [
        [
            Cell("" if place else system),
            Cell(measure),
            _gain(difference),
            _interval(difference),
            Cell(_p(difference.p) + (" *" if difference.significant else "  ")),
            Cell(f"{difference.better:,}"),
            Cell(f"{difference.worse:,}"),
        ]
        for system, compared in result.differences.items()
        for place, (measure, difference) in enumerate(compared.items())
    ]
    header = ["system", "measure", "difference", "95% interval", "p  ", "better", "worse"]
    note = (
        "* p < 0.05 in a paired t-test, Holm-corrected over all rows; intervals are uncorrected. "
        "Better and worse count queries."
    )
    return Table(f"Difference from {result.baseline}", header, rows, (0, 1), note)


def precision_recall(result: Results) -> Table:
    rows = [
        [Cell(f"{level:.1f}"), *_column(result, point)]
        for level, point in zip(RECALL_LEVELS, ELEVEN_POINTS, strict=True)
    ]
    return Table("Interpolated precision at each level of recall", ["recall", *result.scores], rows)


def movers(result: Results, system: str, count: int) -> list[Table]:
    """The queries that gained most against the baseline, and those that lost most."""
    changes = result.changes(system)
    gained = [change for change in changes if change.after > change.before]
    lost = [change for change in reversed(changes) if change.after < change.before]
    header = ["query", result.baseline, system, "change", "text"]
    width = 5 if any(result.queries.values()) else 4
    tables = []
    for word, tone, moved in (("gained", "gain", gained), ("lost", "loss", lost)):
        rows = [
            [
                Cell(change.query),
                Cell(f"{change.before:.3f}"),
                Cell(f"{change.after:.3f}"),
                Cell(f"{change.after - change.before:+.3f}", tone),
                Cell(shortened(change.text)),
            ][:width]
            for change in moved[:count]
        ]
        title = f"Queries that {word} most {result.measures[0]} with {system}"
        tables.append(Table(title, header[:width], rows, (0, 4)))
    return tables


def unfound(result: Results, count: int) -> Table:
    rows = [[Cell(id), Cell(shortened(text))] for text, id in result.unfound[:count]]
    note = f"These are {count} of {len(result.unfound):,}; --report lists all." * (
        len(result.unfound) > count
    )
    title = "Documents that are not in the top 10 for their own title or heading"
    return Table(title, ["document", "text"], rows, (0, 1), note)


def learning_curve(result: Results) -> Table:
    lead = result.measures[0]
    rows = [
        [
            Cell(f"{step.judged:,}"),
            Cell(f"{step.means[lead]:.4f}"),
            _gain(step.over_first) if step.over_first else Cell(""),
            _interval(step.over_first) if step.over_first else Cell(""),
        ]
        for step in result.learning_curve
    ]
    header = ["judged queries", lead, "gain", "95% interval"]
    return Table("Learning curve", header, rows, (), _outlook(result))


def _outlook(result: Results) -> str:
    """Whether more judging will pay, going by the curve's last step."""
    steps = result.learning_curve
    if not steps or (gain := steps[-1].over_previous) is None:
        return ""
    if gain.significant and gain.value > 0:
        outlook = "the curve still rises, so more judging is likely to pay"
    else:
        outlook = "these queries do not show that more judging would pay"
    return (
        f"From {steps[-2].judged:,} to {steps[-1].judged:,} judged queries, {result.measures[0]} "
        f"moved by {gain.value:+.4f} ({_interval(gain).text}): {outlook}."
    )


def _column(result: Results, measure: str) -> list[Cell]:
    """Each system's value, with the highest marked unless all are equal."""
    values = [round(figures[measure], 4) for figures in result.means.values()]
    return [
        Cell(f"{value:.4f}", "best" if value == max(values) > min(values) else "")
        for value in values
    ]


def _gain(difference: Difference) -> Cell:
    tone = "gain" if difference.value > 0 else "loss"
    return Cell(f"{difference.value:+.4f}", tone if difference.significant else "")


def _interval(difference: Difference) -> Cell:
    if difference.low is None:
        return Cell("-")
    return Cell(f"{difference.low:+.4f} to {difference.high:+.4f}")


def _p(p: float | None, equals: str = "") -> str:
    if p is None:
        return "-"
    return "< 0.001" if p < 0.001 else f"{equals}{p:.3f}"


def shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= TEXT_LIMIT else text[: TEXT_LIMIT - 1] + "…"
