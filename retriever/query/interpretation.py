"""Turn a parsed query into the words that rank, and the condition that every hit must meet."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from indexer.analysis.tokens import Token, is_stop
from indexer.model.analyzed_query import Alternative
from retriever.query.parser import QuerySyntaxError
from retriever.query.rewriting import Rewriter, Rewritten
from retriever.query.tree import Boolean, Field, Phrase, Prefix, Query, Step, Terms, Text

MOST_COMPLETIONS = 1_024  # words that all the prefixes of one query may stand for
MOST_PLACED_WORDS = 100  # of one query, which the postings cannot settle and the text is read for

Queries = tuple[Query, ...]


class Interpretation(NamedTuple):
    words: Rewritten
    condition: Query | None  # its leaves are all `Terms`
    bare_words: str  # those that are no part of it


def interpret(text: str, tree: Boolean, rewriter: Rewriter) -> Interpretation:
    """`tree` is the parsed `text`. Its outermost bare words are no condition, as in plain text."""
    interpreter = _Interpreter(text, rewriter)
    condition = interpreter.boolean(tree.must, (), tree.must_not, _Scope())
    stop_words = interpreter.stop_words()
    bare_words = " ".join(interpreter.add_bare_words(tree))
    words = interpreter.words()
    if stop_words:
        words = words._replace(alternatives=words.alternatives + stop_words)
    return Interpretation(words, condition, bare_words)


class _Scope(NamedTuple):
    is_excluded: bool = False
    is_in_field: bool = False


class _Interpreter:
    def __init__(self, text: str, rewriter: Rewriter) -> None:
        self._text = text
        self._rewriter = rewriter
        self._dictionary = rewriter.dictionary
        self._tokens = rewriter.dictionary.analyzer.tokens
        self._ranked: list[tuple[Text | Phrase | Prefix, Rewritten]] = []
        self._completions = self._placed_words = 0

    def words(self) -> Rewritten:
        """What is not excluded, in the order in which it was typed."""
        ranked = sorted(self._ranked, key=lambda pair: pair[0].start)
        parts = [part for _, part in ranked]
        corrected = suggested = self._text
        for leaf, part in reversed(ranked):
            corrected = self._written(corrected, leaf, part.corrected)
            suggested = self._written(suggested, leaf, part.suggested or part.corrected)

        def joined(name: str) -> tuple:
            return tuple(chain.from_iterable(getattr(part, name) for part in parts))

        return Rewritten(
            " ".join(part.text for part in parts),
            corrected if corrected != self._text else None,
            joined("replaced"),
            joined("discounts"),
            joined("alternatives"),
            [token for part in parts for token in part.tokens or self._tokens(part.text)],
            parts[-1].prefix if parts else None,
            suggested if suggested != corrected else None,
            joined("doubtful"),
            joined("runners_up"),
        )

    def stop_words(self) -> tuple[Alternative, ...]:
        """The clauses so far that are only stop words. What meets one must score, to be a hit."""
        clauses = ((part.text, self._tokens(part.text)) for _, part in self._ranked)
        return tuple(
            self._rewriter.alternative(tokens, text, 1.0)
            for text, tokens in clauses
            if tokens and all(is_stop(token.term) for token in tokens)
        )

    def add_bare_words(self, group: Boolean) -> list[str]:
        """Returns their texts, as they are rewritten."""
        texts = []
        for query in group.should:
            if isinstance(query, Boolean):
                texts += self.add_bare_words(query)
            elif isinstance(query, Text):
                is_last = query.start + len(query.text) == len(self._text)
                words = self._rewriter.rewrite(query.text, is_last=is_last)
                self._ranked.append((query, words))
                texts.append(words.text)
        return texts

    def boolean(
        self, must: Queries, should: Queries, must_not: Queries, scope: _Scope
    ) -> Query | None:
        """None if no clause has a word in it. A lone clause stands for itself."""
        must = must and self._conditions(must, scope)
        should = should and self._conditions(should, scope)
        if must_not:
            must_not = self._conditions(must_not, scope._replace(is_excluded=not scope.is_excluded))
        if must_not or len(must) + len(should) > 1:
            return Boolean(must, should, must_not)
        return next(iter(must + should), None)

    def _conditions(self, queries: Queries, scope: _Scope) -> Queries:
        found = [condition for query in queries if (condition := self._condition(query, scope))]
        return tuple(dict.fromkeys(found) if len(found) > 1 else found)

    def _condition(self, query: Query, scope: _Scope) -> Query | None:
        """None for a clause with no word in it, such as "" or +%, which is then left out."""
        match query:
            case Boolean(must, should, must_not):
                return self.boolean(must, should, must_not, scope)
            case Field(name, within):
                condition = self._condition(within, scope._replace(is_in_field=True))
                return condition and Field(name, condition)
            case Terms():
                return query
        if not (tokens := self._tokens(query.text)):
            return None
        if isinstance(query, Prefix):
            words, choices = self._prefix(query, tokens)
        elif isinstance(query, Phrase):
            words, choices = Rewritten(query.text), [_sequence(tokens)]
        else:
            words = Rewritten(query.text)
            if not scope.is_excluded:
                words = self._rewriter.rewrite(query.text, is_last=False)
            choices = self._any_word(query, words)
        self._count_placed_words(query, choices, scope)
        if not scope.is_excluded:
            self._ranked.append((query, words))
        return choices[0] if len(choices) == 1 else Boolean(should=tuple(choices))

    def _any_word(self, typed: Text, words: Rewritten) -> list[Terms]:
        """A single word stays whole, even if a correction or a synonym has made it two."""
        texts = [words.text] if len(typed.text.split()) == 1 else words.text.split()
        whole = tuple(token.term for token in self._tokens(words.text))
        texts += (
            other.text
            for other in words.alternatives
            if (len(texts) > 1 or other.typed == whole) and other.terms[0] not in words.doubtful
        )
        sequences = [
            _sequence(tokens) for tokens in map(self._tokens, dict.fromkeys(texts)) if tokens
        ]
        steps = [
            step for each in sequences if len(each.positions) == 1 for step in each.positions[0]
        ]
        longer = [each for each in sequences if len(each.positions) > 1]
        return [Terms((tuple(steps),)), *longer] if steps else longer

    def _prefix(self, prefix: Prefix, tokens: list[Token]) -> tuple[Rewritten, list[Terms]]:
        """In `WebSoc*`, "soc" is a prefix after the word "web", and "websoc" is one as well."""
        readings = {
            "".join(token.form for token in tokens): tokens[:0],
            tokens[-1].form: tokens[:-1],
        }
        conditions, texts = [], []
        for start, before in readings.items():
            completions = self._complete(start, prefix)
            steps = tuple((term, 1) for term in completions)
            conditions.append(Terms((*_sequence(before).positions, steps), start))
            lead = "".join(f"{token.form} " for token in before)
            texts += [(lead, form) for form in completions.values()]
        if not texts:
            return Rewritten(prefix.text), conditions
        # The commonest completion stands in the text, and no other can score more than it does.
        lead, commonest = min(texts, key=lambda pair: is_stop(self._dictionary.token(pair[1]).term))
        written = self._tokens(commonest)
        others = [form for _, form in texts if form != commonest]
        alternatives = tuple(self._rewriter.alternative(written, form, 1.0) for form in others)
        return Rewritten(lead + commonest, alternatives=alternatives), conditions

    def _complete(self, start: str, prefix: Prefix) -> dict[str, str]:
        """Each term of a word that starts so, with its commonest such word; the commonest first."""
        words = self._dictionary.starting_with(start, MOST_COMPLETIONS + 1)
        self._completions += len(words)
        if self._completions > MOST_COMPLETIONS:
            raise QuerySyntaxError(
                f"the prefixes stand for more words than the limit of {MOST_COMPLETIONS:,}; "
                "type more letters before the *",
                self._text,
                prefix.start,
            )
        forms: dict[str, str] = {}
        for word in words:
            # A code such as a hash is one token in the text, whatever its case does to it here.
            forms.setdefault(self._dictionary.token(word.form).term or word.form, word.form)
        return {
            term: form
            for term, form in forms.items()
            if is_stop(term) or self._dictionary.frequency(term)
        }

    def _count_placed_words(
        self, leaf: Text | Phrase | Prefix, choices: list[Terms], scope: _Scope
    ) -> None:
        has_stop_words = self._rewriter.model.config.stop_words
        for terms in choices:
            if scope.is_in_field or terms.needs_text(has_stop_words):
                self._placed_words += len(terms.positions)
        if self._placed_words > MOST_PLACED_WORDS:
            raise QuerySyntaxError(
                "the phrases, prefixes and fields have more words than the limit of "
                f"{MOST_PLACED_WORDS}; use fewer",
                self._text,
                leaf.start,
            )

    def _written(self, text: str, leaf: Text | Phrase | Prefix, corrected: str | None) -> str:
        """A word that was cut in two is quoted, so that its operator still covers both halves."""
        if corrected is None:
            return text
        if text[: leaf.start].endswith(("+", ":")) and " " in corrected:
            corrected = f'"{corrected}"'
        return text[: leaf.start] + corrected + text[leaf.start + len(leaf.text) :]


def _sequence(tokens: Sequence[Token]) -> Terms:
    return Terms(tuple(map(_steps, tokens)))


def _steps(token: Token) -> tuple[Step, ...]:
    if not token.extras:
        return ((token.term, 1),)
    extras = tuple(zip(token.extras, token.widths, strict=True))
    # An extra that spells out more than the token does, as "notepad++", is what was typed.
    fuller = tuple(
        (term, width)
        for term, width in extras
        if width == 1 and term.startswith(token.form) and term != token.form
    )
    return fuller or ((token.term, 1), *extras)
