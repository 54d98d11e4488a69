"""Supervision going into the command line, and feedback coming out of it."""

import json
from pathlib import Path

from retriever import Retriever


def test_every_click_log_that_is_named_is_stored(hdilr):
    search = Retriever.build(["red apples", "green pears"], ".hdilr")
    for query in ("cider", "perry"):
        line = {"query": query, "shown": ["0", "1"], "clicked": ["1"]}
        Path(f"{query}.jsonl").write_text(json.dumps(line))
    assert hdilr("learn", "--clicks", "cider.jsonl", "--clicks", "perry.jsonl").code == 0
    assert search.info()["supervision"] == {"clicks": 2}


def test_feedback_is_exported_for_quepid(hdilr):
    Retriever.build(["red apples"], ".hdilr").add_feedback("cider", "0", True)
    assert hdilr("export", "--quepid", "ratings.csv").code == 0
    assert Path("ratings.csv").read_text() == "query,docid,rating\ncider,0,1\n"
