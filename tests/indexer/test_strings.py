from hypothesis import given
from hypothesis import strategies as st

from indexer.arrays.strings import Strings, Vocabulary, count_lines


@given(st.lists(st.text(max_size=5), unique=True), st.text(max_size=5))
def test_a_vocabulary_finds_what_a_list_finds(strings, other):
    vocabulary = Vocabulary.build(strings)
    assert list(vocabulary) == strings
    for string in (*strings, other):
        assert vocabulary.find(string) == (strings.index(string) if string in strings else -1)


@given(st.lists(st.text("abé", max_size=3), unique=True), st.lists(st.text("abé", max_size=3)))
def test_many_strings_are_found_together_as_they_are_in_turn(strings, others):
    vocabulary, sought = Vocabulary.build(strings), [*strings, *others, "c"] * 300
    expected = [strings.index(string) if string in strings else -1 for string in sought]
    assert vocabulary.find_all(Strings.build(sought)).tolist() == expected


@given(
    st.text("a\né東", max_size=4), st.integers(0, 700), st.integers(-5, 3000), st.integers(-5, 3000)
)
def test_lines_are_counted_as_a_string_counts_them(piece, repeats, start, end):
    for text in (piece * repeats, "\n" * repeats):
        assert count_lines(text, start, end) == text.count("\n", start, end)
        assert count_lines(text, 0, len(text)) == text.count("\n")
