"""Read the query language into a tree.

    group        = { alternatives }
    alternatives = conjunction { "OR" conjunction }
    conjunction  = clause { "AND" clause }
    clause       = [ "+" | "-" | "NOT" ] [ name ":" ] ( word | word "*" | phrase | "(" group ")" )

A bare word only ranks, as in plain text. Whatever is written with syntax is a condition. A sign,
a quotation mark or a parenthesis is an operator only at the edge of a word, so `e-mail`, `C++`,
`--force`, `print()`, `5"` and `https://example.org` are words.
"""

import re
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from corpora.errors import InputError
from retriever.query.tree import Boolean, Field, Phrase, Prefix, Query, Text

MOST_NESTING = 20  # levels of parentheses
MOST_CLAUSES = 1_000  # words, prefixes, phrases and groups

_CLOSING_QUOTES = {'"': '"”“', "“": '”"“', "”": '”"', "„": '“”"', "«": "»"}
_CLOSING_QUOTE = {mark: re.compile(f"[{closing}]") for mark, closing in _CLOSING_QUOTES.items()}
_START_OF_CLAUSE = r"""[^\s)+\-*>=<.,;:!?]|\.\w"""
_LEXEME = re.compile(
    rf"""(?P<open>\() | (?P<close>\))
    | (?P<quote>[{"".join(_CLOSING_QUOTES)}])
    | (?P<sign>[+-])(?={_START_OF_CLAUSE})
    | (?P<field>[^\W\d][\w.-]{{0,99}}):(?![/\\])(?={_START_OF_CLAUSE})
    | \S""",
    re.VERBOSE,
)
_WORD_PIECE = re.compile(r"[^\s()]+|[()]")
_PREFIX = re.compile(r"([^*]*[^*.,;:!?])\*[.,;:!?]*")
_KEYWORDS = ("AND", "OR", "NOT")
_CONTEXT = 30  # characters that a message shows on either side of the place


class QuerySyntaxError(InputError):
    """The query cannot be read. `position` is the offset of the character at fault."""

    def __init__(self, problem: str, query: str, position: int) -> None:
        super().__init__(problem, query, position)
        self.problem, self.query, self.position = problem, query, position

    def __str__(self) -> str:
        start, end = max(self.position - _CONTEXT, 0), self.position + _CONTEXT
        before = ("..." if start else "") + self.query[start : self.position]
        after = self.query[self.position : end] + ("..." if end < len(self.query) else "")
        shown = "".join(c if c.isprintable() else " " for c in f"{before}▶{after}")
        return f"at character {self.position + 1} of the query ({shown}): {self.problem}"


def parse(text: str, fields: Mapping[str, str]) -> Boolean:
    """The tree of a query. `fields` gives the field for each name that may stand before a colon."""
    return _Parser(text, fields).query()


def looks_like_syntax(text: str, fields: Mapping[str, str]) -> bool:
    """Whether the text is sound in the query language, and means something else there."""
    try:
        return not is_plain(parse(text, fields))
    except QuerySyntaxError:
        return False


class _Lexeme(NamedTuple):
    kind: str  # "word", "phrase", "field", "end", or the operator as it is written
    text: str
    start: int


class _Role(IntEnum):
    """They are in the order of a `Boolean`'s members."""

    REQUIRED = 0
    OPTIONAL = 1
    EXCLUDED = 2


class _Clause(NamedTuple):
    role: _Role
    query: Query


class _Parser:
    def __init__(self, text: str, fields: Mapping[str, str]) -> None:
        self._text = text
        self._fields = fields
        self._lexemes = _lexemes(text)
        self._next = self._end = _Lexeme("end", "", len(text))
        self._depth = self._clauses = 0
        self._in_field = False

    def query(self) -> Boolean:
        self._take()
        query = self._group()
        if self._next.kind == ")":
            raise self._error(self._next, "this parenthesis was never opened; remove it")
        return query

    def _group(self) -> Boolean:
        clauses: list[_Clause] = []
        while self._next.kind not in (")", "end"):
            clause = self._alternatives()
            if clauses and (run := self._run_of_words(clauses[-1], clause)):
                clauses[-1] = _Clause(_Role.OPTIONAL, run)
            else:
                clauses.append(clause)
        return _combined(clauses)

    def _run_of_words(self, left: _Clause, right: _Clause) -> Text | None:
        """Bare words stay together as one text, since a synonym may span several."""
        match left, right:
            case (_Role.OPTIONAL, Text() as first), (_Role.OPTIONAL, Text() as last):
                return Text(self._text[first.start : last.start + len(last.text)], first.start)
        return None

    def _alternatives(self) -> _Clause:
        clauses = [self._conjunction(None)]
        while self._next.kind == "OR":
            clauses.append(self._conjunction(self._take()))
        if len(clauses) == 1:
            return clauses[0]
        return _Clause(_Role.REQUIRED, Boolean(should=tuple(map(_as_query, clauses))))

    def _conjunction(self, operator: _Lexeme | None) -> _Clause:
        clauses = [self._clause(operator)]
        while self._next.kind == "AND":
            clauses.append(self._clause(self._take()))
        if len(clauses) == 1:
            return clauses[0]
        required = [
            c._replace(role=_Role.REQUIRED) if c.role is _Role.OPTIONAL else c for c in clauses
        ]
        return _Clause(_Role.REQUIRED, _combined(required))

    def _clause(self, operator: _Lexeme | None) -> _Clause:
        if self._next.kind in ("+", "-", "NOT"):
            sign = self._take()
            role = _Role.REQUIRED if sign.kind == "+" else _Role.EXCLUDED
            return _Clause(role, self._operand(sign))
        query = self._operand(operator)
        return _Clause(_Role.OPTIONAL if is_plain(query) else _Role.REQUIRED, query)

    def _operand(self, operator: _Lexeme | None) -> Query:
        lexeme = self._take()
        if lexeme.kind == "field":
            return self._field(lexeme)
        if lexeme.kind == "(":
            return self._parenthesised(lexeme)
        if lexeme.kind in ("word", "phrase"):
            return self._leaf(lexeme)
        if operator is None:
            raise self._error(
                lexeme,
                f"{lexeme.text} needs a word before it; to search for it, write it in lower case",
            )
        written = operator.text + ":" * (operator.kind == "field")
        raise self._error(operator, f"{written} needs a word, a phrase or a group after it")

    def _field(self, lexeme: _Lexeme) -> Field:
        fields = {name.casefold(): field for name, field in self._fields.items()}
        name = fields.get(lexeme.text.casefold())
        if name is None:
            raise self._error(
                lexeme,
                f"there is no searched field {lexeme.text!r}; choose from "
                f"{', '.join(fields)}. Use a filter for metadata, or quote the word",
            )
        if self._in_field:
            raise self._error(lexeme, "a field cannot be named inside another field")
        self._in_field = True
        query = self._operand(lexeme)
        self._in_field = False
        return Field(name, query)

    def _parenthesised(self, opening: _Lexeme) -> Boolean:
        self._depth += 1
        if self._depth > MOST_NESTING:
            raise self._error(
                opening, f"parentheses are nested deeper than the limit of {MOST_NESTING}"
            )
        group = self._group()
        if self._take().kind != ")":
            raise self._error(opening, "this parenthesis is never closed; add ) or remove it")
        self._depth -= 1
        self._count(opening)
        return group

    def _leaf(self, lexeme: _Lexeme) -> Query:
        self._count(lexeme)
        if lexeme.kind == "phrase":
            return Phrase(lexeme.text, lexeme.start)
        if prefix := _PREFIX.fullmatch(lexeme.text):
            return Prefix(prefix[1], lexeme.start)
        return Text(lexeme.text, lexeme.start)

    def _count(self, lexeme: _Lexeme) -> None:
        self._clauses += 1
        if self._clauses > MOST_CLAUSES:
            raise self._error(
                lexeme,
                f"the query has more words, phrases and groups than the limit of {MOST_CLAUSES:,}; "
                "shorten it, or search for it as plain text",
            )

    def _take(self) -> _Lexeme:
        taken, self._next = self._next, next(self._lexemes, self._end)
        return taken

    def _error(self, lexeme: _Lexeme, problem: str) -> QuerySyntaxError:
        return QuerySyntaxError(problem, self._text, lexeme.start)


def _lexemes(text: str) -> Iterator[_Lexeme]:
    end, follows_operator = 0, False
    calls = 0  # parentheses that were opened inside a word, as in f(a, b), and are still open
    while match := _LEXEME.search(text, end):
        start, end = match.span()
        if match["quote"]:
            end = _closing_quote(text, start) + 1
            yield _Lexeme("phrase", text[start + 1 : end - 1], start + 1)
        elif match["field"]:
            yield _Lexeme("field", match["field"], start)
        elif match["sign"] or (match.lastgroup and not calls):
            yield _Lexeme(match[0], match[0], start)
        else:
            end, calls = _end_of_word(text, start, calls)
            word = text[start:end]
            is_keyword = word in _KEYWORDS and not follows_operator
            yield _Lexeme(word if is_keyword else "word", word, start)
        follows_operator = match.lastgroup in ("sign", "field")


def _closing_quote(text: str, start: int) -> int:
    closing = _CLOSING_QUOTE[text[start]].search(text, start + 1)
    if closing is None:
        raise QuerySyntaxError(
            "this quotation mark is never closed; add another or remove it", text, start
        )
    return closing.start()


def _end_of_word(text: str, start: int, calls: int) -> tuple[int, int]:
    """Where a space or the close of a group ends the word, and how many calls are then open."""
    end = start
    while piece := _WORD_PIECE.match(text, end):
        if piece[0] == ")" and not calls:
            break
        if piece[0] == "(" and end - start <= 3 and text[start:end] in _KEYWORDS:
            break
        calls += (piece[0] == "(") - (piece[0] == ")")
        end = piece.end()
    return end, calls


def is_plain(query: Query) -> bool:
    """Whether it is nothing but bare words."""
    if isinstance(query, Boolean):
        return not (query.must or query.must_not) and all(map(is_plain, query.should))
    return isinstance(query, Text)


def _combined(clauses: list[_Clause]) -> Boolean:
    queries: list[list[Query]] = [[], [], []]
    for role, query in clauses:
        queries[role].append(query)
    return Boolean(*map(tuple, queries))


def _as_query(clause: _Clause) -> Query:
    return Boolean(must_not=(clause.query,)) if clause.role is _Role.EXCLUDED else clause.query
