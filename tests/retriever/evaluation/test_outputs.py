import base64
import csv
import io
import json
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from selectolax.lexbor import LexborHTMLParser

from corpora.errors import InputError, UsageError
from retriever.evaluation import evaluate, exports, plots, summary

ODD = "_<script>$x^$東京\x1b[2J"
QRELS = {str(query): {"a": 1} for query in range(12)}
FIRST, SECOND = {"a": 2, "b": 1}, {"b": 2, "a": 1}


def compare(gains, losses, name="new"):
    old = {q: FIRST if int(q) < losses else SECOND for q in QRELS}
    new = {q: FIRST if losses <= int(q) < losses + gains else SECOND for q in QRELS}
    queries = dict.fromkeys(QRELS, "=1+1 <img src=x>")
    return evaluate(qrels=QRELS, queries=queries, runs={"old": old, name: new}, measures=["RR"])


@pytest.mark.parametrize(
    ("gains", "losses", "words"),
    [
        (11, 0, "new is better than old on RR: 0.9583 against 0.5000 (+91.7%, p < 0.001)."),
        (0, 11, "new is worse than old"),
        (3, 2, "No clear difference between new and old"),
        (0, 0, "the same RR on every query"),
    ],
)
def test_the_verdict_claims_only_what_the_test_shows(gains, losses, words):
    assert words in summary.verdict(compare(gains, losses))


def test_json_is_system_measure_value():
    figures = json.loads(exports.as_json(compare(12, 0)))
    points = [f"IPrec@{level / 10}" for level in range(11)]
    assert figures == {
        "old": dict.fromkeys(["RR", *points], 0.5),
        "new": dict.fromkeys(["RR", *points], 1.0),
    }


def test_csv_holds_the_tests_and_no_formula():
    result = compare(2, 5, "=cmd")
    rows = list(csv.DictReader(io.StringIO(exports.as_csv(result))))
    (row,) = (row for row in rows if row["baseline"])
    assert (row["system"], row["difference"], row["worse"]) == ("'=cmd", "-0.125", "5")
    assert float(row["p"]) == result.differences["=cmd"]["RR"].p
    lines = exports.per_query_csv(result).splitlines()
    assert lines[:2] == ["query,text,system,RR", "0,'=1+1 <img src=x>,old,1.0"]
    assert len(lines) == 1 + 2 * 12


def test_the_plot_draws_the_tables_figures():
    axes = Figure().subplots()
    plots.precision_recall(axes, compare(6, 0))
    assert [set(line.get_ydata()) for line in axes.lines] == [{0.5}, {0.75}]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["old", "new"]


@pytest.mark.filterwarnings("error")
def test_plots_are_real_files_that_show_any_name_as_text(tmp_path):
    result, style = compare(6, 1, ODD), dict(matplotlib.rcParams)["axes.grid"]
    result.save_plot(tmp_path / "curves.PNG")
    result.save_plot(tmp_path / "curves.svg")
    assert imread(tmp_path / "curves.PNG").std() > 0
    assert "_<script>$x^$東京" in "".join(
        ElementTree.parse(tmp_path / "curves.svg").getroot().itertext()
    )
    assert matplotlib.rcParams["axes.grid"] == style


def test_the_page_is_self_contained_and_keeps_text_as_text(tmp_path):
    compare(6, 1, ODD).save_report(tmp_path / "page.html")
    page = LexborHTMLParser((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert not page.css("script, link, [href]")
    sources = [node.attributes["src"].partition(",") for node in page.css("[src]")]
    assert [kind for kind, _, _ in sources] == ["data:image/svg+xml;base64"] * 3
    for _, _, content in sources:
        assert ElementTree.fromstring(base64.b64decode(content)).tag.endswith("svg")
    assert {"=1+1 <img src=x>", "0.7500", "+0.2083"} <= {cell.text() for cell in page.css("td")}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("names", ["a", "ab"])
def test_one_query_and_no_difference_still_make_a_page_with_its_warnings(tmp_path, names):
    result = evaluate(qrels={"q": {"a": 1}}, runs={name: {"q": {"b": 1}} for name in names})
    result.save_report(tmp_path / "page.html")
    page = LexborHTMLParser((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert len(page.css(".warning")) == len(names)


def test_a_place_that_cannot_take_the_file_is_named(tmp_path):
    result = compare(1, 1)
    with pytest.raises(UsageError, match=r"\.png or \.svg"):
        result.save_plot(tmp_path / "curves.gif")
    with pytest.raises(InputError, match="there is no folder"):
        result.save_report(tmp_path / "absent" / "page.html")
