import json
import logging
import random
from pathlib import Path

import pytest

from indexer.write.encoding import CHUNK
from retriever import InputError, Retriever, SavedModel, UsageError
from tests.indexer.encoders.test_encoder import TABLE, WORDS, write_graph, write_model
from tests.retriever.encoders.stopping import ENCODE, killed_afterwards, spy_on_passages

SIZE = 3 * CHUNK + 7
QUERIES = {text: text for text in ("red", "green tell", "blue ask red", "item7")}


def documents(seed=0):
    rng = random.Random(seed)
    texts = (" ".join(rng.choices(WORDS[3:], k=rng.randint(2, 9))) for _ in range(SIZE))
    return [{"id": f"d{n}", "text": f"{text} item{n}"} for n, text in enumerate(texts)]


def written(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def ranking(index):
    return {query: list(scores.items()) for query, scores in index.run(QUERIES, 20).items()}


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


@pytest.fixture
def corpus(tmp_path):
    return written(tmp_path / "corpus.jsonl", documents())


@pytest.fixture
def encoded(monkeypatch):
    return spy_on_passages(monkeypatch)


@pytest.fixture(autouse=True)
def as_in_a_new_process(untested_encoder):
    """Loaded encoders are shared by name, and these tests change what a name stands for."""
    from indexer.encoders.given import _named_encoder

    _named_encoder.cache_clear()
    return _named_encoder.cache_clear


@pytest.mark.parametrize("resumed_by", ["index", "learn"])
def test_a_first_build_answers_while_it_encodes_and_resumes_after_a_kill(
    hdilr, corpus, model, encoded, resumed_by
):
    build = ("index", corpus, "--encoder", model)
    with killed_afterwards(ENCODE, 2, *build):
        found = hdilr("query", "item7")
        assert "d7" in found.out and "words alone" in found.err
        Retriever.open(".hdilr").add_feedback("blue", "d1", True)
    index = Retriever.open(".hdilr")
    assert ranking(index) == ranking(Retriever.build(corpus))
    assert index.check() == [] and index.feedback() == {"blue": {"d1": 1}}
    assert f"{2 * CHUNK} of {SIZE} passages" in hdilr("info").out
    index.remove_feedback("blue", "d1")

    resumed = hdilr(*build) if resumed_by == "index" else hdilr("learn")
    assert resumed.code == 0 and f"{2 * CHUNK} of {SIZE} passages were encoded" in resumed.err
    assert len(encoded) == SIZE - 2 * CHUNK
    assert index.info()["unfinished_encoding"] is None
    assert not Path(".hdilr/encoding.journal").exists()
    assert ranking(index) == ranking(Retriever.build(corpus, encoder=model))
    assert ranking(index) != ranking(Retriever.build(corpus))


def test_an_old_index_answers_until_a_killed_rebuild_is_finished(
    hdilr, corpus, model, encoded, tmp_path
):
    index = Retriever.build(documents(seed=1), ".hdilr", encoder=model)
    before = ranking(index)
    with killed_afterwards(ENCODE, 1, "index", corpus, "--encoder", model):
        assert ranking(index) == before
    assert ranking(index) == before and "the same `index`" in hdilr("info").out
    index.add([{"id": "between", "text": "red"}])  # Other writes leave the saved work alone.
    index.learn()
    fresh = {record["text"] for record in documents()} - {d.text for d in index.documents()}
    encoded.clear()
    assert hdilr("index", corpus, "--encoder", model).code == 0
    assert len(encoded) == len(fresh) - CHUNK
    assert ranking(index) == ranking(Retriever.build(corpus, encoder=model))


@pytest.mark.parametrize("command", ["learn", "add"])
def test_learn_and_add_resume_too(hdilr, corpus, model, encoded, command):
    if command == "learn":
        index, arguments = Retriever.build(corpus, ".hdilr"), ("--encoder", model)
    else:
        index, arguments = Retriever.build(["red tell"], ".hdilr", encoder=model), (corpus,)
    with killed_afterwards(ENCODE, 1, command, *arguments):
        pass
    encoded.clear()
    assert hdilr(command, *arguments).code == 0
    assert len(encoded) == SIZE - CHUNK and index.info()["unfinished_encoding"] is None


class Flaky:
    """The user's own encoder, whose service goes away after so many calls."""

    def __init__(self, calls=-1, shift=0):
        self.calls, self.shift, self.texts = calls, shift, []

    def __call__(self, texts):
        if not self.calls:
            raise ConnectionError("rate limit")
        self.calls -= 1
        self.texts += [text for text in texts if "item" in text]
        return [[text.count("e") + self.shift, text.count("l"), len(text) % 7] for text in texts]


@pytest.fixture
def stopped(tmp_path, caplog):
    """An index whose encoder failed after two chunks."""
    with pytest.raises(InputError, match="Flaky failed with ConnectionError: rate limit"):
        Retriever.build(documents(), tmp_path / "index", encoder=Flaky(calls=4))
    assert f"{SIZE - 2 * CHUNK} passages to go" in caplog.text
    return tmp_path / "index"


def test_a_function_resumes_once_it_is_given_again(stopped):
    with pytest.raises(UsageError, match="give that again"):
        Retriever.open(stopped).learn()
    index = Retriever.open(stopped, encoder=(encoder := Flaky()))
    index.add([{"id": "new", "text": "red item"}])
    index.learn()
    assert len(encoder.texts) == SIZE + 1 - 2 * CHUNK
    fresh = Retriever.build([*documents(), {"id": "new", "text": "red item"}], encoder=Flaky())
    assert ranking(index) == ranking(fresh)


def test_another_encoder_takes_nothing_from_the_journal(stopped):
    Retriever.build(documents(), stopped, encoder=(other := Flaky(shift=9)))
    assert len(other.texts) == SIZE


def test_torn_and_garbled_records_are_encoded_again(stopped):
    data = bytearray((stopped / "encoding.journal").read_bytes()[:-3])
    data[-4 * 26 - 5] ^= 0x40
    (stopped / "encoding.journal").write_bytes(data)
    with pytest.raises(InputError, match="rate limit"):  # so that more is written after the tear
        Retriever.build(documents(), stopped, encoder=Flaky(calls=3))
    index = Retriever.build(documents(), stopped, encoder=(encoder := Flaky()))
    assert len(encoder.texts) == SIZE - 3 * CHUNK + 2
    assert ranking(index) == ranking(Retriever.build(documents(), encoder=Flaky()))


def test_encoding_shows_its_progress(model, caplog):
    with caplog.at_level(logging.INFO, "hdilr.progress"):
        Retriever.build(documents(), encoder=model)
    assert f"Encoding passages: {2 * CHUNK} of {SIZE}" in caplog.text


def test_a_rebuild_encodes_only_the_text_that_changed(model, encoded, tmp_path):
    Retriever.build(documents(), tmp_path / "index", encoder=model).remove("d2")
    changed = [{"id": "first", "text": "tell green"}, *documents()[:0:-1]]
    encoded.clear()
    index = Retriever.build(changed, tmp_path / "index", encoder=model)
    assert encoded == ["tell green", documents()[2]["text"]]
    assert ranking(index) == ranking(Retriever.build(changed, encoder=model))


@pytest.mark.parametrize("change", ["prompt", "files", "damage"])
def test_a_rebuild_reuses_no_vector_that_may_differ(model, encoded, tmp_path, change):
    Retriever.build(documents()[:20], tmp_path / "index", encoder=model).close()
    if change == "files":
        write_graph(Path(model, "model.onnx"), TABLE[::-1].copy())
    if change == "damage":
        (segment,) = (tmp_path / "index").glob("segment-*")
        segment.write_bytes(segment.read_bytes()[:-1] + b"?")
    encoded.clear()
    prompt = "tell " if change == "prompt" else None
    Retriever.build(documents()[:20], tmp_path / "index", encoder=model, passage_prompt=prompt)
    assert len(encoded) == 20


def test_a_rebuild_keeps_the_encoder_or_says_that_it_drops_it(hdilr, corpus, model):
    hdilr("index", corpus, "--encoder", model)
    assert "Kept from the old index: --encoder" in hdilr("index", corpus).err
    assert f"The old index also ranked with {model}" in hdilr("index", corpus, "--fresh").err
    assert "old index" not in hdilr("index", corpus).err


@pytest.mark.parametrize("table", [TABLE[::-1], TABLE[:, :3]], ids=["as wide", "narrower"])
def test_an_encoder_whose_files_changed_is_refused(hdilr, model, table, as_in_a_new_process):
    Retriever.build(documents()[:20], ".hdilr", encoder=model).save_model("saved")
    write_graph(Path(model, "model.onnx"), table.copy())
    as_in_a_new_process()
    for command in (("query", "red"), ("add", written(Path("new.jsonl"), [{"text": "red"}]))):
        refused = hdilr(*command)
        assert refused.code and "its files have changed" in refused.err and not refused.out
    with pytest.raises(InputError, match="its files have changed"):
        SavedModel.load("saved").rerank("red", ["green"])


def test_an_encoders_folder_may_move(model, tmp_path, as_in_a_new_process):
    before = ranking(Retriever.build(documents()[:20], tmp_path / "index", encoder=model))
    moved = Path(model).rename(tmp_path / "moved")
    as_in_a_new_process()
    assert ranking(Retriever.open(tmp_path / "index", encoder=moved)) == before
