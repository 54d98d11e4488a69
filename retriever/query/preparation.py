"""From a query as it was typed to the query that is planned, and the condition on its hits."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import regex

from indexer.analysis.folding import UNSPACED
from indexer.analysis.layout import BODY, TITLE, WRITTEN
from indexer.analysis.tokens import Token, is_stop
from indexer.fields.metadata import field_name
from indexer.model.analyzed_query import AnalyzedQuery, analyze_tokens
from indexer.model.model import Model
from retriever.query.completions import Completer
from retriever.query.dictionary import Dictionary, WordSource
from retriever.query.interpretation import interpret
from retriever.query.parser import QuerySyntaxError, is_plain, parse
from retriever.query.request import Request
from retriever.query.rewriting import Rewriter, Rewritten
from retriever.query.tree import Boolean, Query

# The ways in which a document may hold one word of a query. Each needs all of its terms.
Readings: TypeAlias = Sequence[tuple[str, ...]]

_NONE = np.zeros(0, np.float32)  # the encoding under a model that has no encoder
# A short query has at most so many words, or one fewer besides its stop words. A long one has more.
_SHORT_QUERY, _LONG_QUERY = 4, 8
_QUESTION = re.compile(
    r"[?？؟]\s*$|^\s*(¿|(how|what|when|where|which|who|why|can|should|do|does|did|is|are|was)\s)",
    re.IGNORECASE,
)
_INITIALS = frozenset("bcdfghjklmnpqrtvwxz")  # They are stop words, but "vitamin d" needs its d.
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_MINUS_OF_NUMBER = re.compile(r"(?<!\S)-(?=\d)")


class PreparedQuery(NamedTuple):
    typed: str
    words: Rewritten
    condition: Query | None = None
    bare_words: str | None = None  # under the query syntax, those that are no part of the condition
    is_guess: bool = False  # whether `words` are only what is suggested, so that no hit matches

    @property
    def encoder_text(self) -> str:
        """An encoder may know a word that the collection lacks, so it reads the typed one too."""
        text = self._finished(self.words.text) if self.words.prefix else self.words.text
        return " ".join((text, *self.words.replaced))

    @property
    def completed(self) -> str | None:
        """The text with its last word finished, if that can hardly be another."""
        prefix, text = (
            None if self.is_guess else self.words.prefix,
            self.words.corrected or self.typed,
        )
        return (
            whole if prefix and prefix.is_sure and (whole := self._finished(text)) != text else None
        )

    @property
    def names(self) -> list[str]:
        """The texts whose pins and marks apply."""
        return [text for text in (self.typed, self.words.corrected, self.completed) if text]

    @property
    def has_required_clause(self) -> bool:
        condition = self.condition
        return bool(
            condition.must or condition.should if isinstance(condition, Boolean) else condition
        )

    def analyzed(self, model: Model, encoding: np.ndarray | None = None) -> AnalyzedQuery:
        """Its `text` is the one that feedback was given on, or else the one that was typed."""
        if encoding is None:
            has_encoder = model.settings.encoder is not None
            encoding = model.encode([self.encoder_text], query=True)[0] if has_encoder else _NONE
        words, name = self.words, self.typed
        if (words.corrected or words.prefix) and (verdicts := model.supervised.verdicts):
            name = next((n for n in self.names if verdicts.about(model.analyzer, n)), name)
        query = analyze_tokens(
            model, words.tokens or model.analyzer.tokens(words.text), encoding, name
        )
        if prefix := words.prefix:
            if prefix.likeliest and prefix.term in query.terms:  # That word lends it its factor.
                lent = [*query.tokens[:-1], *model.analyzer.tokens(prefix.likeliest)[:1]]
                other = analyze_tokens(model, lent, encoding, name)
                if len(other.terms) == len(query.terms):
                    query = other._replace(tokens=query.tokens, terms=query.terms)
            query = query._replace(prefix=prefix)
        if words.discounts or words.alternatives:
            return query._replace(discounts=words.discounts, alternatives=words.alternatives)
        return query

    def required_words(self, model: Model, match: str | None) -> tuple[list[Readings], int]:
        """The words of which a match holds the most, and the fewest that will do.

        There are none if any one is enough, as for a question, whose answer has other words.
        """
        words, prefix = self.words, self.words.prefix
        tokens = words.tokens or model.analyzer.tokens(words.text)
        is_open = [bool(prefix) and place == len(tokens) - 1 for place in range(len(tokens))]
        bare = None if self.bare_words is None else model.analyzer.terms(self.bare_words)
        initials = _INITIALS if model.config.stop_words else ()
        wanted = [
            token
            for token, is_typed in zip(tokens, is_open, strict=True)
            if is_typed
            or (token.term in bare if bare is not None else not is_stop(token.term))
            or (token.form in initials and bare is None)
        ] or (tokens if bare is None else [])
        size = _size(wanted)
        if match == "any" or (not match and (size > _LONG_QUERY or _QUESTION.search(self.typed))):
            return [], 1
        readings: dict[str, list[tuple[str, ...]]] = {
            token.term: [(token.term,)] for token in wanted
        }
        others: list[tuple[Sequence[str], tuple[str, ...]]] = [
            ([covered.term for covered in tokens[place : place + width]], (extra,))
            for place, token in enumerate(tokens)
            for extra, width in zip(token.extras, token.widths, strict=True)
        ]
        others += [
            (other.typed, other.terms)
            for other in words.alternatives
            if other.text not in words.runners_up and other.terms[0] not in words.doubtful
        ]
        for typed, terms in others:
            for term in readings.keys() & typed:
                readings[term].append(terms)
        is_short = size <= _SHORT_QUERY - 1 or _size(tokens) <= _SHORT_QUERY
        return list(readings.values()), 1 if is_short and not match else len(readings)

    def _finished(self, text: str) -> str:
        prefix = self.words.prefix
        assert prefix
        return text + (prefix.likeliest or "")[len(prefix.forms[-1]) :]


def prepare(
    text: str,
    model: Model,
    source: WordSource,
    request: Request,
    completer: Completer | None = None,
) -> PreparedQuery:
    """In a text that is still being typed, unsound syntax is plain text, and "-18" is a number."""
    rewriter = Rewriter(model, Dictionary(model.analyzer, source), request.typos, completer)
    if request.syntax:
        try:
            tree = parse(_MINUS_OF_NUMBER.sub(" ", text) if completer else text, field_names(model))
            if not is_plain(tree):
                return PreparedQuery(text, *interpret(text, tree, rewriter))
        except QuerySyntaxError:
            if not completer:
                raise
    words = rewriter.rewrite(text)
    if completer and words.suggested and not words.doubtful:  # Nothing else would be found.
        guess = rewriter.rewrite(words.suggested)._replace(
            corrected=None, suggested=words.suggested
        )
        return PreparedQuery(text, guess, is_guess=True)
    return PreparedQuery(text, words)


def _size(tokens: list[Token]) -> float:
    """In words. A token of a script without spaces is half of one."""
    return sum(0.5 if _UNSPACED.match(token.form) else 1 for token in tokens)


def field_names(model: Model) -> dict[str, str]:
    """The searched fields, by each name that a query may call them."""
    settings = model.settings
    names = {name: name for name in model.config.field_weights if name != WRITTEN}
    for name in ("text", *settings.text_field):
        names.setdefault(field_name(name), BODY)
    if settings.title_field:
        names.setdefault(field_name(settings.title_field), TITLE)
    return names
