"""`index` and `learn`."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from corpora.errors import UsageError
from corpora.notes import counted
from retriever.commands.options import DEFAULT_INDEX, IndexPath, flag, open_index, option
from retriever.commands.output import note

_TEACH, _MODEL, _TEXT = "What to learn from", "The model", "Reading and analysis"
_teach, _model, _text = (partial(option, panel=panel) for panel in (_TEACH, _MODEL, _TEXT))

VectorsFile = Annotated[
    Path | None, _model("FILE.npy", "Vectors made elsewhere: a row for each document.")
]
Sources = Annotated[
    list[Path],
    typer.Argument(
        metavar="SOURCE...", help="Folders or files; - is standard input.", readable=False
    ),
]


@dataclass
class Learning:
    """What both commands take."""

    labels: Annotated[
        str | None, _teach("FIELD", "Classes from this field, or 'folder' for sub-folders.")
    ] = None
    queries: Annotated[Path | None, _teach("FILE", "The queries that --qrels judges.")] = None
    qrels: Annotated[
        Path | None, _teach("FILE", "Judgments: TREC, BEIR, CSV, Quepid or Relevance Workbench.")
    ] = None
    pairs: Annotated[Path | None, _teach("FILE", "Must-link and cannot-link pairs.")] = None
    clicks: Annotated[
        list[Path] | None,
        _teach(
            "FILE",
            "A click log or a folder of them: JSONL, CSV or User Behavior Insights. Repeatable.",
        ),
    ] = None
    written: Annotated[
        Path | None, _teach("FILE", "Searches written for documents, as by write-queries.")
    ] = None
    method: Annotated[
        str | None, _model("NAME", "auto, hdilr, hdlr, lsa, tfidf or bm25.", "auto")
    ] = None
    rank: Annotated[int | None, _model("K", "The number of factors.")] = None
    basis: Annotated[str | None, _model("NAME", "lsa, or class-means (with labels).")] = None
    gamma: Annotated[
        str | None, _model("X", "How hard constraints pull; 'cv' cross-validates it.")
    ] = None
    seed: Annotated[int | None, _model("N", "For every random choice.", "0")] = None
    encoder: Annotated[
        str | None, _model("MODEL", "Add a pretrained encoder: a hub name or a folder.")
    ] = None
    encoder_url: Annotated[
        str | None,
        _model("URL", "The encoder's OpenAI-compatible address, which gets your documents."),
    ] = None
    reranker: Annotated[
        str | None, _model("MODEL", "Add a cross-encoder: a hub name or a folder. '' drops it.")
    ] = None
    reranker_url: Annotated[
        str | None, _model("URL", "The reranker's address, which gets queries and their hits.")
    ] = None
    query_prompt: Annotated[
        str | None, _model("TEXT", "What the encoder is given before each query.")
    ] = None
    passage_prompt: Annotated[
        str | None, _model("TEXT", "What the encoder is given before each passage.")
    ] = None
    compress: Annotated[
        bool | None,
        flag(
            "--compress/--no-compress",
            "Use a compressed FAISS index.",
            "above 20,000 passages",
            panel=_MODEL,
        ),
    ] = None
    weight: Annotated[
        list[str] | None,
        _model("FIELD=N", "Search this field, with this weight; the body's is 1. Repeatable."),
    ] = None
    boost: Annotated[
        list[str] | None,
        _model(
            "FIELD",
            "Favour a higher number or a later date; -FIELD reverses it, and '' drops all. "
            "Repeatable.",
        ),
    ] = None
    synonyms: Annotated[
        Path | None, _model("FILE", "Synonyms in Solr's format, which apply to queries.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        return vars(self) | {"weight": _weights(self.weight), "boost": _names(self.boost)}


def index(
    sources: Sources,
    learning: Learning,
    vectors: VectorsFile = None,
    language: Annotated[str | None, _text("CODE", "For stems and stop words.", "en")] = None,
    stemmer: Annotated[str | None, _text("NAME", "porter, nltk-porter, snowball or none.")] = None,
    split: Annotated[
        int | None, _text("WORDS", "Score passages of at most this many words.")
    ] = None,
    id_field: Annotated[str | None, _text("FIELD", "A record's id.")] = None,
    title_field: Annotated[str | None, _text("FIELD", "A record's title.")] = None,
    text_field: Annotated[list[str] | None, _text("FIELD", "A record's text. Repeatable.")] = None,
    include: Annotated[
        list[str] | None, _text("GLOB", "Read only these files of a folder. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, _text("GLOB", "Leave out these files of a folder. Repeatable.")
    ] = None,
    no_ignore: Annotated[
        bool | None,
        flag("--no-ignore/--ignore", "Also read what .gitignore names.", False, panel=_TEXT),
    ] = None,
    skip_field: Annotated[
        list[str] | None, _text("FIELD", "Neither store nor search this field. Repeatable.")
    ] = None,
    list_field: Annotated[
        list[str] | None,
        _text("FIELD", "Its cells hold several values, between | ; or ,. Repeatable."),
    ] = None,
    encoding: Annotated[
        str | None,
        _text("NAME", "The encoding of files that are not UTF-8; by default it is guessed."),
    ] = None,
    fresh: Annotated[
        bool, flag("--fresh", "Take no option or added document from the old index.")
    ] = False,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Build an index. An old one is replaced only once the new one is whole."""
    options = {
        n: value for n, value in locals().items() if n not in ("sources", "learning", "index")
    }
    options |= {"skip_field": _names(skip_field), "list_field": _names(list_field)}
    started = time.monotonic()
    from retriever import Retriever

    with Retriever.build(sources, index, **options, **learning.keywords()) as built:
        _report("Indexed", built.info(), index, started)


def learn(
    learning: Learning,
    forget: Annotated[
        bool, flag("--forget", "Drop all stored supervision first, feedback too.", panel=_TEACH)
    ] = False,
    erase: Annotated[
        bool,
        flag(
            "--erase",
            "Leave nothing of any removed document in the index's files, and no way back.",
            panel=_TEACH,
        ),
    ] = False,
    undo: Annotated[
        bool, flag("--undo", "Go back to the model that the last learning replaced.", panel=_TEACH)
    ] = False,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Learn again from stored and new supervision. Options not given stay as they were."""
    options = learning.keywords()
    if undo and (forget or erase or any(value is not None for value in options.values())):
        raise UsageError("--undo learns nothing, so it takes no other option but --index")
    started = time.monotonic()
    with open_index(index) as opened:
        if undo:
            opened.undo_learning()
            note("The model from before the last `learn` is back. All supervision is still stored.")
            return
        opened.learn(forget=forget, erase=erase, **options)
        _report("Learned from", opened.info(), index, started)


def _names(given: list[str] | None) -> list[str] | None:
    """An empty name only clears what was stored."""
    return [name for name in given if name] if given else None


def _weights(given: list[str] | None) -> dict[str, float] | None:
    weights = {}
    for entry in given or ():
        name, _, number = entry.rpartition("=")
        try:
            weights[name] = float(number if name else "")
        except ValueError:
            raise UsageError(f"--weight takes FIELD=N, such as title=3, not {entry!r}") from None
    return weights or None


def _report(verb: str, info: dict[str, Any], index: Path, started: float) -> None:
    for outcome in info["learning"].values():
        note(outcome["summary"])
    documents = counted(info["documents"], "document")
    passages = f" in {info['passages']:,} passages" if info["split"] else ""
    seconds = time.monotonic() - started
    note(f"{verb} {documents}{passages} with {info['method']} in {seconds:.1f} s: {index}")
