import json
import subprocess
import sys
from pathlib import Path

import pytest

from retriever import Retriever

CLI = Path(__file__).parents[3] / "cli.py"
JUDGED = ("--queries", "queries.jsonl", "--qrels", "qrels.txt")


@pytest.fixture(scope="module")
def folder(shop, tmp_path_factory):
    documents, queries, qrels = shop
    folder = tmp_path_factory.mktemp("shop")
    Retriever.build(documents, path=folder / ".hdilr")
    rows = (json.dumps({"_id": q, "text": f"[bold] \x1b[2J {t}"}) for q, t in queries.items())
    (folder / "queries.jsonl").write_text("\n".join(rows))
    lines = (f"{q} 0 {d.replace(' ', '%20')} {g}" for q in qrels for d, g in qrels[q].items())
    (folder / "qrels.txt").write_text("\n".join(lines))
    return folder


def hdilr(folder, *words, status=0):
    command = [sys.executable, CLI, *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stderr
    return done


def test_ids_with_spaces_survive_batch_and_then_evaluate_with_no_index(folder):
    (folder / "saved.run").write_text(hdilr(folder, "batch", "queries.jsonl").stdout)
    direct = json.loads(hdilr(folder, "evaluate", *JUDGED, "--json").stdout)
    words = ("--qrels", "qrels.txt", "--run", "saved.run", "--index", "absent", "--json")
    assert json.loads(hdilr(folder, "evaluate", *words).stdout) == {"saved": direct["auto"]}
    assert list(direct) == ["auto", "bm25", "tfidf"]
    assert list(direct["auto"])[:6] == ["nDCG@10", "AP", "P@10", "R@100", "RR", "IPrec@0.0"]
    assert direct["auto"]["R@100"] > 0.3


def test_one_command_gives_the_tables_the_plot_and_the_page(folder):
    outputs = ("--plot", "curves.svg", "--report", "page.html", "--per-query", "queries.csv")
    done = hdilr(folder, "evaluate", *JUDGED, "--folds", "2", "--learning-curve", *outputs)
    for words in ("Difference from bm25", "level of recall", "Learning curve", "[bold]"):
        assert words in done.stdout
    assert "\x1b" not in done.stdout
    assert done.stdout.splitlines()[-1].startswith("auto is better than bm25 on nDCG@10")
    assert "more queries are judged" in (folder / "curves.svg").read_text(encoding="utf-8")
    assert "Learning curve" in (folder / "page.html").read_text(encoding="utf-8")
    assert len((folder / "queries.csv").read_text().splitlines()) == 1 + 4 * 72


def test_warnings_stay_off_standard_output(folder):
    (folder / "part.run").write_text("q0 Q0 doc%200-0 1 1 part\n")
    done = hdilr(
        folder, "evaluate", "--qrels", "qrels.txt", "--run", "part.run", "--csv", "-m", "RR"
    )
    assert done.stdout.splitlines()[1] == f"part,RR,{1 / 72},,,,,,,"
    assert "71 of 72" in done.stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("--folds", "2"), 2, "give --qrels"),
        ((*JUDGED, "--json", "--csv"), 2, "not both"),
        ((*JUDGED, "--plot", "curves.gif"), 2, ".png or .svg"),
        ((*JUDGED, "--per-query", "qrels.txt"), 2, "would be overwritten"),
        ((*JUDGED, "--report", "absent/page.html"), 1, "no folder absent"),
        (("--qrels", "qrels.txt", "--run", "absent.run"), 1, "absent.run"),
        (("--qrels", "qrels.txt", "--run", "qrels.txt"), 1, "qrels.txt, line 1"),
    ],
)
def test_a_wrong_call_or_file_gets_one_line_and_no_figures(folder, words, status, message):
    done = hdilr(folder, "evaluate", *words, status=status)
    assert message in done.stderr
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
