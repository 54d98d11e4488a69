import sys

import ir_measures
import numpy as np
import pytest

from corpora.errors import InputError
from corpora.ids import escape, match_ids, unescape
from corpora.supervision.judgments import format_qrels, read_qrels
from corpora.supervision.runs import read_run, run_lines

URL = "http://example.com/a%20b%2Fc"


def test_a_run_survives_writing_and_reading(write):
    run = {"q 1": {"annual report.txt": 1 / 3, "100%": np.float32(0.1), "a\tb\n": -1e-30}}
    path = write("run", "\n".join(run_lines(run, "my tag")))
    assert read_run(path) == run
    assert [hit.score for hit in ir_measures.read_trec_run(str(path))] == [*run["q 1"].values()]


def test_every_kind_of_white_space_is_escaped_and_restored():
    spaces = "".join(c for c in map(chr, range(sys.maxunicode + 1)) if c.isspace())
    assert escape(spaces).split() == [escape(spaces)]
    assert unescape(escape(spaces)) == spaces


@pytest.mark.parametrize("form", ["trec", "beir"])
def test_an_id_that_holds_percent_20_is_written_as_it_is_and_matched_again(write, form):
    judged = {"q": {URL: 1, "x y": 1}}
    beir = f"query-id\tcorpus-id\tscore\nq\t{URL}\t1\nq\tx y\t1\n"
    qrels = read_qrels(write("qrels", format_qrels(judged) if form == "trec" else beir))
    lines = list(run_lines(judged, "t"))
    assert lines[0] == f"q Q0 {URL} 1 1.0 t"
    assert match_ids(qrels, [URL, "x y", "z"]) == judged
    assert match_ids(read_run(write("run", "\n".join(lines))), qrels["q"]) == qrels


@pytest.mark.parametrize(
    "line",
    [
        "1 Q0 b 2 t",
        "1 Q0 b c 2 1.0 t",
        "1 Q0 b c 2 1.0",
        "1 Q0 b 2 nan t",
        "1 Q0 a 2 1 t",
        "1 0 b 1",
    ],
)
def test_a_malformed_line_is_named(write, line):
    with pytest.raises(InputError, match="run, line 3: "):
        read_run(write("run", f"1 Q0 a 1 2.0 t\n\n{line}\n"))
