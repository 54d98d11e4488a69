"""Source code, as it is written, with a heading for each definition that tree-sitter finds."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from corpora.records import DEFINITION, Document, Heading
from corpora.streams import Stream

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query


class _Grammar(NamedTuple):
    """Each grammar ships the query for its own definitions, which `more` completes."""

    packages: tuple[str, ...]  # its own, and then any whose language it extends
    function: str = "language"
    more: str = ""


_SCRIPT = """(program (lexical_declaration (variable_declarator name: (identifier) @name)
    @definition.constant))
    (export_statement (lexical_declaration (variable_declarator name: (identifier) @name)
    @definition.constant))"""
_TYPES = "[(type_alias_declaration name: (_) @name) (enum_declaration name: (_) @name)] @definition"
_RUST = """[(function_signature_item name: (_) @name) (const_item name: (_) @name)
    (static_item name: (_) @name)] @definition"""
_JAVA = "[(enum_declaration name: (_) @name) (record_declaration name: (_) @name)] @definition"
_BY_SUFFIXES = {
    ".py .pyi": _Grammar(("python",)),
    ".js .jsx .mjs .cjs": _Grammar(("javascript",), more=_SCRIPT),
    ".ts .mts .cts": _Grammar(
        ("typescript", "javascript"), "language_typescript", _SCRIPT + _TYPES
    ),
    ".tsx": _Grammar(("typescript", "javascript"), "language_tsx", _SCRIPT + _TYPES),
    ".rs": _Grammar(("rust",), more=_RUST),
    ".go": _Grammar(("go",)),
    ".java": _Grammar(("java",), more=_JAVA),
    ".c": _Grammar(("c",)),
    ".h .cc .cpp .cxx .hh .hpp": _Grammar(("cpp",)),
    ".cs": _Grammar(("c_sharp",)),
    ".rb": _Grammar(("ruby",)),
    ".php": _Grammar(("php",), "language_php"),
}
_GRAMMARS = {suffix: own for names, own in _BY_SUFFIXES.items() for suffix in names.split()}
SUFFIXES = tuple(_GRAMMARS)

_LONGEST_PARSED = 2_000_000  # characters; a longer file was generated
_WRAPPERS = ("decorated_definition", "template_declaration")
_WORD = re.compile(r"\w{4}")  # more than a block's `end`


class _Definition(NamedTuple):
    first: int  # the row of its first comment or decorator
    last: int
    row: int  # of its name
    name: str


def read_code(stream: Stream, file_id: str) -> Document:
    text = stream.text()
    found = _definitions(text, _GRAMMARS[stream.suffix]) if len(text) <= _LONGEST_PARSED else []
    return Document(file_id, text, origin=stream.name, headings=tuple(_headings(text, found)))


def _definitions(text: str, grammar: _Grammar) -> list[_Definition]:
    """In order, and at most one to a line."""
    from tree_sitter import Parser, QueryCursor

    language, query = _loaded(grammar)
    source = text.encode("utf-8", "replace")
    tree, found = Parser(language).parse(source), dict[int, _Definition]()
    matches = [captures for _, captures in QueryCursor(query).matches(tree.root_node)]
    for captures in sorted(matches, key=lambda captures: captures["name"][0].start_byte):
        kind = next(name for name in captures if name.startswith("definition"))
        name, node = captures["name"][0], captures[kind][0]
        row = name.start_point[0]
        if row in found or (kind == "definition.module" and node.end_point[0] == row):
            continue  # `mod name;` only says that it is defined elsewhere.
        whole = _whole(node)
        words = source[name.start_byte : name.end_byte].decode("utf-8", "replace")
        found[row] = _Definition(_first_row(whole), whole.end_point[0], row, words)
    return list(found.values())


@cache
def _loaded(grammar: _Grammar) -> tuple["Language", "Query"]:
    from tree_sitter import Language, Query

    packages = [import_module(f"tree_sitter_{name}") for name in grammar.packages]
    language = Language(getattr(packages[0], grammar.function)())
    source = "\n".join([*(package.TAGS_QUERY for package in packages), grammar.more])
    query, encoded = Query(language, source), source.encode()
    for n in range(query.pattern_count):  # The others find references.
        pattern = encoded[query.start_byte_for_pattern(n) : query.end_byte_for_pattern(n)]
        if b"@definition" not in pattern or b"@name" not in pattern:
            query.disable_pattern(n)
    return language, query


def _whole(node: "Node") -> "Node":
    """With what wraps it, such as `export`, its decorators, or the body of a C declarator."""
    while (parent := node.parent) and parent.parent:
        is_body = parent.type.endswith(("block", "body", "body_statement", "list"))
        is_on_its_row = parent.start_point[0] == node.start_point[0] and not is_body
        if not (is_on_its_row or parent.type in _WRAPPERS or node.type.endswith("declarator")):
            break
        node = parent
    return node


def _first_row(node: "Node") -> int:
    """That of the comments and attributes which stand right above it, on lines of their own."""
    row = node.start_point[0]
    while (above := node.prev_named_sibling) and _last_row(above) == row - 1:
        before = above.prev_sibling
        trails = before is not None and _last_row(before) == above.start_point[0]
        if trails or not above.type.endswith(("comment", "attribute_item", "decorator")):
            break
        node, row = above, above.start_point[0]
    return row


def _last_row(node: "Node") -> int:
    """Some grammars count a comment's line break as a part of it."""
    row, column = node.end_point
    return row - (column == 0)


def _headings(text: str, definitions: list[_Definition]) -> Iterator[Heading]:
    """What follows a definition goes on under the heading of the one around it, or under none."""
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    around: list[_Definition] = []
    done = -1  # the row of the last name

    def heading(row: int, of: _Definition | None) -> Heading:
        return Heading(starts[row], DEFINITION, *((of.name, f"L{of.row + 1}") if of else ("", "")))

    for each in [*definitions, None]:
        first = max(each.first, done + 1) if each else len(lines)
        while around and around[-1].last < first:
            row = max(around.pop().last, done) + 1
            end = min(first, around[-1].last + 1) if around else first
            if row < end and _WORD.search(text, starts[row], starts[end]):
                yield heading(row, around[-1] if around else None)
                done = row
        if each:
            yield heading(first, each)
            around.append(each)
            done = each.row
