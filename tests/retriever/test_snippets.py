import pytest
from hypothesis import given, settings, strategies

from indexer.analysis.analyzer import Analyzer
from retriever import Hit
from retriever.snippets.highlighting import Highlighter
from retriever.snippets.stretches import below_title, snippets

ENGLISH = Analyzer.for_language("en")


def snippet(analyzer, query, text, extra_terms=()):
    return snippets(Highlighter(analyzer, query, extra_terms), [text])[0]


def marked(query, text, extra_terms=(), analyzer=ENGLISH):
    shown = snippet(analyzer, query, text, extra_terms)
    return [shown.text[start:end] for start, end in shown.marks]


@pytest.mark.parametrize(
    ("query", "text", "words"),
    [
        ("launch delays", "The LAUNCHES were\n delayed.", ["LAUNCHES", "delayed"]),
        ("cafe", "au cafe\u0301 noir", ["cafe\u0301"]),
        ("E-1042", "see E-1042.", ["E-1042"]),
        ("東京", "私は東京に住む", ["東京"]),
        ("timeout", "call setReadTimeout(5)", ["Timeout"]),
        ("nodejs wifi", "Node.js over Wi-Fi.", ["Node.js", "Wi-Fi"]),
        ("e-mail", "an email, plan e", ["email"]),
        ("warranty", "a war\xadran\xadty¹", ["war\xadran\xadty"]),
        ("كتاب", "هذا كِتَاب", ["كِتَاب"]),
        ("🚀", "off we go🚀", ["🚀"]),
        ("The Who", "by the band The Who", ["the", "The", "Who"]),
        ("vitamin D", "Plan D: vitamin C or Vitamin D", ["vitamin", "Vitamin", "D"]),
        ("out of the box", "the lid of the box is of tin", ["of", "the", "box"]),
        ("absent", "nothing here", []),
    ],
)
def test_the_words_that_match_are_marked(query, text, words):
    assert marked(query, text) == words


def test_the_stretch_with_the_most_query_words_is_shown():
    text = "pump " + "filler " * 100 + "the pump and its valve " + "filler " * 100
    shown = snippet(ENGLISH, "pump valve", text)
    assert marked("pump valve", text) == ["pump", "valve"]
    assert shown.text.startswith("…filler")
    assert shown.text.endswith("filler…")
    assert len(shown.text) <= 202


def test_a_match_deep_in_a_long_text_is_found():
    assert marked("studies", "filler " * 100_000 + "a study") == ["study"]


def test_a_lone_letter_chooses_the_stretch_of_a_short_query():
    text = "".join(f"Vitamin {letter} is good. " + "filler " * 60 for letter in "ABCDE")
    assert marked("vitamin d", text) == ["Vitamin", "D"]


def test_a_better_stretch_is_sought_for_10_000_characters_past_the_first_match():
    def text(gap):
        return "filler " * 2000 + "pump " + "x " * (gap // 2) + "pump valve" + " filler" * 50

    assert marked("pump valve", text(9_900)) == ["pump", "valve"]
    assert marked("pump valve", text(15_000)) == ["pump"]


def test_each_text_of_a_page_gets_the_snippet_that_it_gets_alone():
    texts = [
        "a vitamin",
        "D is no neighbour of that",
        "",
        "x " * 3000 + "vitamin D",
        "vitamin",
    ] * 25
    together = snippets(Highlighter(ENGLISH, "vitamin D", ()), texts)
    assert together == [snippet(ENGLISH, "vitamin D", text) for text in texts]
    assert [len(each.marks) for each in together[:5]] == [1, 0, 0, 2, 1]


def test_corrections_are_marked():
    assert marked("middlware", "Add middleware here", ["middlewar"]) == ["middleware"]


@settings(max_examples=200, deadline=None)
@given(strategies.integers(0, 3000), strategies.sampled_from(["x ", "\n", "北", "word.  \n\n"]))
def test_a_match_is_shown_wherever_it_lies(count, filler):
    text = f"{filler * count} setReadTimeout {filler * 500}"
    assert marked("the timeout", text) == ["Timeout"]
    assert len(snippet(ENGLISH, "the timeout", text).text) <= 202


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("a.md", "# Title\nA **bold** step", "A bold step"),
        ("a.md", "f(**kwargs, **more), 2**3**4", "f(**kwargs, **more), 2**3**4"),
        ("a.md", "Set `a**b**` or **`--k`**, ``x`y``", "Set a**b** or --k, x`y"),
        ("a.md", "```py\nrun()\n```\nA lone ` stays", "\nrun()\n\nA lone ` stays"),
        ("a.txt", "Set `k`", "Set `k`"),
        ("a.md", "# Title\n", "# Title\n"),
        ("a.txt", "Title\nA **bold** step", "A **bold** step"),
    ],
)
def test_a_snippet_leaves_out_the_title_and_markdowns_marks_of_bold_and_code(name, text, shown):
    assert below_title(Hit(name, 1.0, "Title", text)) == shown
