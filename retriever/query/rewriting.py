"""Rewrite a query's words for one collection: corrections, synonyms, joined words and compounds.

A correction takes the place of the word in the text, so that every later step sees it. Other
readings become alternatives, which add terms of less weight than the words that they stand for.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from operator import attrgetter
from typing import NamedTuple

import regex

from indexer.analysis.folding import UNSPACED
from indexer.analysis.tokens import Located, Token, is_stop
from indexer.model.analyzed_query import Alternative
from indexer.model.model import Model
from retriever.query import compounding
from retriever.query.completions import Completer, Completions
from retriever.query.dictionary import Dictionary
from retriever.query.spelling import Suggestion, far_commoner, suggest

MOST_CORRECTIONS = 8  # words that are looked up in one query
LONGEST_REWRITTEN = 64  # words; a longer query is a document, and only its synonyms are added

SYNONYM_WEIGHT = 0.9
JOINED_WEIGHT = 0.75
COMPOUND_WEIGHT = 0.25

_SURELY_LONG = 2_000  # characters, which need not be analysed to be known as a document
# A word that one or two passages hold may be their slip too. Among many words, that matters little.
_RARE, _FEW_WORDS = frozenset((1, 2)), 10
_LONGEST_ACRONYM = _SHORT_NAME = 5
_LEAST_STRENGTH = 0.05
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
    prefix: Completions | None = None  # of the last word, if that may be unfinished
    suggested: str | None = None  # the typed text with its doubtful corrections too, if it has any
    doubtful: tuple[str, ...] = ()  # their terms, which only help to rank what other words find
    runners_up: tuple[str, ...] = ()  # the texts of the alternatives that a correction beat


class _Replacement(NamedTuple):
    start: int
    end: int
    readings: Sequence[Suggestion]  # the first is written into the text


@dataclass(slots=True)
class Rewriter:
    model: Model
    dictionary: Dictionary
    corrects: bool  # whether words that the collection lacks are corrected and completed
    completer: Completer | None = None  # if the query's last word may be unfinished

    def rewrite(self, text: str, *, is_last: bool = True) -> Rewritten:
        """`is_last` says whether the text ends the query."""
        analyzer = self.model.analyzer
        if len(text) > _SURELY_LONG and not self.model.settings.synonyms:
            return Rewritten(text)
        tokens = analyzer.tokens(text)
        is_short = len(tokens) <= LONGEST_REWRITTEN and len(text) <= _SURELY_LONG
        corrections: list[_Replacement] = []
        alternatives: list[Alternative] = []
        doubts: list[_Replacement] = []
        is_open = bool(self.completer and is_last and is_short and text[-1:].strip())
        prefix = (
            self.completer.complete(text, tokens, self.dictionary)
            if self.completer and is_open
            else None
        )
        if is_short and self.corrects:
            whole = tokens[: -prefix.width] if prefix else tokens
            frequencies = self.dictionary.frequencies(whole)
            if 0 in frequencies:
                corrections, doubts, alternatives = self._corrections(text, tokens, whole, is_open)
            if len(tokens) <= _FEW_WORDS and not _RARE.isdisjoint(frequencies):
                alternatives += self._shared_slips(whole, frequencies)
        suggested = _replaced(text, sorted(corrections + doubts)) if doubts else None
        guesses = self._guesses(text, tokens, doubts) if doubts else []
        corrected: str | None = None
        replaced: tuple[str, ...] = ()
        if corrections:
            replaced = tuple([text[start:end] for start, end, _ in corrections])
            text = corrected = _replaced(text, corrections)
            tokens = analyzer.tokens(text)
            if self.completer and is_open and not prefix:  # The mended word may go on too.
                prefix = self.completer.complete(text, tokens, self.dictionary)
        has_synonyms = self.model.settings.synonyms
        substitutions, expansions = self._synonyms(text, tokens) if has_synonyms else ([], [])
        if substitutions:
            text = _replaced(text, substitutions)
            tokens = analyzer.tokens(text)
        discounts: dict[str, float] = {}
        for _, _, (first, *others) in (*corrections, *substitutions):
            written = analyzer.tokens(first.text)
            discounts |= dict.fromkeys(analyzer.terms(first.text), first.weight)
            alternatives += (self.alternative(written, *other[:2]) for other in others)
        if is_short and self.model.config.expands_words:
            if places := self.dictionary.joins(tokens):
                expansions += self._joined_words(tokens, places)
            expansions += self._compounds(tokens) if self._seeks_compounds else ()
        for other in expansions:  # What comes of a correction is no surer than it is.
            discount = min(discounts.get(term, 1) for term in other.typed)
            alternatives.append(other._replace(boost=other.boost * discount))
        words = Rewritten(
            text, corrected, replaced, tuple(discounts.items()), (*alternatives, *guesses), tokens
        )
        if corrections or doubts:
            words = words._replace(
                suggested=suggested,
                doubtful=tuple([term for guess in guesses for term in guess.terms]),
                runners_up=tuple(
                    [other.text for each in corrections for other in each.readings[1:]]
                ),
            )
        return self._with_prefix(words, tokens, prefix) if prefix else words

    def _with_prefix(self, words: Rewritten, tokens: list[Token], prefix: Completions) -> Rewritten:
        """The completions take the last word's place, or stand beside it if it is whole."""
        before, last = tokens[: -prefix.width], tokens[-1]
        if not prefix.forms[-1].endswith(last.form):  # A synonym has replaced it.
            return words
        prefix.forms[:-1] = map(_FORM, before)
        if prefix.strength == 1:
            tokens = [*before, Token(prefix.forms[-1], prefix.term)]
            moved = [
                other._replace(typed=(*other.typed[:-1], prefix.term))
                if other.typed[-1] == last.term
                else other
                for other in words.alternatives
            ]
            return words._replace(tokens=tokens, alternatives=tuple(moved), prefix=prefix)
        # It keeps some weight, since a passage that scores nothing is no hit.
        strength = prefix.strength = max(prefix.strength, _LEAST_STRENGTH)
        typed = tuple(token.term for token in tokens[-prefix.width :])
        longer = Alternative(typed, prefix.term, (prefix.term,), strength, strength)
        return words._replace(alternatives=(*words.alternatives, longer), prefix=prefix)

    def alternative(self, typed: Sequence[Token], text: str, weight: float) -> Alternative:
        """However rare its words are, it cannot score more than `weight` times the typed ones."""
        idf, analyzer = self.dictionary.idf, self.model.analyzer
        terms = analyzer.terms(text) or analyzer.terms(text, stop_words=True)
        own = sum(idf(token.term) for token in analyzer.tokens(text))
        boost = weight * min(sum(idf(token.term) for token in typed) / own, 1)
        return Alternative(tuple(token.term for token in typed), text, tuple(terms), weight, boost)

    def _shared_slips(self, tokens: list[Token], frequencies: list[int]) -> list[Alternative]:
        return [
            self.alternative([token], *commoner[:2])
            for token in compress(tokens, map(_RARE.__contains__, frequencies))
            if _is_word(token)
            for commoner in far_commoner(token, self.dictionary)
        ]

    def _corrections(
        self, text: str, tokens: list[Token], whole: list[Token], is_open: bool
    ) -> tuple[list[_Replacement], list[_Replacement], list[Alternative]]:
        """The sure and the doubtful corrections of the `whole` words, and alternatives.

        A word that judged queries have taught stays as it is.
        """
        dictionary, analyzer = self.dictionary, self.model.analyzer
        alternatives: list[Alternative] = []
        unheld = dictionary.places_of_unheld(whole)
        lacking = [number for number in unheld if _is_word(tokens[number])]
        if not lacking:
            return [], [], alternatives
        found = self._found_otherwise(tokens, lacking)
        asked = (number for number in lacking if number not in found)
        words = ((n, Located(*analyzer.locate(text, n), tokens[n])) for n in asked)
        slips = ((number, word) for number, word in words if self._is_a_slip(text, word))
        corrections: dict[int, _Replacement] = {}
        for number, (start, end, token, _) in islice(slips, MOST_CORRECTIONS):
            is_last, is_alone = number == len(tokens) - 1, len(tokens) == 1
            place = {
                "is_last": is_last,
                "is_alone": is_alone,
                "is_open": is_open and end == len(text),
            }
            readings = suggest(token.form, dictionary, **place)
            if self.model.was_taught(token.term):
                alternatives += (self.alternative([token], *reading[:2]) for reading in readings)
            elif readings:
                corrections[number] = _Replacement(start, end, readings)
        terms = [token.term for token in tokens]
        for number, correction in corrections.items():
            terms[number] = dictionary.token(correction.readings[0].text).term
        sure: list[_Replacement] = []
        doubtful: list[_Replacement] = []
        for number, (start, end, ranked) in corrections.items():
            fitting = self._fitting(terms, number, ranked)
            first = fitting or ranked[0]
            others = [reading for reading in ranked if reading is not first]
            typed = text[start:end]
            first = Suggestion(_in_case_of(typed, first.text), ranked[0].weight)
            # "Peru" is a name, and not the start of "Perunit".
            is_name = typed.istitle() and len(typed) <= _SHORT_NAME and first.text.startswith(typed)
            is_sure = fitting or not (ranked[0].is_doubtful or is_name)
            (sure if is_sure else doubtful).append(_Replacement(start, end, [first, *others]))
        return sure, doubtful, alternatives

    def _fitting(
        self, terms: list[str], number: int, readings: Sequence[Suggestion]
    ) -> Suggestion | None:
        """The likeliest reading that some passage has next to a word beside it in the query."""
        if len(readings) == 1 and not readings[0].is_doubtful:
            return None
        together = self.dictionary.source.pair_frequency
        before, after = (
            [term for term in some if term and not is_stop(term)]
            for some in (terms[max(number - 1, 0) : number], terms[number + 1 : number + 2])
        )
        for reading in readings if before or after else ():
            own = self.dictionary.token(reading.text).term
            if not own or is_stop(own):  # Two words, or a stop word, are beyond this test.
                break
            if any(together(t, own) for t in before) or any(together(own, t) for t in after):
                return reading
        return None

    def _guesses(
        self, text: str, tokens: list[Token], doubts: list[_Replacement]
    ) -> list[Alternative]:
        """Doubtful corrections may order what the other words find, but find nothing alone."""
        if not any(not is_stop(token.term) and self.dictionary.holds(token) for token in tokens):
            return []
        return [
            self.alternative(self.model.analyzer.tokens(text[start:end]), *reading[:2])
            for start, end, readings in doubts
            for reading in readings
        ]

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
            near = tokens[max(number - 1, 0) : number + 2]
            if any(self._joined_words(near, self.dictionary.joins(near))):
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

    def _joined_words(self, tokens: list[Token], places: list[int]) -> Iterator[Alternative]:
        """Such as "websocket" for "web socket". It counts for both words, unless it is rare."""
        frequency, idf = self.dictionary.frequency, self.dictionary.idf
        for left, right in (tokens[number : number + 2] for number in places):
            typed, joined = (left.term, right.term), self.dictionary.token(left.form + right.form)
            if joined.term in typed or not _is_word(joined):
                continue
            rarer = max(min(map(frequency, typed)), 1)
            weight = JOINED_WEIGHT * min(2 * frequency(joined.term) / rarer, 1) ** 0.25
            boost = weight * min(sum(map(idf, typed)) / idf(joined.term), 2)
            yield Alternative(typed, joined.form, (joined.term,), weight, boost)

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
