"""Teaching by written searches, and evaluating with no judgments."""

import json
import shutil

import pytest

from corpora.errors import InputError, UsageError
from retriever import Retriever, SavedModel
from retriever.evaluation import compare, evaluate

REFUNDS = "billing/refunds.md"
WRITTEN = {REFUNDS: ["reimbursement zebra", "giraffe repayment"]}


def found(index, text, **options):
    return [hit.id for hit in index.search(text, typos=False, **options)]


@pytest.fixture
def folder(sample, tmp_path):
    return shutil.copytree(sample, tmp_path / "docs")


def test_they_find_their_document_and_are_never_its_text(folder, tmp_path):
    Retriever.build(folder, tmp_path / "index", written=WRITTEN)
    index = Retriever.open(tmp_path / "index")
    hit = index.search("zebra")[0]
    assert hit.id == REFUNDS and "zebra" not in repr(hit)
    assert index.info()["supervision"] == {"written": 2}
    assert not found(index, '"reimbursement zebra"', syntax=True)
    assert REFUNDS in found(index, "refund -zebra", syntax=True)
    assert found(index, "+refund", syntax=True)[0] == REFUNDS
    index.save_model(tmp_path / "model")
    documents = [d for d in index.documents() if d.id.startswith("billing")]
    assert SavedModel.load(tmp_path / "model").rerank("zebra", documents)[0].id == REFUNDS


def test_they_decide_no_query(folder):
    index = Retriever.build(folder, written={REFUNDS: ["cracked screen"]})
    assert found(index, "cracked screen")[0] == "hardware/cracked-screen.md"


def test_they_follow_a_rename_lapse_with_an_edit_and_return(folder, tmp_path, caplog):
    index = Retriever.build(folder, tmp_path / "index", written=WRITTEN)
    moved = (folder / REFUNDS).rename(folder / "money.md")
    index.sync()
    assert found(index, "zebra")[0] == "money.md"
    text = moved.read_text()
    moved.write_text(text + "\nNot any more.")
    index.sync()
    assert not any(hit.explanation["terms"].score for hit in index.search("zebra", explain=True))
    with caplog.at_level("INFO"):
        index.learn()
    assert "set aside: 2" in caplog.text and not found(index, "zebra")
    moved.write_text(text)
    index.sync()
    index.learn()
    assert found(index, "zebra")[0] == "money.md"


def test_new_ones_replace_old_ones_and_undo_forget_and_erase_apply(folder, tmp_path):
    index = Retriever.build(folder, tmp_path / "index", written=WRITTEN)
    index.learn(written={REFUNDS: ["okapi"]})
    assert found(index, "okapi")[0] == REFUNDS and not found(index, "zebra")
    index.undo_learning()
    assert found(index, "zebra")[0] == REFUNDS
    index.learn(forget=True, written={"billing/vat.md": ["okapi"]})
    assert found(index, "okapi")[0] == "billing/vat.md" and not found(index, "zebra")
    index.remove("billing/vat.md")
    index.learn(erase=True)
    index.close()
    assert not any(
        b"okapi" in f.read_bytes() for f in (tmp_path / "index").rglob("*") if f.is_file()
    )


def test_a_search_for_a_long_document_goes_to_the_section_that_it_fits(tmp_path):
    parts = [
        f"## {word}\n\n" + f"All about the {word}. " * 40 for word in ("pump", "valve", "hose")
    ]
    (tmp_path / "manual.md").write_text("# Manual\n\n" + "\n\n".join(parts))
    (tmp_path / "other.md").write_text("Nothing to see.")
    index = Retriever.build(tmp_path, written={"manual.md": ["valve zebra"]})
    assert index.search("zebra")[0].location.heading == "valve"


def test_their_weight_falls_as_documents_without_any_arrive():
    index = Retriever.build(["red pump", "blue valve"], written={"1": ["a"], "2": ["b"]})
    whole = index.info()["weights"]["Written"]
    index.add([{"id": "x", "text": "green hose"}, {"id": "y", "text": "black pipe"}])
    assert index.info()["weights"]["Written"] == pytest.approx(whole / 4, abs=0.01)


def test_real_judgments_overrule_misleading_ones(folder):
    documents = list(Retriever.build(folder).documents())
    pairs = zip(documents, documents[1:] + documents[:1], strict=True)
    misleading = {d.id: [f"{other.text[:400]} {n}" for n in range(3)] for d, other in pairs}
    queries = {d.id: d.text[-60:] for d in documents}
    qrels = {d.id: {d.id: 1} for d in documents}
    index = Retriever.build(folder, written=misleading)
    assert index.info()["learning"]["written"]["used"]
    report = index.learn(queries=queries, qrels=qrels)["written"]
    assert not report["used"] and "Written" not in index.info()["weights"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"_id": "billing/vat.md", "queries": "tax"}', "line 1: expected a record"),
        ('{"_id": "billing/vat.md", "queries": [3]}', "line 1: a search is text"),
        ('{"queries": ["tax"]}', "line 1: the id is empty"),
        ('{"_id": "billing/vat.md", "queries": [" "]}', "holds no searches"),
        ('{"_id": "absent", "queries": ["tax"]}', "such as 'absent'"),
        ('{"_id": "billing/vat.md", "passage": "0", "queries": ["tax"]}', "passages differ"),
    ],
)
def test_a_bad_file_is_refused(sample, tmp_path, line, message):
    (tmp_path / "written.jsonl").write_text(line)
    with pytest.raises(InputError, match=message):
        Retriever.build(sample, written=tmp_path / "written.jsonl")


@pytest.mark.parametrize("method", ["bm25", "hdilr"])
def test_only_auto_takes_them(sample, method):
    with pytest.raises(UsageError, match=method):
        Retriever.build(sample, written=WRITTEN, method=method)


def test_a_held_out_search_is_in_no_part_of_the_index_that_is_tested(sample):
    ids = Retriever.build(sample).ids()
    secrets = {id: [str(7919 * (3 * n + m) + 10**6) for m in range(3)] for n, id in enumerate(ids)}
    index = Retriever.build(sample, written=secrets)
    assert found(index, secrets[REFUNDS][0])[0] == REFUNDS
    result = evaluate(index)
    assert "held out" in result.protocol and "model-labelled" in result.protocol
    assert result.means["auto"]["Success@10"] == 0
    shared = {
        id: [f"{own[0]} {word}" for word in ("zebra", "okapi", "gnu")]
        for id, own in secrets.items()
    }
    index.learn(written=shared)
    means = evaluate(index).means
    assert means["auto"]["Success@1"] > 0.5 > means["auto-untaught"]["Success@1"]


def test_with_nothing_it_lists_the_documents_that_their_titles_do_not_find(hdilr, sample):
    hdilr("index", sample)
    title = next(d.title for d in Retriever.open(".hdilr").documents() if d.id == REFUNDS)
    assert "not in the top 10" not in hdilr("evaluate").out
    hdilr("hide", title, REFUNDS)
    done = hdilr("evaluate")
    assert "cannot tell" in done.out and REFUNDS in done.out.partition("not in the top 10")[2]


def test_with_only_queries_it_shows_where_two_indexes_differ(hdilr, sample, tmp_path):
    hdilr("index", sample)
    hdilr("index", sample, "--index", "other")
    hdilr("pin", "late parcel", REFUNDS, "--index", "other")
    (tmp_path / "real.txt").write_text("cracked screen\nlate parcel\n")
    words = "evaluate", "--queries", "real.txt"
    first, second = json.loads(hdilr(*words, "--against", "other", "--json").out)
    assert (first["text"], first["theirs"][0], second["overlap"]) == ("late parcel", REFUNDS, 1)
    assert "cannot tell which is better" in hdilr(*words).out
    assert hdilr(*words, "--folds", "2").code == 2
    index = Retriever.open(".hdilr")
    assert compare(index, index, {"q": "refund"}).searches[0].overlap == 1


def test_erasing_under_another_method_keeps_those_of_a_documents_sections(tmp_path):
    parts = [f"## {word}\n\n" + f"All about the {word}. " * 40 for word in ("pump", "valve")]
    (tmp_path / "manual.md").write_text("\n\n".join(parts))
    index = Retriever.build(tmp_path, written={"manual.md": ["valve zebra"]})
    index.learn(method="bm25", erase=True)
    index.learn(method="auto")
    assert index.search("zebra")[0].location.heading == "valve"


@pytest.mark.parametrize("text_field", [["text"], ["text", "notes"]])
def test_a_field_that_is_newly_skipped_leaves_the_files(text_field, tmp_path):
    rows = [{"id": f"r{n}", "text": f"shoe {n}", "notes": "an okapi " * 99} for n in range(300)]
    written = {"r1": ["okapi" if "notes" in text_field else "boot"]}
    Retriever.build(rows, tmp_path, text_field=text_field, written=written).close()
    with Retriever.build(rows, tmp_path, text_field="text", skip_field="notes") as index:
        assert not any(b"okapi" in file.read_bytes() for file in tmp_path.iterdir())
        assert index.info()["supervision"] == ({} if "notes" in text_field else {"written": 1})


def test_a_newly_skipped_field_also_leaves_the_text_of_an_added_record(tmp_path):
    (source := tmp_path / "rows.csv").write_text("id,text,notes\na,shoe,plain\n")
    with Retriever.build(source, tmp_path / "index", text_field=["notes", "text"]) as index:
        index.add([{"id": "b", "text": "sock", "notes": "an okapi"}])
    index = Retriever.build(source, tmp_path / "index", text_field="text", skip_field="notes")
    assert index.get("b").text.strip() == "sock" and found(index, "sock")[0] == "b"
    assert not any(b"okapi" in file.read_bytes() for file in (tmp_path / "index").iterdir())
