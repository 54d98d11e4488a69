"""An evaluation as files: the plot, the page, and JSON and CSV for scripts."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from corpora.errors import InputError
from retriever.evaluation import plots, report
from retriever.evaluation.results import Difference, Results


class Evaluation(Results):
    """Several systems' scores on the same queries. See `Results` for the figures."""

    def save_plot(self, path: str | PathLike[str]) -> None:
        """Draw the precision-recall curves, and any learning curve, as .png or .svg."""
        write(Path(path), plots.overview(self, plots.format_of(Path(path))))

    def save_report(self, path: str | PathLike[str]) -> None:
        """Write one HTML page that needs no other file and no network."""
        write(Path(path), report.page(self).encode(errors="replace"))


def as_json(result: Results) -> str:
    return json.dumps(_figures(result), indent=2) + "\n"


def as_csv(result: Results) -> str:
    """A row for each system and measure, with its difference from the baseline if it has one."""
    header = ["system", "measure", "value", "baseline", "difference", *Difference._fields[1:]]
    rows: list[Sequence[object]] = [header]
    for system, means in _figures(result).items():
        for measure, value in means.items():
            difference = result.differences.get(system, {}).get(measure)
            compared = [result.baseline, *difference] if difference else [None] * (len(header) - 3)
            rows.append([system, measure, value, *compared])
    return _csv(rows)


def per_query_csv(result: Results) -> str:
    rows: list[Sequence[object]] = [["query", "text", "system", *result.measures]]
    for place, (query, text) in enumerate(result.queries.items()):
        for system, scores in result.scores.items():
            rows.append([query, text, system, *(float(scores[m][place]) for m in result.measures)])
    return _csv(rows)


def _figures(result: Results) -> dict[str, dict[str, float]]:
    """Each step of a learning curve follows the systems as one more, such as "auto@45"."""
    learner = next(iter(result.scores))
    return result.means | {f"{learner}@{step.judged}": step.means for step in result.learning_curve}


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(_inert, row) for row in rows])
    return text.getvalue()


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running text as a formula, and a terminal from obeying it."""
    if not isinstance(cell, str):
        return cell
    text = "".join(c if c.isprintable() else " " for c in cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def check_destination(path: Path) -> None:
    """Refuse a place that cannot take a file, before any long work is done."""
    try:
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def write(path: Path, content: bytes) -> None:
    check_destination(path)
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
