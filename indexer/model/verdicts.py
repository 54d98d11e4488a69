"""Judgments as rules: each applies whenever its own query, or a trivial rewording, comes again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.tokens import is_stop
from indexer.arrays.strings import Strings, Vocabulary
from indexer.model.supervision import WHOLE_DOCUMENT, Judgments, PassageJudgments, query_key

# These stop words turn a query into another question.
_NEGATIONS = frozenset({"no", "not", "never", "without", "non", "nicht", "ohne", "sans", "sin"})
_LETTERS_THAT_ARE_WORDS = frozenset("ais")  # with the "s" of a possessive


class Verdict(NamedTuple):
    id: str
    offset: int  # of a character of the judged passage in its document, or WHOLE_DOCUMENT
    grade: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Verdicts:
    """The arrays have an item for each verdict, and those of one wording lie together."""

    wordings: Vocabulary
    starts: np.ndarray  # where each wording's verdicts begin
    texts: Strings  # the queries as they were judged
    text_numbers: np.ndarray
    documents: Vocabulary
    slots: np.ndarray
    offsets: np.ndarray
    grades: np.ndarray

    @classmethod
    def build(
        cls, analyzer: Analyzer, judgments: Judgments, passages: PassageJudgments
    ) -> Verdicts:
        texts = sorted(judgments)
        slots: dict[str, int] = {}
        rows: dict[str, list[tuple[int, int, int, int]]] = defaultdict(list)
        for number, text in enumerate(texts):
            listed = rows[wording(analyzer, text)]
            for id, grade in sorted(judgments[text].items()):
                slot = slots.setdefault(id, len(slots))
                grades = passages.get((text, id), {WHOLE_DOCUMENT: grade})
                listed += [(number, slot, *graded) for graded in sorted(grades.items())]
        table = np.array([row for some in rows.values() for row in some], float).reshape(-1, 4)
        numbers, documents, offsets, all_grades = table.T.clip(-(2**31), 2**31 - 1)
        return cls(
            wordings=Vocabulary.build(list(rows)),
            starts=np.cumsum([0, *map(len, rows.values())]),
            texts=Strings.build(texts),
            text_numbers=numbers.astype(np.int32),
            documents=Vocabulary.build(list(slots)),
            slots=documents.astype(np.int32),
            offsets=offsets.astype(np.int32),
            grades=all_grades.astype(np.int32),
        )

    def about(self, analyzer: Analyzer, text: str) -> list[Verdict]:
        """The verdicts that apply to a query. One on its very text overrules a rewording's."""
        text = query_key(text)
        if (number := self.wordings.find(wording(analyzer, text))) < 0:
            return []
        own: dict[tuple[str, int], int] = {}
        reworded: dict[tuple[str, int], int] = {}
        for entry in range(*self.starts[number : number + 2]):
            grades = own if self.texts[self.text_numbers[entry]] == text else reworded
            key = self.documents[self.slots[entry]], int(self.offsets[entry])
            grade = int(self.grades[entry])
            grades[key] = max(grade, grades.get(key, grade))
        settled = {id for id, _ in own}
        kept = {key: grade for key, grade in reworded.items() if key[0] not in settled} | own
        return [Verdict(*key, grade) for key, grade in kept.items()]

    def moved(self, new_offsets: Mapping[tuple[str, int], int | None]) -> Verdicts:
        """After edits: the keys are ids with old offsets, and None drops a passage's verdicts."""
        offsets, kept = self.offsets.copy(), np.ones(len(self.offsets), bool)
        for (id, old), new in new_offsets.items():
            entries = (self.slots == self.documents.find(id)) & (self.offsets == old)
            if new is None:
                kept[entries] = False
            else:
                offsets[entries] = new
        return replace(
            self,
            starts=np.append(0, kept.cumsum())[self.starts],
            text_numbers=self.text_numbers[kept],
            slots=self.slots[kept],
            offsets=offsets[kept],
            grades=self.grades[kept],
        )


def wording(analyzer: Analyzer, key: str) -> str:
    """What a query shares with its rewordings: its stems in order, without most stop words.

    A lone letter stays, as "vitamin D" is not "vitamin C", and so does a negation.
    """
    tokens = analyzer.tokens(key)
    if all(is_stop(token.term) for token in tokens):
        return " ".join(token.term for token in tokens) or key
    return " ".join(
        token.term
        for place, token in enumerate(tokens, 1)
        if not is_stop(token.term)
        or token.form in _NEGATIONS
        or _is_a_name(token.form, is_last=place == len(tokens))
    )


def _is_a_name(form: str, *, is_last: bool) -> bool:
    return len(form) == 1 and (is_last or form not in _LETTERS_THAT_ARE_WORDS)
