"""Judgments as rules: each applies whenever its own query, or a trivial rewording, comes again."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.tokens import Token, is_stop
from indexer.arrays.strings import Strings, Vocabulary
from indexer.model.supervision import WHOLE_DOCUMENT, Judgments, PassageJudgments, query_key

# A rule that covers a search of another meaning does harm, and one that misses a rewording does
# little. So only these words are ignored: articles, "of", "my" and "please".
_FILLERS = {
    "da": "en et min mit mine",
    "de": "der die das den dem des ein eine einen einem einer mein meine meinen meinem bitte",
    "en": "a an the of my please is are",
    "es": "el la los las un una mi mis",
    "fr": "le la les l un une mon ma mes",
    "it": "il lo la i gli le l un uno una mio mia",
    "nl": "de het een mijn",
    "no": "en ei et min mitt mine",
    "pt": "o os um uma meu minha",
    "sv": "en ett min mitt mina",
}
# The endings that may differ. In other languages an ending can mean "from", "to" or "without".
_ENDINGS = dict.fromkeys([*_FILLERS, "ca", "ro", "ru", "uk"], re.compile(r"..?$")) | {
    "en": re.compile(r"(?:(?<=(.))\1)?(?:ing|ings|ied|ed|ies|es|s|e|y)?$")
}
_ASKING = re.compile(r"^how (?:to|(?:do|can) i) (?=\S)")
_NAMED_BY_LETTERS = re.compile(
    "annex|appendix|block|category|class|exhibit|form|grade|group|hepatitis|influenza|level|model|"
    "option|part|phase|plan|schedule|section|series|size|tier|type|usb|vitamin|zone"
)
# What only ends a clause, or joins a word's parts. Any other sign may be an operator or a unit.
_PUNCTUATION = re.compile(
    r"[.,;:!?…]+(?=\s|$)|[¿¡。、，！？،؟।]|(?<=\s)[-–—](?=\s)|(?<=[^\W\d])(?:['’]s\b|[-_'’](?=\w))"
)
_QUOTE = re.compile('["“”„«]')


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
    """What a query shares with those that mean the same: its words in order, and its signs."""
    language = analyzer.language
    text = unicodedata.normalize("NFKC", key)
    text = " ".join(_PUNCTUATION.sub(" ", _ASKING.sub("", text)).split())
    words = analyzer.located(text)
    is_literal = _QUOTE.search(text) or all(is_stop(word.token.term) for word in words)
    fillers = () if is_literal else _FILLERS.get(language, "").split()
    pieces: list[str] = []
    done, previous = 0, ""
    for start, end, token, _ in words:
        signs, written = text[done:start], text[start:end]
        is_a_name = len(written) == 1 and (
            end == len(text) or _NAMED_BY_LETTERS.fullmatch(previous)
        )
        if written not in fillers or signs.strip() or is_a_name:
            pieces += (signs, _uninflected(token, language) if language in _ENDINGS else written)
        else:
            pieces.append(signs)
        done, previous = max(done, end), written
    return " ".join("".join([*pieces, text[done:]]).split()) or key


def _uninflected(token: Token, language: str) -> str:
    """A stem alone would make one word of "universe" and "university"."""
    if is_stop(token.term):
        return token.form
    return token.term + _ENDINGS[language].sub("", token.form, count=1)[len(token.term) :]
