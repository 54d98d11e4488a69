"""Rewrite a query's words for one collection: corrections, synonyms, joined words and compounds.

A correction takes the place of the word in the text, so that every later step sees it. Other
readings become alternatives, which add terms of less weight than the words that they stand for.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import regex

from indexer.analysis.folding import UNSPACED
from indexer.analysis.tokens import Located, Token, is_stop
from retriever.query import compounding
from retriever.query.dictionary import Dictionary
from retriever.query.spelling import Suggestion, suggest
from retriever.query.thesaurus import Thesaurus

MOST_CORRECTIONS = 8  # words that are looked up in one query
LONGEST_EXPANDED = 64  # words; a longer query is a document, and only its synonyms are added

SYNONYM_WEIGHT = 0.9
JOINED_WEIGHT = 0.75
COMPOUND_WEIGHT = 0.4

_LONGEST_ACRONYM = 5
_LETTERS = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+")
_SIGN_OF_CODE = re.compile(r"\d|@|://")


class Alternative(NamedTuple):
    """Another reading of the terms `typed`. Its terms count `boost` times as much as usual."""

    typed: tuple[str, ...]
    text: str
    boost: float


class Rewritten(NamedTuple):
    text: str  # what is analysed and encoded
    corrected: str | None = None  # the typed text with its corrections, if there are any
    discounts: tuple[tuple[str, float], ...] = ()  # terms of `text` that count for less than 1
    alternatives: tuple[Alternative, ...] = ()


class _Replacement(NamedTuple):
    start: int
    end: int
    readings: Sequence[Suggestion]  # the first is written into the text


@dataclass(frozen=True, slots=True)
class Rewriter:
    dictionary: Dictionary
    thesaurus: Thesaurus
    corrects: bool  # whether words that the collection lacks are corrected and completed
    expands: bool  # whether joined words and compounds are added

    def rewrite(self, text: str) -> Rewritten:
        analyzer = self.dictionary.analyzer
        tokens = analyzer.tokens(text)
        is_short = len(tokens) <= LONGEST_EXPANDED
        corrections = self._corrections(text, tokens) if self.corrects and is_short else []
        corrected = _replaced(text, corrections) if corrections else None
        if corrected:
            text, tokens = corrected, analyzer.tokens(corrected)
        substitutions, alternatives = self._synonyms(text, tokens)
        if substitutions:
            text = _replaced(text, substitutions)
            tokens = analyzer.tokens(text)
        discounts = []
        for _, _, (first, *others) in (*corrections, *substitutions):
            written = analyzer.tokens(first.text)
            discounts += [
                (term, first.weight) for term in analyzer.terms(first.text, stop_words=True)
            ]
            alternatives += (self.alternative(written, *other) for other in others)
        if self.expands and is_short:
            alternatives += (*self._joined_words(tokens), *self._compounds(tokens))
        return Rewritten(text, corrected, tuple(discounts), tuple(alternatives))

    def _corrections(self, text: str, tokens: list[Token]) -> list[_Replacement]:
        lacking = [n for n, token in enumerate(tokens) if not self.dictionary.holds(token)]
        if not lacking:
            return []
        located, found = self.dictionary.analyzer.located(text), self._found_otherwise(tokens)
        slips = [n for n in lacking if n not in found and self._may_be_a_slip(text, located[n])]
        corrections = []
        for number in slips[:MOST_CORRECTIONS]:
            start, end, token, _ = located[number]
            is_last = number == len(tokens) - 1
            readings = suggest(
                token.form, self.dictionary, is_last=is_last, is_alone=len(tokens) == 1
            )
            if readings:
                first = readings[0]._replace(text=_in_case_of(text[start:end], readings[0].text))
                corrections.append(_Replacement(start, end, [first, *readings[1:]]))
        return corrections

    def _found_otherwise(self, tokens: list[Token]) -> set[int]:
        """The tokens that are part of a synonym, or of a longer word that the collection has."""
        found: set[int] = set()
        for match in self.thesaurus.matches(tokens):
            found.update(range(match.first, match.after))
        for number, token in enumerate(tokens):
            for extra, width in zip(token.extras, token.widths, strict=True):
                if self.dictionary.frequency(extra):
                    found.update(range(number, number + width))
            if self.expands and number and self._joined(tokens[number - 1], token):
                found.update((number - 1, number))
        return found

    def _may_be_a_slip(self, text: str, word: Located) -> bool:
        token = word.token
        if is_stop(token.term) or not _LETTERS.fullmatch(token.form) or _is_in_code(text, word):
            return False
        return not (
            self._seeks_compounds and compounding.compounds_ending_with(token, self.dictionary)
        )

    def _synonyms(
        self, text: str, tokens: list[Token]
    ) -> tuple[list[_Replacement], list[Alternative]]:
        """A synonym is written in if a rule says so, or if the collection lacks the typed words."""
        substitutions, alternatives = [], []
        matches = self.thesaurus.matches(tokens)
        located = self.dictionary.analyzer.located(text) if matches else []
        for first, after, others, is_kept in matches:
            typed = tokens[first:after]
            held = [entry for entry in others if self._holds_all(entry)]
            if is_kept and (all(map(self.dictionary.holds, typed)) or not held):
                alternatives += (self.alternative(typed, entry, SYNONYM_WEIGHT) for entry in held)
            else:
                readings = [Suggestion(entry, 1.0) for entry in held or others]
                substitutions.append(
                    _Replacement(located[first].start, located[after - 1].end, readings)
                )
        return substitutions, alternatives

    def _joined_words(self, tokens: list[Token]) -> Iterator[Alternative]:
        """Such as "websocket" for "web socket". It counts for both words, unless it is rare."""
        frequency, idf = self.dictionary.frequency, self.dictionary.idf
        for left, right in pairwise(tokens):
            if joined := self._joined(left, right):
                rarer = max(min(frequency(left.term), frequency(right.term)), 1)
                trust = min(2 * frequency(joined.term) / rarer, 1) ** 0.25
                parts = min((idf(left.term) + idf(right.term)) / idf(joined.term), 2)
                yield Alternative(
                    (left.term, right.term), joined.form, JOINED_WEIGHT * trust * parts
                )

    def _joined(self, left: Token, right: Token) -> Token | None:
        if 2 in left.widths or (is_stop(left.term) and is_stop(right.term)):
            return None
        joined = self.dictionary.token(left.form + right.form)
        is_new = joined.term not in (left.term, right.term) and not is_stop(joined.term)
        return joined if is_new and self.dictionary.frequency(joined.term) else None

    def _compounds(self, tokens: list[Token]) -> Iterator[Alternative]:
        for token in dict.fromkeys(tokens) if self._seeks_compounds else ():
            if is_stop(token.term) or not _LETTERS.fullmatch(token.form):
                continue
            forms = compounding.compounds_ending_with(token, self.dictionary)
            forms += compounding.compounds_starting_with(token, self.dictionary)
            by_term = {self.dictionary.token(form).term: form for form in forms}
            for term, form in by_term.items():
                if term != token.term and self.dictionary.frequency(term):
                    yield self.alternative([token], form, COMPOUND_WEIGHT)

    @property
    def _seeks_compounds(self) -> bool:
        return self.expands and compounding.makes_compounds(self.dictionary.analyzer.language)

    def _holds_all(self, text: str) -> bool:
        tokens = self.dictionary.analyzer.tokens(text)
        return any(
            self.dictionary.holds(token) for token in tokens if not is_stop(token.term)
        ) or all(map(self.dictionary.holds, tokens))

    def alternative(self, typed: Sequence[Token], text: str, weight: float) -> Alternative:
        """However rare its words are, it cannot score more than `weight` times the typed ones."""
        idf, terms = self.dictionary.idf, tuple(token.term for token in typed)
        own = sum(idf(token.term) for token in self.dictionary.analyzer.tokens(text))
        return Alternative(terms, text, weight * min(sum(map(idf, terms)) / own, 1))


def _is_in_code(text: str, word: Located) -> bool:
    """Whether what was typed between two spaces is a number, a code, an acronym or an address."""
    before, after = re.split(r"\s", text[: word.start])[-1], re.split(r"\s", text[word.start :])[0]
    whole = before + after
    if _SIGN_OF_CODE.search(whole):
        return True
    if not text[word.start : word.end].isupper():
        return False
    has_caps_lock = text.isupper() and "_" not in whole
    return len(word.token.form) <= _LONGEST_ACRONYM or not has_caps_lock


def _in_case_of(typed: str, correction: str) -> str:
    """The case matters inside an identifier, where it parts the words."""
    if typed.isupper():
        return correction.upper()
    return correction.capitalize() if typed[0].isupper() else correction


def _replaced(text: str, replacements: Sequence[_Replacement]) -> str:
    pieces, done = [], 0
    for start, end, readings in replacements:
        pieces += (text[done:start], readings[0].text)
        done = end
    return "".join([*pieces, text[done:]])
