from hypothesis import given
from hypothesis import strategies as st

from indexer.strings import Vocabulary


@given(st.lists(st.text(max_size=5), unique=True), st.text(max_size=5))
def test_a_vocabulary_finds_what_a_list_finds(strings, other):
    vocabulary = Vocabulary.build(strings)
    assert list(vocabulary) == strings
    for string in (*strings, other):
        assert vocabulary.find(string) == (strings.index(string) if string in strings else -1)
