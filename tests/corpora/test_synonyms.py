import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpora.errors import InputError
from corpora.synonyms import SynonymRule, parse_synonyms, read_synonyms


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_solrs_format_is_read(tmp_path, encoding):
    path = tmp_path / "synonyms.txt"
    lines = [
        "# furniture",
        "",
        " couch ,sofa,  canapé   lit,",
        "ny, nyc => new york",
        r"a\,b, c\=>d, C#",
    ]
    path.write_text("\r\n".join(lines), encoding)
    furniture, escaped = ("couch", "sofa", "canapé lit"), ("a,b", "c=>d", "C#")
    assert read_synonyms(path) == [
        (furniture, furniture),
        (("ny", "nyc"), ("new york",)),
        (escaped, escaped),
    ]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("a => b => c", "only one =>"),
        ("a =>", "each side of =>"),
        (", => b", "each side of =>"),
        ("couch\tsofa", "gives no synonym"),
        (",".join(map(str, range(101))), "limit of 100"),
        ("a, " + "b " * 11, "limit of 10"),
    ],
)
def test_a_bad_rule_is_refused_with_its_line(tmp_path, line, problem):
    path = tmp_path / "synonyms.txt"
    path.write_text(f"# first\n{line}\n")
    with pytest.raises(InputError, match=f"synonyms.txt, line 2: .*{problem}"):
        read_synonyms(path)


def test_a_line_with_one_entry_is_passed_over_with_a_note(caplog):
    assert parse_synonyms(["a, b", "lonely"]) == [(("a", "b"), ("a", "b"))]
    assert "line 2: 'lonely' gives no synonym" in caplog.text


entries = st.lists(st.text("ab\\,=>#", min_size=1), min_size=2, max_size=4, unique=True).map(tuple)


@given(entries, entries)
def test_a_rule_is_read_back_from_its_line(typed, searched):
    rules = [SynonymRule(typed, searched), SynonymRule(typed, typed)]
    assert parse_synonyms(rule.line() for rule in rules) == rules
