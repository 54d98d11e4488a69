"""trec_eval's core measures, to its last detail. Any other is handed to ir_measures."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from corpora.errors import MissingExtraError, UsageError
from corpora.extras import require
from corpora.ids import escape
from corpora.records import Qrels, Run

RECALL_LEVELS = tuple(step / 10 for step in range(11))
ELEVEN_POINTS = tuple(f"IPrec@{level}" for level in RECALL_LEVELS)
VOTE = re.compile("kNN@[1-9][0-9]*")

Scores = dict[str, np.ndarray]  # measure -> its value for each query, in the judgments' order


class Ranking(NamedTuple):
    """One query's results as grades, best first, and the grades of all its relevant documents."""

    grades: np.ndarray
    ideal: np.ndarray  # highest first, never empty


def ndcg(ranking: Ranking, cutoff: int | None) -> float:
    def gain(grades: np.ndarray) -> float:
        return float(grades @ (1 / np.log2(np.arange(len(grades)) + 2)))

    return gain(ranking.grades[:cutoff]) / gain(ranking.ideal[:cutoff])


def average_precision(ranking: Ranking, cutoff: int | None) -> float:
    return float(_precisions(ranking.grades[:cutoff]).sum()) / len(ranking.ideal)


def precision(ranking: Ranking, cutoff: int) -> float:
    return int(np.count_nonzero(ranking.grades[:cutoff])) / cutoff


def recall(ranking: Ranking, cutoff: int) -> float:
    return int(np.count_nonzero(ranking.grades[:cutoff])) / len(ranking.ideal)


def success(ranking: Ranking, cutoff: int) -> float:
    return float(ranking.grades[:cutoff].any())


def reciprocal_rank(ranking: Ranking, _: None) -> float:
    return float(_precisions(ranking.grades)[:1].sum())


def r_precision(ranking: Ranking, _: None) -> float:
    return precision(ranking, len(ranking.ideal))


def eleven_points(ranking: Ranking) -> np.ndarray:
    """The best precision at or past each level of recall."""
    best = np.maximum.accumulate(_precisions(ranking.grades)[::-1])[::-1]
    # trec_eval rounds a level up to whole documents by adding 0.9.
    needed = (np.array(RECALL_LEVELS) * len(ranking.ideal) + 0.9).astype(int)
    return np.append(best, 0.0)[np.clip(needed - 1, 0, len(best))]


def _precisions(grades: np.ndarray) -> np.ndarray:
    """The precision at each relevant result."""
    ranks = np.flatnonzero(grades) + 1
    return np.arange(1, len(ranks) + 1) / ranks


# RR@k is left to ir_measures, which does not break its ties as trec_eval does.
WHOLE: dict[str, Callable[[Ranking, Any], float]] = {
    "nDCG": ndcg,
    "AP": average_precision,
    "RR": reciprocal_rank,
    "Rprec": r_precision,
}
CUT: dict[str, Callable[[Ranking, Any], float]] = {
    "nDCG": ndcg,
    "AP": average_precision,
    "P": precision,
    "R": recall,
    "Success": success,
}


def cutoff_of(name: str) -> int | None:
    match = re.search(r"@([0-9]+)$", name)
    return int(match[1]) if match else None


def _own(name: str) -> Callable[[Ranking, Any], float] | None:
    if match := re.fullmatch(r"(\w+)@[1-9][0-9]*", name):
        return CUT.get(match[1])
    return WHOLE.get(name)


class Measures:
    """The measures asked for, checked and under their usual names. The 11 points always follow."""

    def __init__(self, names: Iterable[str]) -> None:
        self._handed: dict[str, Any] = {}
        self.names = tuple(dict.fromkeys(self._accept(name.strip()) for name in names))
        if not self.names:
            raise UsageError("no measure was given; name one, such as nDCG@10")
        # Counts, such as NumRet, are added up over the queries instead of averaged.
        self.summed = frozenset(
            name
            for name, measure in self._handed.items()
            if type(measure.aggregator()).__name__ == "SumAgg"
        )
        # Accuracy by vote needs classes, so `score` leaves these to the caller that has them.
        self.votes = tuple(name for name in self.names if VOTE.fullmatch(name))
        self.deepest_cutoff = max(cutoff_of(name) or 0 for name in self.names)

    def score(self, run: Run, qrels: Qrels) -> Scores:
        """Score every judged query. One that the run lacks, or with nothing to find, gets 0."""
        own = [(name, f, cutoff_of(name)) for name in self.names if (f := _own(name))]
        values = np.zeros((len(own) + len(ELEVEN_POINTS), len(qrels)))
        for column, (query, judged) in enumerate(qrels.items()):
            all_grades = np.fromiter(judged.values(), dtype=float, count=len(judged))
            ideal = np.sort(all_grades[all_grades > 0])[::-1]
            if len(ideal):
                grades = [judged.get(document, 0) for document in ranked(run.get(query, {}))]
                ranking = Ranking(np.maximum(np.array(grades, dtype=float), 0), ideal)
                values[: len(own), column] = [f(ranking, cutoff) for _, f, cutoff in own]
                values[len(own) :, column] = eleven_points(ranking)
        names = [*(name for name, _, _ in own), *ELEVEN_POINTS]
        return dict(zip(names, values, strict=True)) | self._hand_over(run, qrels)

    def _accept(self, name: str) -> str:
        if _own(name) or name in ELEVEN_POINTS or VOTE.fullmatch(name):
            return name
        try:
            library = require("ir_measures", "evaluate")
        except MissingExtraError as error:
            raise MissingExtraError(f"{name!r} is not a built-in measure, and {error}") from error
        try:
            measure = library.parse_measure(name)
            measure.validate_params()
            if measure.params.get("cutoff", 1) < 1:
                raise ValueError("the cutoff must be at least 1")
        except (AssertionError, KeyError, NameError, TypeError, ValueError) as error:
            raise UsageError(
                f"{name!r} is not a measure; use a name from ir_measures, such as nDCG@10, AP, "
                "Judged@10 or P(rel=2)@5"
            ) from error
        name = str(measure)
        if not _own(name):
            try:
                library.evaluator([measure], {"query": {"document": 1}})
            except Exception as error:  # each of its providers fails in its own way
                raise _cannot_compute(name, error) from error
            self._handed[name] = measure
        return name

    def _hand_over(self, run: Run, qrels: Qrels) -> Scores:
        scores: Scores = {}
        if not self._handed:
            return scores
        library = require("ir_measures", "evaluate")
        # Its C code takes only plain dicts of plain numbers.
        judged = {q: {d: int(g) for d, g in grades.items()} for q, grades in qrels.items()}
        found = {q: {d: float(s) for d, s in run[q].items()} for q in qrels if run.get(q)}
        for name, measure in self._handed.items():
            try:
                values = {m.query_id: m.value for m in library.iter_calc([measure], judged, found)}
            except Exception as error:
                raise _cannot_compute(name, error) from error
            scores[name] = np.array([values.get(query, 0) for query in qrels], dtype=float)
        return scores


def _cannot_compute(name: str, error: Exception) -> UsageError:
    return UsageError(f"ir_measures cannot compute {name}: {' '.join(str(error).split())}")


def ranked(results: Mapping[str, float]) -> list[str]:
    """Order one query's results as trec_eval does: by score as a 32-bit float, then by id, both
    from the highest."""
    with np.errstate(over="ignore"):
        scores = np.fromiter(results.values(), dtype=float, count=len(results)).astype(np.float32)
    order = np.argsort(-scores, kind="stable")
    ids, scores = np.array(list(results), dtype=object)[order].tolist(), scores[order]
    tied = np.concatenate([[False], scores[1:] == scores[:-1], [False]])
    for first, last in np.flatnonzero(tied[1:] != tied[:-1]).reshape(-1, 2).tolist():
        # It compares ids as a file spells them.
        ids[first : last + 1] = sorted(ids[first : last + 1], key=escape, reverse=True)
    return ids
