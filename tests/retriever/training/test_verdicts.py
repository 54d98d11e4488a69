"""A verdict is a rule for its own query and for that query's trivial rewordings."""

import pytest

from retriever import InputError, Retriever, SavedModel, UsageError

QUERY = "leaking pumps"
PARAGRAPHS = [
    f"Step {n} for a pump that is leaking. " + "Turn the screw. " * n for n in range(1, 9)
]


@pytest.fixture
def index():
    records = [
        {"id": f"d{n}", "text": "pump " + "leak " * (n % 3) + "filler " * n, "odd": n % 2}
        for n in range(90)
    ]
    return Retriever.build([*records, {"id": "far", "text": "Call a plumber.", "odd": 0}])


@pytest.fixture
def manual():
    records = [{"id": f"d{n}", "text": "A leaking pump, leaking " + "again " * n} for n in range(5)]
    return [*records, {"id": "long", "text": "\n\n".join(PARAGRAPHS * 6)}]


def ids(hits):
    return [hit.id for hit in hits]


def test_a_verdict_applies_to_trivial_rewordings_only(index):
    for query in (QUERY, "pump vitamin D"):
        index.add_feedback(query, "far", True)
    index.learn()
    for query in ("LEAKING pumps?", "the leaked pump", "leak, of a pump", "pumps, vitamin d"):
        assert index.search(query)[0].id == "far", query
    for query in ("pumps", "not leaking pumps", "leaking pumps filler", "pump vitamin C"):
        assert "far" not in ids(index.search(query)), query


def test_a_verdict_on_the_very_text_overrules_that_on_a_rewording(index):
    index.add_feedback(QUERY, "d4", True)
    index.add_feedback("leaked pump", "d4", False)
    index.learn()
    assert index.search(QUERY)[0].id == "d4"
    assert "d4" not in ids(index.search("leaked pump"))


def test_marking_the_best_hit_down_leaves_the_others_in_order_and_it_can_still_be_found(index):
    best, *others = ids(index.search(QUERY, 100))
    index.add_feedback(QUERY, best, False)
    index.learn()
    after = ids(index.search(QUERY, 100))
    assert after.index(best) > 50
    assert [id for id in after if id != best] == others


def test_relevant_hits_come_by_grade_and_scores_and_pages_agree(index):
    before = ids(index.search(QUERY, 100))
    for id, grade in {"far": 1, before[80]: 3, before[5]: 2, before[0]: 0}.items():
        index.add_feedback(QUERY, id, grade > 0, grade=grade)
    index.learn()
    hits = index.search(QUERY, 100, explain=True)
    assert ids(hits[:4]) == [before[80], before[5], "far", before[1]]
    assert sorted(ids(hits)) == sorted({*before, "far"})
    scores = [hit.score for hit in hits]
    assert scores == sorted(scores, reverse=True)
    sums = [sum(part.score for part in hit.explanation.values()) for hit in hits]
    assert sums == pytest.approx(scores, abs=1e-4)
    for k in (1, 10, 61, 70):
        assert ids(index.search(QUERY, k)) == ids(hits[:k])


def test_a_verdict_brings_in_nothing_that_is_filtered_out_or_removed(index):
    index.add_feedback(QUERY, "far", True)
    index.learn()
    assert "far" not in ids(index.search(QUERY, where={"odd": 1}))
    index.remove("far")
    assert "far" not in ids(index.search(QUERY))


def test_a_saved_model_applies_verdicts_to_the_candidates_given(index, tmp_path):
    index.add_feedback(QUERY, "far", True)
    index.learn()
    index.save_model(tmp_path / "model")
    model, leak = SavedModel.load(tmp_path / "model"), {"id": "x", "text": "A leaking pump."}
    assert ids(model.rerank(QUERY, [leak, {"id": "far", "text": "Call."}])) == ["far", "x"]
    assert ids(model.rerank(QUERY, [leak])) == ["x"]


def test_a_verdict_on_a_passage_moves_that_passage_alone(manual):
    index = Retriever.build(manual, split=20)

    def passages():
        return [(hit.id, hit.location.start) for hit in index.search(QUERY, 50)]

    before = passages()
    first, *_, last = (passage for passage in before if passage[0] == "long")
    index.add_feedback(QUERY, "long", True, start=last[1])
    index.add_feedback(QUERY, "long", False, start=first[1])
    index.learn()
    assert passages()[:20] == [last, *(p for p in before if p not in (first, last))][:20]


def test_a_verdict_on_a_long_document_raises_one_passage_or_lowers_all(manual):
    index = Retriever.build(manual, split=20)
    before = ids(index.search(QUERY))
    index.add_feedback(QUERY, "long", True)
    index.learn()
    before.remove("long")
    assert ids(index.search(QUERY)) == ["long", *before]
    index.add_feedback(QUERY, "long", False)
    index.learn()
    assert "long" not in ids(index.search(QUERY, 5))


def test_a_marked_section_is_the_one_that_its_document_shows(manual):
    index, start = Retriever.build(manual), len(manual[-1]["text"]) - 5
    index.add_feedback(QUERY, "long", True, start=start)
    index.learn()
    best, *others = index.search(QUERY)
    assert best.id == "long"
    assert best.location.start <= start < best.location.end
    assert "long" not in ids(others)


def test_marks_are_listed_and_withdrawn_by_passage_or_by_document(manual):
    index = Retriever.build(manual, split=20)
    index.add_feedback(QUERY, "long", True, grade=2, start=0)
    index.add_feedback(QUERY, "long", False, start=300)
    index.add_feedback(QUERY, "d1", False)
    assert index.feedback() == {QUERY: {"d1": 0, "long": 2}}
    index.remove_feedback(QUERY, "long", start=0)
    assert set(index.marks()) == {(QUERY, "d1", 0, None), (QUERY, "long", 0, 300)}
    index.remove_feedback(QUERY, "long")
    assert index.marks() == [(QUERY, "d1", 0, None)]


def test_a_grade_or_start_that_cannot_be_is_refused(index):
    for relevant, options in ((True, {"grade": 0}), (False, {"grade": 2}), (True, {"start": -1})):
        with pytest.raises(UsageError, match="whole number"):
            index.add_feedback(QUERY, "far", relevant, **options)
    with pytest.raises(InputError, match="only 15 characters"):
        index.add_feedback(QUERY, "far", True, start=99)
    assert index.marks() == []
