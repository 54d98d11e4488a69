"""What someone may have meant by a word that the collection lacks.

Candidates are the near words, the word's completions, and the word cut in two. They compete as in
a noisy channel: each scores `FREQUENCY_WEIGHT · ln(frequency) − cost`, where the cost is minus the
logarithm of how readily it turns into what was typed.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from indexer.analysis.tokens import Token, is_stop
from indexer.index.edits import LONGEST_WORD
from retriever.query.compounding import makes_compounds
from retriever.query.dictionary import Dictionary, remember

# The fewest letters that a word needs for each treatment.
ONE_EDIT_FROM = 4
TWO_EDITS_FROM = 7
COMPLETED_FROM = 4
LAST_WORD_COMPLETED_FROM = 3
_SHORTEST_HALF = 2
_SHORTEST_COMPOUND_PART = 4

MOST_SUGGESTIONS = 3
CORRECTION_WEIGHT = 0.9  # of the best suggestion, where a word that was typed rightly has 1
FREQUENCY_WEIGHT = 0.7
_LEAST_LIKELIHOOD = 0.1  # as a share of the best suggestion's
_COMPLETIONS = 5

# Any letter can be dropped, doubled or swapped in one way only, but a wrong one is one of many.
_DROPPED_DOUBLE = 0.0
_DROPPED = _DOUBLED = _SWAPPED = 0.7
_WRONG_VOWEL = 1.7
_WRONG_LETTER = 2.7
_TWO_EDITS_SAME_LETTERS = 3.5
_TWO_EDITS = 5.0
_FIRST_LETTER = 2.0  # added, since people seldom get it wrong
_MISSING_SPACE = 1.5
_UNFINISHED_LAST_WORD = 2.0
_UNFINISHED = _COMPOUND = 4.0
_VOWELS = "aeiouy"

# A short word has many neighbours, so one that the collection lacks is often a word in its own
# right: "bike" is no slip for "like". By its length, this is the most that a sure correction costs.
_SURE_COSTS = {4: _SWAPPED, 5: _WRONG_VOWEL, 6: _WRONG_LETTER, 7: _TWO_EDITS_SAME_LETTERS}
# A rare word of so many letters is taken for a slip if its neighbour is so many times commoner.
_SHARED_SLIP_FROM, _FAR_COMMONER = 5, 8
_BESIDE_RARE = 0.5  # that neighbour's weight, since what was typed may be meant


class Suggestion(NamedTuple):
    text: str  # one or two words
    weight: float
    is_doubtful: bool = False


class _Candidate(NamedTuple):
    text: str
    frequency: int
    cost: float
    share: float = 1.0  # of the weight that a correction has
    is_doubtful: bool = False

    @property
    def score(self) -> float:
        return FREQUENCY_WEIGHT * math.log(self.frequency) - self.cost


def suggest(
    word: str, dictionary: Dictionary, *, is_last: bool, is_alone: bool, is_open: bool
) -> list[Suggestion]:
    """The likeliest readings of a folded word, best first. There are none if it is near nothing."""
    if len(word) > LONGEST_WORD:
        return []
    known, key = dictionary.source.corrections, (word, is_last, is_alone, is_open)
    return remember(known, key, lambda: _likeliest(word, dictionary, *key[1:]))


def far_commoner(token: Token, dictionary: Dictionary) -> list[Suggestion]:
    """The word, if any, for which a rare one is one of the usual slips, as "recieve" is."""

    def find() -> list[Suggestion]:
        least = _FAR_COMMONER * dictionary.frequency(token.term)
        most_cost = _WRONG_VOWEL if len(token.form) >= TWO_EDITS_FROM else _SWAPPED
        for form, frequency, edits in dictionary.near(token.form, 1):
            if edits and frequency >= least and _cost_of_one_edit(token.form, form) <= most_cost:
                term = dictionary.token(form).term
                if not is_stop(term) and dictionary.frequency(term) >= least:
                    return [Suggestion(form, _BESIDE_RARE)]
        return []

    is_long = _SHARED_SLIP_FROM <= len(token.form) <= LONGEST_WORD
    return remember(dictionary.source.corrections, token.form, find) if is_long else []


def _likeliest(
    word: str, dictionary: Dictionary, is_last: bool, is_alone: bool, is_open: bool
) -> list[Suggestion]:
    candidates = [*_near_words(word, dictionary), *_completions(word, dictionary, is_last)]
    candidates += _near_starts(word, dictionary) if is_open else ()
    rival = max((candidate.score for candidate in candidates), default=-math.inf)
    candidates += _halves(word, dictionary, rival)
    chosen: dict[tuple[str, ...], _Candidate] = {}
    best = -math.inf
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        if len(chosen) == MOST_SUGGESTIONS or candidate.score < best + math.log(_LEAST_LIKELIHOOD):
            break
        tokens = dictionary.analyzer.tokens(candidate.text)
        terms = tuple(token.term for token in tokens)
        # Someone who searches for "whale" alone is not helped by the passages that say "while".
        if all(map(dictionary.holds, tokens)) and not (is_alone and all(map(is_stop, terms))):
            chosen.setdefault(terms, candidate)
            best = max(best, candidate.score)
    return [
        Suggestion(
            each.text,
            CORRECTION_WEIGHT * each.share * math.exp(each.score - best),
            each.is_doubtful,
        )
        for each in chosen.values()
    ]


def _near_words(word: str, dictionary: Dictionary) -> Iterator[_Candidate]:
    found = dictionary.near(word, 1) if len(word) >= ONE_EDIT_FROM else []
    if len(word) >= TWO_EDITS_FROM and not any(
        dictionary.holds(dictionary.token(near.form)) for near in found
    ):
        found = dictionary.near(word, 2)
    for form, frequency, edits in found:
        if edits:
            cost = _cost_of_one_edit(word, form) if edits == 1 else _cost_of_two_edits(word, form)
            yield _Candidate(form, frequency, cost, is_doubtful=_is_doubtful(word, form, cost))


def _near_starts(word: str, dictionary: Dictionary) -> Iterator[_Candidate]:
    """For a word that is unfinished and has a slip too, such as "refridg"."""
    if len(word) < ONE_EDIT_FROM:
        return
    for start in (*dictionary.near_starts(word), word[:-1]):
        cost = _cost_of_one_edit(word, start)
        for form, frequency in dictionary.starting_with(start, 1):
            yield _Candidate(
                form, frequency, cost + _UNFINISHED_LAST_WORD, 1, _is_doubtful(word, start, cost)
            )


def _is_doubtful(typed: str, meant: str, cost: float) -> bool:
    if len(typed) == ONE_EDIT_FROM < len(meant):  # "vite" is no slip for "vitae".
        return cost > _DROPPED_DOUBLE
    return cost > _SURE_COSTS.get(len(typed), math.inf)


def _cost_of_one_edit(typed: str, meant: str) -> float:
    at = next(n for n in range(len(typed) + 1) if typed[n : n + 1] != meant[n : n + 1])
    at_start = _FIRST_LETTER if at == 0 else 0.0
    if len(typed) < len(meant):
        return at_start + (_DROPPED_DOUBLE if at and meant[at] == meant[at - 1] else _DROPPED)
    if len(typed) > len(meant):
        return at_start + (_DOUBLED if at and typed[at] == typed[at - 1] else _WRONG_LETTER)
    if typed[at + 1 :] != meant[at + 1 :]:
        return at_start / 2 + _SWAPPED
    are_vowels = typed[at] in _VOWELS and meant[at] in _VOWELS
    return at_start + (_WRONG_VOWEL if are_vowels else _WRONG_LETTER)


def _cost_of_two_edits(typed: str, meant: str) -> float:
    at_start = _FIRST_LETTER if typed[0] != meant[0] else 0.0
    return at_start + (_TWO_EDITS_SAME_LETTERS if set(typed) == set(meant) else _TWO_EDITS)


def _completions(word: str, dictionary: Dictionary, is_last: bool) -> Iterator[_Candidate]:
    if len(word) >= (LAST_WORD_COMPLETED_FROM if is_last else COMPLETED_FROM):
        for form, frequency in dictionary.starting_with(word, _COMPLETIONS):
            yield _Candidate(form, frequency, _UNFINISHED_LAST_WORD if is_last else _UNFINISHED)


def _halves(word: str, dictionary: Dictionary, rival: float) -> Iterator[_Candidate]:
    """Two words that the collection has side by side or, where compounds are usual, anywhere.

    Reading passages is slow, so a pair is not sought if it could not beat the `rival` score.
    """
    cuts = range(_SHORTEST_HALF, len(word) - _SHORTEST_HALF + 1)
    firsts = dictionary.terms_of([word[:cut] for cut in cuts])
    for cut, first in zip(cuts, firsts, strict=True):
        if not dictionary.frequency(first):
            continue
        second = dictionary.token(word[cut:]).term
        if not dictionary.frequency(second) or (is_stop(first) and is_stop(second)):
            continue
        text = f"{word[:cut]} {word[cut:]}"
        most = min(dictionary.frequency(first), dictionary.frequency(second))
        if _Candidate(text, most, _MISSING_SPACE).score < rival:
            continue
        if together := dictionary.source.pair_frequency(first, second):
            yield _Candidate(text, together, _MISSING_SPACE)
        elif (
            makes_compounds(dictionary.analyzer.language)
            and min(cut, len(word) - cut) >= _SHORTEST_COMPOUND_PART
            and not (is_stop(first) or is_stop(second))
        ):
            yield _Candidate(text, 1, _COMPOUND, share=0.5)
