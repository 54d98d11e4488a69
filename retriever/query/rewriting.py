"""Rewrite a query's words for one collection: corrections, synonyms, joined words and compounds.

A correction takes the place of the word in the text, so that every later step sees it. Other
readings become alternatives, which add terms of less weight than the words that they stand for.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import add, attrgetter
from typing import NamedTuple

import regex

from indexer.analysis.folding import UNSPACED
from indexer.analysis.tokens import Located, Token, is_stop
from indexer.model.analyzed_query import Alternative
from indexer.model.model import Model
from retriever.query import compounding
from retriever.query.dictionary import Dictionary
from retriever.query.spelling import Suggestion, suggest

MOST_CORRECTIONS = 8  # words that are looked up in one query
LONGEST_REWRITTEN = 64  # words; a longer query is a document, and only its synonyms are added

SYNONYM_WEIGHT = 0.9
JOINED_WEIGHT = 0.75
COMPOUND_WEIGHT = 0.25

_SURELY_LONG = 2_000  # characters, which need not be analysed to be known as a document
_LONGEST_ACRONYM = 5
_LETTERS = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+")
_FORM = attrgetter("form")
_SIGN_OF_CODE = re.compile(r"\d|@|://")


class Rewritten(NamedTuple):
    text: str  # what is analysed
    corrected: str | None = None  # the typed text with its corrections, if there are any
    replaced: tuple[str, ...] = ()  # the typed words that those took the place of
    discounts: tuple[tuple[str, float], ...] = ()  # terms of `text` that count for less than 1
    alternatives: tuple[Alternative, ...] = ()
    tokens: list[Token] | None = None  # those of `text`, if they are known


class _Replacement(NamedTuple):
    start: int
    end: int
    readings: Sequence[Suggestion]  # the first is written into the text


@dataclass(slots=True)
class Rewriter:
    model: Model
    dictionary: Dictionary
    corrects: bool  # whether words that the collection lacks are corrected and completed

    def rewrite(self, text: str) -> Rewritten:
        analyzer = self.model.analyzer
        if len(text) > _SURELY_LONG and not self.model.settings.synonyms:
            return Rewritten(text)
        tokens = analyzer.tokens(text)
        is_short = len(tokens) <= LONGEST_REWRITTEN and len(text) <= _SURELY_LONG
        corrections: list[_Replacement] = []
        alternatives: list[Alternative] = []
        if is_short and self.corrects and not self.dictionary.has_every_term(tokens):
            corrections, alternatives = self._corrections(text, tokens)
        corrected: str | None = None
        replaced: tuple[str, ...] = ()
        if corrections:
            replaced = tuple([text[start:end] for start, end, _ in corrections])
            text = corrected = _replaced(text, corrections)
            tokens = analyzer.tokens(text)
        has_synonyms = self.model.settings.synonyms
        substitutions, expansions = self._synonyms(text, tokens) if has_synonyms else ([], [])
        if substitutions:
            text = _replaced(text, substitutions)
            tokens = analyzer.tokens(text)
        discounts: dict[str, float] = {}
        for _, _, (first, *others) in (*corrections, *substitutions):
            written = analyzer.tokens(first.text)
            discounts |= dict.fromkeys(analyzer.terms(first.text), first.weight)
            alternatives += (self.alternative(written, *other) for other in others)
        if is_short and self.model.config.expands_words:
            expansions += self._joined_words(tokens)
            expansions += self._compounds(tokens) if self._seeks_compounds else ()
        for other in expansions:  # What comes of a correction is no surer than it is.
            discount = min(discounts.get(term, 1) for term in other.typed)
            alternatives.append(other._replace(boost=other.boost * discount))
        discounted = tuple(discounts.items())
        return Rewritten(text, corrected, replaced, discounted, tuple(alternatives), tokens)

    def alternative(self, typed: Sequence[Token], text: str, weight: float) -> Alternative:
        """However rare its words are, it cannot score more than `weight` times the typed ones."""
        idf, analyzer = self.dictionary.idf, self.model.analyzer
        terms = analyzer.terms(text) or analyzer.terms(text, stop_words=True)
        own = sum(idf(token.term) for token in analyzer.tokens(text))
        boost = weight * min(sum(idf(token.term) for token in typed) / own, 1)
        return Alternative(tuple(token.term for token in typed), text, tuple(terms), weight, boost)

    def _corrections(
        self, text: str, tokens: list[Token]
    ) -> tuple[list[_Replacement], list[Alternative]]:
        """A word that judged queries have taught stays, and its corrections are alternatives."""
        unheld = self.dictionary.places_of_unheld(tokens)
        lacking = [number for number in unheld if _is_word(tokens[number])]
        if not lacking:
            return [], []
        found, analyzer = self._found_otherwise(tokens, lacking), self.model.analyzer
        asked = (number for number in lacking if number not in found)
        words = ((n, Located(*analyzer.locate(text, n), tokens[n])) for n in asked)
        slips = ((number, word) for number, word in words if self._is_a_slip(text, word))
        corrections: list[_Replacement] = []
        alternatives: list[Alternative] = []
        for number, (start, end, token, _) in islice(slips, MOST_CORRECTIONS):
            is_last, is_alone = number == len(tokens) - 1, len(tokens) == 1
            readings = suggest(token.form, self.dictionary, is_last=is_last, is_alone=is_alone)
            if self.model.was_taught(token.term):
                alternatives += (self.alternative([token], *reading) for reading in readings)
            elif readings:
                first = readings[0]._replace(text=_in_case_of(text[start:end], readings[0].text))
                corrections.append(_Replacement(start, end, [first, *readings[1:]]))
        return corrections, alternatives

    def _found_otherwise(self, tokens: list[Token], asked: list[int]) -> set[int]:
        """The tokens that are part of a synonym, or of a longer word that the collection has.

        It is sure to name only those that were asked about.
        """
        found: set[int] = set()
        for match in self.model.thesaurus.matches(tokens):
            found.update(range(match.first, match.after))
        for number, token in enumerate(tokens):
            for extra, width in zip(token.extras, token.widths, strict=True):
                if self.dictionary.frequency(extra):
                    found.update(range(number, number + width))
        for number in asked if self.model.config.expands_words else ():
            if self._joinable(tokens[max(number - 1, 0) : number + 2]):
                found.add(number)
        return found

    def _is_a_slip(self, text: str, word: Located) -> bool:
        token = word.token
        if _is_in_code(text, word):
            return False
        if self._seeks_compounds and compounding.compounds_ending_with(token, self.dictionary):
            return False
        return self.dictionary.lacks(token)

    def _synonyms(
        self, text: str, tokens: list[Token]
    ) -> tuple[list[_Replacement], list[Alternative]]:
        """A synonym is written in if a rule says so, or if the collection lacks the typed words."""
        substitutions: list[_Replacement] = []
        alternatives: list[Alternative] = []
        matches = self.model.thesaurus.matches(tokens)
        located = self.model.analyzer.located(text) if matches else []
        for first, after, others, is_kept in matches:
            typed = tokens[first:after]
            held = [entry for entry in others if self._holds(self.model.analyzer.tokens(entry))]
            if is_kept and (self._holds(typed) or not held):
                alternatives += (self.alternative(typed, entry, SYNONYM_WEIGHT) for entry in held)
            else:
                readings = [Suggestion(entry, 1.0) for entry in held or others]
                substitutions.append(
                    _Replacement(located[first].start, located[after - 1].end, readings)
                )
        return substitutions, alternatives

    def _holds(self, tokens: Sequence[Token]) -> bool:
        """Whether the collection has any of these words. Stop words count only by themselves."""
        words = [token for token in tokens if token.extras or not is_stop(token.term)] or tokens
        return not all(map(self.dictionary.lacks, words))

    def _joined_words(self, tokens: list[Token]) -> Iterator[Alternative]:
        """Such as "websocket" for "web socket". It counts for both words, unless it is rare."""
        frequency, idf = self.dictionary.frequency, self.dictionary.idf
        for number, joined in self._joinable(tokens):
            typed = tokens[number].term, tokens[number + 1].term
            rarer = max(min(map(frequency, typed)), 1)
            weight = JOINED_WEIGHT * min(2 * frequency(joined.term) / rarer, 1) ** 0.25
            boost = weight * min(sum(map(idf, typed)) / idf(joined.term), 2)
            yield Alternative(typed, joined.form, (joined.term,), weight, boost)

    def _joinable(self, tokens: list[Token]) -> list[tuple[int, Token]]:
        """Where two words are one word of the collection, and that word."""
        found, dictionary = [], self.dictionary
        forms = list(map(_FORM, tokens))
        forms = list(map(add, forms, forms[1:]))
        for number in dictionary.places_of_words(forms):
            (left, right), joined = tokens[number : number + 2], dictionary.token(forms[number])
            may_join = 2 not in left.widths and not (is_stop(left.term) and is_stop(right.term))
            if may_join and joined.term not in (left.term, right.term) and _is_word(joined):
                found.append((number, joined))
        return found

    def _compounds(self, tokens: list[Token]) -> Iterator[Alternative]:
        for token in filter(_is_word, dict.fromkeys(tokens)):
            forms = compounding.compounds_ending_with(token, self.dictionary)
            forms += compounding.compounds_starting_with(token, self.dictionary)
            by_term = {self.dictionary.token(form).term: form for form in forms}
            for term, form in by_term.items():
                if term != token.term and self.dictionary.frequency(term):
                    yield self.alternative([token], form, COMPOUND_WEIGHT)

    @property
    def _seeks_compounds(self) -> bool:
        language = self.model.analyzer.language
        return self.model.config.expands_words and compounding.makes_compounds(language)


def _is_word(token: Token) -> bool:
    """Whether it is made of letters, of a script with spaces, and is no stop word."""
    return bool(token.term) and not is_stop(token.term) and bool(_LETTERS.fullmatch(token.form))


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
    pieces: list[str] = []
    done = 0
    for start, end, readings in replacements:
        pieces += (text[done:start], readings[0].text)
        done = end
    return "".join([*pieces, text[done:]])
