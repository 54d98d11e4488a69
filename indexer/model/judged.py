"""What judged queries say about a new one.

A query that is like a judged one lends score to that one's answers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from indexer.storage.packs import Arrays, nested, under
from indexer.supervision import Judgments, query_key
from indexer.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from indexer.model.model import Question

_REPEAT = 4.0  # more than terms and factors can give, so a verdict on this very query decides


@dataclass(frozen=True, eq=False)
class Judged:
    arrays: Arrays
    weight: float = 0.0

    @classmethod
    def of(
        cls,
        questions: Sequence["Question"],
        answers: Sequence[Mapping[str, float]],
        verdicts: Judgments,
    ) -> "Judged":
        """`answers` follows `questions`. `verdicts` apply only when their query comes again."""
        ids = Vocabulary.of(sorted({id for some in (*answers, *verdicts.values()) for id in some}))
        terms = Vocabulary.of(sorted({term for question in questions for term in question.terms}))
        queries = _matrix([dict(zip(q.terms, q.weights, strict=True)) for q in questions], terms)
        links = _matrix([dict.fromkeys(some, 1.0) for some in answers], ids)
        sums = links.T @ queries
        lengths = np.sqrt((sums * sums).sum(axis=1))
        postings = sparse.csr_array((sums / np.maximum(lengths, 1e-9)[:, None]).T)
        signs = [
            {id: 1.0 if g > 0 else -1.0 for id, g in some.items()} for some in verdicts.values()
        ]
        tables = {"documents": ids, "terms": terms, "texts": Vocabulary.of(list(verdicts))}
        arrays = _parts("postings", postings) | _parts("verdicts", _matrix(signs, ids))
        for name, table in tables.items():
            arrays |= nested(name, table.arrays)
        return cls(arrays)

    def header(self) -> dict[str, Any]:
        return {"weight": self.weight}

    @cached_property
    def documents(self) -> Vocabulary:
        return Vocabulary(under("documents", self.arrays))

    @cached_property
    def _terms(self) -> Vocabulary:
        return Vocabulary(under("terms", self.arrays))

    @cached_property
    def _texts(self) -> Vocabulary:
        return Vocabulary(under("texts", self.arrays))

    def scores(self, question: "Question") -> np.ndarray:
        """For each of `documents`."""
        scores = self.weight * self._likeness(question, slice(None)) ** 2
        if (text := self._texts.find(query_key(question.text))) >= 0:
            slots, signs = self._line("verdicts", text)
            scores[slots] += _REPEAT * signs
        return scores

    def shares(self, question: "Question", slot: int) -> np.ndarray:
        """How much of one document's score each query term carries."""
        each = np.array(
            [self._likeness(question, slice(t, t + 1))[slot] for t in range(len(question.terms))]
        )
        return each / each.sum() if each.any() else question.weights**2

    def _likeness(self, question: "Question", which: slice) -> np.ndarray:
        likeness = np.zeros(len(self.documents), np.float32)
        for term, weight in zip(question.terms[which], question.weights[which], strict=True):
            if (line := self._terms.find(term)) >= 0:
                slots, values = self._line("postings", line)
                likeness[slots] += weight * values
        return likeness

    def _line(self, matrix: str, line: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(*self.arrays[f"{matrix}.starts"][line : line + 2])
        return self.arrays[f"{matrix}.columns"][span], self.arrays[f"{matrix}.values"][span]


def _matrix(rows: Sequence[Mapping[str, float]], columns: Vocabulary) -> sparse.csr_array:
    numbers = {name: number for number, name in enumerate(columns)}
    indices = np.array([numbers[name] for row in rows for name in row], np.int32)
    values = np.array([value for row in rows for value in row.values()], np.float32)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((values, indices, starts), shape=(len(rows), len(columns)))


def _parts(name: str, matrix: sparse.csr_array) -> dict[str, np.ndarray]:
    values = matrix.data.astype(np.float32)
    return nested(name, {"starts": matrix.indptr, "columns": matrix.indices, "values": values})
