"""The last word of a query that is being typed. All the words that it may become are one term."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from indexer.analysis.tokens import Token, is_stop
from indexer.index.prefixes import merged_postings, terms_starting_with
from indexer.index.segment import Segment
from indexer.index.snapshot import Snapshot
from retriever.query.dictionary import Dictionary

_SHORT = 2  # letters. They outrun no stem, and start so many words that the postings are kept.
_WORDS = 8  # the commonest that are looked at as they are written
_FEW_TERMS = 24
# Three letters or fewer are taken for a word if it has this share of their completions' passages.
_WHOLE_FROM, _WHOLE_SHARE = 4, 0.25
_LIKELY, _ALL_BUT_SURE = 0.5, 0.9  # shares of those passages that hold the commonest completion


@dataclass(slots=True)
class Completions:
    """It also serves as the snapshot's `Statistics`, which then know its `term`."""

    snapshot: Snapshot
    forms: list[str]  # the query's words. The last is what the completions start with.
    width: int  # how many of the query's tokens that one is
    term: str  # It stands for them all, and no text has it.
    postings: list[np.ndarray]  # that term's, in each segment
    terms: list[str]  # those of its words whose stems are shorter than what was typed
    strength: float  # less than 1 if the word is also sought as it stands
    likeliest: str | None  # the word, if it is more likely than all the others
    is_sure: bool  # whether it can hardly be any other

    @property
    def size(self) -> int:
        return self.snapshot.size

    @property
    def average_length(self) -> float:
        return self.snapshot.average_length

    def frequency(self, term: str) -> int:
        if term == self.term:
            return min(sum(map(len, self.postings)), self.size)
        return self.snapshot.frequency(term)

    def frequencies_of(self, terms: Sequence[str]) -> np.ndarray:
        return np.array(list(map(self.frequency, terms)), np.int64)

    def rows(self) -> np.ndarray:
        """Those that hold a completion, removed ones included."""
        return _rows(self.snapshot, self.postings)


@dataclass(slots=True)
class Completer:
    snapshot: Snapshot
    allowed: np.ndarray | None

    def complete(self, text: str, tokens: list[Token], words: Dictionary) -> Completions | None:
        """None if a space or a sign has ended the last word, or if no allowed row can finish it."""
        if not tokens or text[-1].isspace() or (text[-1] in ".,;:!?)\"'-/"):
            return None
        for first, token in enumerate(tokens):
            for code, width in zip(token.extras, token.widths, strict=True):
                is_last = first + width == len(tokens) and text.casefold().endswith(code)
                if is_last and not code.isalpha():  # "ab12" may be the start of "AB1234".
                    found = self._of(tokens[:first], Token(code, code), width, words)
                    if found:
                        return found
        return self._of(tokens[:-1], tokens[-1], 1, words)

    def _of(
        self, before: list[Token], typed: Token, width: int, words: Dictionary
    ) -> Completions | None:
        snapshot, start = self.snapshot, typed.form
        is_read = len(start) > _SHORT or snapshot.model.config.term_weighting != "bm25"
        forms = [word.form for word in words.starting_with(start, _WORDS)] if is_read else []
        stems = words.terms_of(forms)
        # "runni" is longer than the stem of "running".
        outrun = [stem for stem in stems if stem and not stem.startswith(start)]
        outrun = outrun if len(start) > _SHORT else []
        postings = [_merged(segment, start, outrun) for segment in snapshot.segments]
        if self.allowed is None:
            held = sum(map(len, postings))
        else:
            held = int(np.count_nonzero(self.allowed.take(_rows(snapshot, postings))))
        if not held:
            return None
        whole = words.frequency(typed.term) / held
        is_whole = whole >= _WHOLE_SHARE or (whole > 0 and len(start) >= _WHOLE_FROM)
        share = words.frequency(stems[0]) / held if stems and not is_stop(stems[0]) else 0
        is_likely = share >= _LIKELY or (share and not snapshot.model.config.last_stage_depth)
        return Completions(
            snapshot,
            [*(token.form for token in before), start],
            width,
            start + "*",
            postings,
            outrun,
            max(1 - whole, 0) if is_whole else 1.0,
            forms[0] if is_likely and start not in forms else None,
            share >= _ALL_BUT_SURE,
        )


def _merged(segment: Segment, start: str, outrun: list[str]) -> np.ndarray:
    if (merged := segment.short_prefixes.get(start)) is None:
        numbers = terms_starting_with(segment, start)
        if outrun:
            numbers = np.append(numbers, segment.vocabulary.find_all(outrun))
        merged = merged_postings(segment.postings, numbers, len(segment))
        if len(start) <= _SHORT and len(numbers) > _FEW_TERMS:
            segment.short_prefixes[start] = merged
    return merged


def _rows(snapshot: Snapshot, postings: list[np.ndarray]) -> np.ndarray:
    parts = zip(snapshot.parts, postings, strict=True)
    rows = [(own >> segment.postings.shift) + span.start for (segment, span), own in parts]
    return np.concatenate([np.zeros(0, np.int64), *rows])
