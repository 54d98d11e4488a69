import gzip
import json
import re
from itertools import pairwise

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora.formats.markdown import markdown_document
from corpora.records import Document, Heading
from indexer.analysis.sections import Section, SectionSizes, sections, sized_passages
from indexer.analysis.tokenizer import after_words

SIZES = SectionSizes(whole=20, most=12)
WORD = regex.compile(r"\p{Han}{1,2}|[^\s\p{Han}]+")


def count_words(text):
    return len(WORD.findall(text))


def markdown(*paragraphs):
    text = "\n\n".join(paragraphs)
    headings = tuple(
        Heading(found.start(), len(found[1]), found[2], found[2].lower())
        for found in re.finditer(r"^(#+) (.*)", text, re.MULTILINE)
    )
    blocks = tuple(found.span() for found in re.finditer(r"```.*?```", text, re.DOTALL))
    return Document("a", text, headings=headings, blocks=blocks)


def words(count, word="w"):
    return " ".join([word] * count)


def code(lines):
    return "```\n" + "x = 1\n\n" * lines + "```"


def texts(document, found):
    return [document.text[section.start : section.end] for section in found]


@pytest.mark.parametrize("text", ["", " \n ", words(20), f"# One\n\n{words(18)}", "\n" * 99])
def test_a_short_text_without_subheadings_is_one_section(text):
    assert sections(markdown(text), SIZES) == [Section(0, len(text))]


def test_sections_follow_the_headings():
    document = markdown(
        words(6), "# Guide", words(6), "## Linux", words(6), "### Apt", words(6), "## Mac", words(6)
    )
    found = sections(document, SIZES)
    assert [section.heading for section in found] == ["", "Guide", "Linux", "Apt", "Mac"]
    assert [section.anchor for section in found] == ["", "guide", "linux", "apt", "mac"]


def test_a_heading_without_text_joins_the_next_one_or_else_what_precedes_it():
    document = markdown("# A", "## B", "b", "## C", "c", "## D")
    found = sections(document, SIZES)
    assert texts(document, found) == ["# A\n\n## B\n\nb", "## C\n\nc\n\n## D"]
    assert [section.heading for section in found] == ["B", "C"]


def test_a_long_section_is_cut_at_paragraphs_and_keeps_its_heading():
    document = markdown("# A", words(7, "a"), words(9, "b"), words(11, "c"), words(2, "d"))
    found = sections(document, SIZES)
    assert [set(text.split()) for text in texts(document, found)] == [
        {"#", "A", "a"}, {"b"}, {"c", "d"}
    ]  # fmt: skip
    assert {section.anchor for section in found} == {"a"}


def test_a_section_stays_on_its_page():
    document = Document("a", "one\n\n\ntwo", pages=(0, 4, 5))
    assert texts(document, sections(document, SIZES)) == ["one", "two"]


def test_text_without_spaces_has_sections_too():
    document = markdown("今日は東京に行きますよ。" * 4)
    assert len(sections(document, SIZES)) > 1


def test_a_passage_too_small_for_a_code_block_cuts_it_between_lines():
    document = markdown("# A", code(6))
    found = texts(document, sized_passages(document, 10))
    assert found == ["# A\n\n```\nx = 1\n\nx = 1", "x = 1\n\nx = 1\n\nx = 1", "x = 1\n\n```"]


def test_an_underlined_heading_stays_with_its_text():
    text = f"{words(8)}\n\nTitle\n=====\n\n{words(5)}"
    document = Document("a", text, headings=(Heading(17, 1, "Title", "title"),))
    assert texts(document, sized_passages(document, 10)) == [words(8), text[17:]]


PROSE = st.integers(1, 30).map(words) | st.just("One. Two three! Four") | st.just("東京。" * 9)
BODY = PROSE | st.integers(1, 8).map(code)
HEADINGS = st.lists(st.sampled_from(["# A", "## B", "### C c"]), max_size=2)
DOCUMENTS = st.lists(st.tuples(HEADINGS, BODY), min_size=1, max_size=8).map(
    lambda parts: markdown(*(text for headings, body in parts for text in (*headings, body)))
)


def assert_sound(document, found):
    assert all(first.end <= second.start for first, second in pairwise(found))
    assert "".join("".join(texts(document, found)).split()) == "".join(document.text.split())
    assert not any(text.splitlines()[-1].startswith("#") for text in texts(document, found))


def holder_of(span, found):
    return [each for each in found if each.start <= span[0] and span[1] <= each.end]


@settings(max_examples=200)
@given(DOCUMENTS)
def test_sections_cover_the_text_and_keep_headings_and_code_together(document):
    found = sections(document, SIZES)
    assert_sound(document, found)
    assert all(holder_of(block, found) for block in document.blocks)
    for text in texts(document, found):
        assert "```" in text or count_words(text) <= SIZES.whole


@settings(max_examples=200)
@given(DOCUMENTS, st.integers(10, 40))
def test_passages_do_the_same_within_their_limit(document, limit):
    found = sized_passages(document, limit)
    assert_sound(document, found)
    assert all(count_words(text) <= limit for text in texts(document, found))
    for start, end in document.blocks:
        if count_words(document.text[start:end]) + 6 <= limit:  # with the headings above it
            assert holder_of((start, end), found)


@pytest.mark.parametrize("manual", ["fastapi_docs", "material_docs"])
def test_real_manuals_keep_their_headings_and_code_together(data, manual):
    with gzip.open(data / manual / "corpus.jsonl.gz") as lines:
        pages = [markdown_document(json.loads(line)["text"], "a.md", "") for line in lines]
    assert sum(len(page.blocks) for page in pages) > 100
    for page in pages:
        heading_starts = {heading.start for heading in page.headings}
        for found in (sections(page, SectionSizes()), sized_passages(page, 200)):
            last_lines = {page.text.rfind("\n", 0, each.end) + 1 for each in found[:-1]}
            assert not last_lines & heading_starts
        cuts = [each.end for each in sections(page, SectionSizes())]
        for start, end in page.blocks:
            assert not any(start < cut < end and page.text[cut:end].strip() for cut in cuts)


@settings(derandomize=True)
@given(st.text("ab \n\u3000一二。", max_size=20), st.integers(0, 20), st.integers(0, 6))
def test_words_are_counted_as_a_regular_expression_counts_them(text, limit, most):
    ends = [0, *(word.end() for word in WORD.finditer(text, 0, limit))]
    assert after_words(text, 0, limit, most) == ends[: most + 1][-1]
