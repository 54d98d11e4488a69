import pickle
import random

import pytest

from retriever.query.parser import (
    MOST_CLAUSES,
    MOST_NESTING,
    QuerySyntaxError,
    looks_like_syntax,
    parse,
)
from retriever.query.tree import Boolean, Field, Phrase, Prefix, Text

FIELDS = {"title": "title", "text": "body", "body": "body", "Brand": "Brand"}


def shape(query):
    """The tree in one line, with brackets for each Boolean."""
    match query:
        case Boolean(must, should, must_not):
            signed = (("+", must), ("", should), ("-", must_not))
            return f"[{', '.join(sign + shape(each) for sign, some in signed for each in some)}]"
        case Field(name, within):
            return f"{name}={shape(within)}"
    return {Text: "{}", Phrase: "<{}>", Prefix: "{}..."}[type(query)].format(query.text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "[]"),
        ("database -peewee", "[database, -peewee]"),
        ('fast +sql "connection pool" now', "[+sql, +<connection pool>, fast, now]"),
        ("migrat*, please", "[+migrat..., please]"),
        ("orm django OR flask OR web2py", "[+[django, flask, web2py], orm]"),
        ("a AND b OR c", "[+[[+a, +b], c]]"),
        ("a AND NOT b", "[+[+a, -b]]"),
        ("a OR -b", "[+[a, [-b]]]"),
        ("NOT(a b)", "[-[a b]]"),
        ("tomato (a fruit)", "[tomato, [a fruit]]"),
        ("x (a -b)", "[+[a, -b], x]"),
        ('TITLE:"a b" -brand:acme* text:(c d)', "[+title=<a b>, +body=[c d], -Brand=acme...]"),
        ("“curly quotes” „tief“ «hohe»", "[+<curly quotes>, +<tief>, +<hohe>]"),
        ("+OR -AND title:NOT", "[+OR, +title=NOT, -AND]"),
        ("(print() OR f(a, b))", "[+[+[print(), f(a,], b)]]"),
        ("+C++ -.net", "[+C++, -.net]"),
    ],
)
def test_syntax_is_read_into_a_tree(text, expected):
    assert shape(parse(text, FIELDS)) == expected
    assert looks_like_syntax(text, FIELDS) == bool(text and "tomato" not in text)


@pytest.mark.parametrize(
    "text",
    [
        "e-mail and wi-fi or not",
        "git push --force",
        "a - b + c -> d",
        "C++ or C#",
        '5" pipe, 3/4" wide',
        "print() and f(a, (b))",
        "https://example.org/a?b=c",
        "Error: std::vector at 10:30 in C:\\Users",
        "*args **kwargs 2*3 *",
    ],
)
def test_signs_inside_words_are_not_operators(text):
    assert parse(text, FIELDS) == Boolean(should=(Text(text),))
    assert not looks_like_syntax(text, FIELDS)


@pytest.mark.parametrize(
    ("marked", "problem"),
    [
        ('red ▶"apple pie', "never closed"),
        ("a ▶(b (c) d", "never closed"),
        ("a b▶) c", "never opened"),
        ("▶OR a", "OR needs a word before it"),
        ("a ▶OR", "OR needs a word, a phrase or a group after it"),
        ("(a ▶AND) b", "AND needs a word"),
        ("a ▶OR OR b", "OR needs a word"),
        ("a ▶NOT", "NOT needs a word"),
        ("a ▶titel:b", "no searched field 'titel'; choose from title, text, body, brand"),
        ("title:(a ▶body:b)", "inside another field"),
    ],
)
def test_bad_syntax_gets_a_message_that_points_at_the_place(marked, problem):
    text = marked.replace("▶", "")
    with pytest.raises(QuerySyntaxError, match=problem) as raised:
        parse(text, FIELDS)
    assert f"at character {marked.index('▶') + 1} of the query ({marked})" in str(raised.value)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert not looks_like_syntax(text, FIELDS)


def test_a_message_is_one_short_line_whatever_the_query_holds():
    with pytest.raises(QuerySyntaxError) as raised:
        parse("word\n\x1b" * 100 + ' "' + "word\n" * 100, FIELDS)
    assert str(raised.value).isprintable()
    assert len(str(raised.value)) < 200


def test_depth_and_length_are_limited():
    parse("(" * MOST_NESTING + "a" + ")" * MOST_NESTING, FIELDS)
    with pytest.raises(QuerySyntaxError, match=f"deeper than the limit of {MOST_NESTING}"):
        parse("(" * 1_000_000, FIELDS)
    parse("a " * MOST_CLAUSES, FIELDS)
    for clause in ("a ", "() ", '"" ', "a OR "):
        with pytest.raises(QuerySyntaxError, match=f"limit of {MOST_CLAUSES:,}"):
            parse(clause * 200_000, FIELDS)


def test_any_text_gives_a_tree_of_its_own_pieces_or_a_syntax_error():
    pieces = [*'()"+-*: \n“”«»é\\', "a", "title", " OR ", " AND ", "NOT ", "\ud800"]
    rng, trees = random.Random(13), 0

    def leaves(query):
        if isinstance(query, Boolean):
            return [
                leaf for each in query.must + query.should + query.must_not for leaf in leaves(each)
            ]
        return leaves(query.query) if isinstance(query, Field) else [query]

    for _ in range(5_000):
        text = "".join(rng.choices(pieces, k=rng.randrange(12)))
        try:
            tree = parse(text, FIELDS)
        except QuerySyntaxError as error:
            assert 0 <= error.position < len(text)
        else:
            trees += 1
            assert all(text.startswith(leaf.text, leaf.start) for leaf in leaves(tree))
    assert trees > 1_000
