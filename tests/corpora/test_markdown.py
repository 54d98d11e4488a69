import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora.formats.markdown import markdown_document
from tests.corpora.test_documents import code, sections


def document_of(text):
    return markdown_document(text, "a.md", "a.md")


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        ('See [the guide](../a_(b).md#c "tip") now.', "See the guide now."),
        ("[![a red kettle](k.png){ width=40 }](http://x.example)", "a red kettle"),
        ("[two\nlines](\nto.md) end", "two\nlines\n end"),
        ("[full][r], [r][] and [R]\n\n[r]: http://x.example 'tip'", "full, r and R\n\n"),
        ("grid[row][col], [ ] and [1][2]", "grid[row][col], [ ] and [1][2]"),
        ("the [site folder][config.site_dir]", "the site folder"),
        ("`[a](b) <i>` and ``a ` <b>`` and \\[c](d)", "`[a](b) <i>` and ``a ` <b>`` and \\[c](d)"),
        ('<a href="u"\n   class="x">Py</a>dantic<br>too', "\nPydantic too"),
        ('<img src="k.png" alt="a kettle">', "a kettle"),
        (
            "List<String> and <your token>, if a < b > c",
            "List<String> and <your token>, if a < b > c",
        ),
        ("<https://x.example> R&amp;D", "https://x.example R&D"),
        ("a<!-- no\n\nno -->b<script>no()</script>", "a\n\nb"),
        ("warranty[^1]\n\n[^1]: Two years.", "warranty\n\n Two years."),
        ("[[Setup page|setup]] ![[k.png]]", "setup"),
        ('{!a.py!}\n{* b.py *}\n--8<-- "c.md"\n{% include d %}\n{{#include e}}', "\n\n\n\n"),
        ('{{< figure src="a" >}}\n[!INCLUDE [b](b.md)]\nimport C from "./c";', "\n\n"),
        ('!!! tip "Save power"\n\n    Use [eco](e.md).', "Save power\n\n    Use eco."),
        ("??? warning\n/// tab | Linux\n///\n:::note[Mind]\n:::", "Warning\nLinux\n\nMind\n"),
        ('=== ":material-apple: macOS"', " macOS"),
        ('<Tab label="Linux" value={1}>\n    [apt](a.md)\n</Tab>', "Linux\n    apt\n"),
        ("```{note}\n[a](b)\n```\n```{include} c.md\n```", "Note\na\n\n\n"),
        (
            '```py hl_lines="2" title="a.py"\n[a](b) <i>\n{!c.py!}\n```',
            "```py a.py\n[a](b) <i>\n\n```",
        ),
        ("```py\n{!> a.py!}\n```", "\n\n"),
        ("text\n\n    <b>[a](b)</b>", "text\n\n    <b>[a](b)</b>"),
    ],
)
def test_only_what_a_reader_sees_is_text(source, seen):
    assert document_of(source).text == seen


PIECES = [
    *"[ ] ( ) ![ ]( ` ``` ~~~ < > <a </a> <!-- --> {! !} {% %} {#i} --- ... # ===".split(),  # noqa: SIM905
    *("\n", "\n", "\n\n", " ", "    ", "- ", "> ", "a: b", '"', "!!! note", "///", "```{note}"),
    *("[x]: y", "<h1>", "</h1>", '<img alt="', "\x0c", "\x00", "\u2028", "\t", "&#10;", "x", ":"),
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_every_line_keeps_its_number(source):
    document = document_of(source)
    assert document.text.count("\n") == source.count("\n")
    sections(document)
    assert all(0 <= start < end <= len(document.text) for start, end in document.blocks)


def test_headings_have_githubs_anchors_unless_they_name_their_own():
    document = document_of(
        "---\na: b\n---\n# The `get_user()` [call](x.md)!\n\n```sh\n# no\n```\nÜber *uns*\n---\n\n"
        '## Own { #mine }\n## Über uns\n### <a name="old"></a>Old\n\n<h2 id="raw">Raw</h2>\n'
    )
    assert document.title == "The get_user() call!"
    assert sections(document) == [
        ("# The `get_user()` call!", 1, "the-get_user-call"),
        ("Über *uns*", 2, "über-uns"),
        ("## Own", 2, "mine"),
        ("## Über uns", 2, "über-uns-1"),
        ("### Old", 3, "old"),
        ("Raw", 2, "raw"),
    ]
    assert document.text.count("\n", 0, document.headings[0].start) == 3


def test_code_blocks_are_found_in_lists_and_admonitions():
    document = document_of(
        "- a\n\n  ```\n  b\n\n  c\n  ```\n\n!!! note\n\n    ~~~\n    d\n    ~~~\n"
    )
    assert code(document) == ["  ```\n  b\n\n  c\n  ```", "    ~~~\n    d\n    ~~~"]


@pytest.mark.parametrize(
    ("block", "metadata"),
    [
        ("# a comment\nyear: 2020 # too", {"year": 2020}),
        ("\ndraft: true\nday: 2024-04-13", {"draft": True, "day": "2024-04-13"}),
        ('tags: ["Paris, France", b]', {"tags": ["Paris, France", "b"]}),
        ("tags: [a,\n  b]\nby:\n- Ann", {"tags": ["a", "b"], "by": ["Ann"]}),
        ("ms.topic: guide\nsearch:\n  boost: 2", {"ms.topic": "guide", "search": {"boost": 2}}),
        ("a: &x [1]\nb: *x", {"a": [1], "b": [1]}),
    ],
)
def test_front_matter_is_what_yaml_gives_and_is_not_searched(block, metadata):
    document = document_of(f"---\n{block}\n---\nwords")
    assert (document.text.lstrip("\n"), document.metadata) == ("words", metadata)


@pytest.mark.parametrize(
    ("front", "title"),
    [
        ('---\nTitle: "A: b"\n---', "A: b"),
        ("---\ntitle: 1.10\n---", "1.10"),
        ("---\ntitle: No\n---", "No"),
        ('+++\ntitle = "Hugo"\n+++', "Hugo"),
        ("---\ntitle:\n---", "Heading"),
    ],
)
def test_the_title_of_front_matter_is_taken_as_written(front, title):
    document = document_of(front + "\n# Heading")
    assert (document.title, document.metadata) == (title, {})


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize("block", ["title: A: b\n", "day: 2024-13-45\n", "a: &a [*a]\n", LAUGHS])
def test_broken_front_matter_stays_as_text_with_a_note(caplog, block):
    source = f"---\n{block}---\n# Heading"
    document = document_of(source)
    assert (document.text, document.title, document.metadata) == (source, "Heading", {})
    assert "a.md: the front matter is not valid" in caplog.text


def test_prose_between_two_rules_is_not_front_matter(caplog):
    source = "---\nJust words.\n\n---\nmore"
    assert (document_of(source).text, caplog.text) == (source, "")


def test_a_long_file_is_read_like_a_short_one(write, read):
    (document,) = read(write("a.md", ("# Café\n[a](b)" + " word" * 200 + "\n\n") * 300))
    assert len(document.headings) == 300
    assert document.text.startswith("# Café\na word")
