"""`index` and `learn`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from corpora.errors import UsageError
from retriever.commands.inspect import learning_lines
from retriever.commands.options import DEFAULT_INDEX, IndexPath, open_index
from retriever.commands.output import note


def _option(panel: str, metavar: str, help: str, default: str | bool = False) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=default, rich_help_panel=panel)


_TEACH, _MODEL, _TEXT = "What to learn from", "The model", "Reading and analysis"

Labels = Annotated[
    str | None, _option(_TEACH, "FIELD", "Classes from this field, or 'folder' for sub-folders.")
]
QueriesFile = Annotated[Path | None, _option(_TEACH, "FILE", "The queries that --qrels judges.")]
QrelsFile = Annotated[
    Path | None,
    _option(_TEACH, "FILE", "Judgments: TREC, BEIR, CSV, Quepid or Relevance Workbench."),
]
PairsFile = Annotated[Path | None, _option(_TEACH, "FILE", "Must-link and cannot-link pairs.")]
ClicksFile = Annotated[
    list[Path] | None,
    _option(
        _TEACH,
        "FILE",
        "A click log or a folder of them: JSONL, CSV or User Behavior Insights. Repeatable.",
    ),
]
WrittenFile = Annotated[
    Path | None, _option(_TEACH, "FILE", "Searches written for documents, as by write-queries.")
]
Method = Annotated[
    str | None, _option(_MODEL, "NAME", "auto, hdilr, hdlr, lsa, tfidf or bm25.", "auto")
]
Rank = Annotated[int | None, _option(_MODEL, "K", "The number of factors.")]
Basis = Annotated[str | None, _option(_MODEL, "NAME", "lsa, or class-means (with labels).")]
Gamma = Annotated[
    str | None, _option(_MODEL, "X", "How hard constraints pull; 'cv' cross-validates it.")
]
Seed = Annotated[int | None, _option(_MODEL, "N", "For every random choice.", "0")]
EncoderName = Annotated[
    str | None, _option(_MODEL, "MODEL", "Add a pretrained encoder: a hub name or a folder.")
]
EncoderUrl = Annotated[
    str | None,
    _option(_MODEL, "URL", "The encoder's OpenAI-compatible address, which gets your documents."),
]
RerankerName = Annotated[
    str | None,
    _option(_MODEL, "MODEL", "Add a cross-encoder: a hub name or a folder. '' drops it."),
]
RerankerUrl = Annotated[
    str | None, _option(_MODEL, "URL", "The reranker's address, which gets queries and their hits.")
]
VectorsFile = Annotated[
    Path | None, _option(_MODEL, "FILE.npy", "Vectors made elsewhere: a row for each document.")
]
QueryPrompt = Annotated[
    str | None, _option(_MODEL, "TEXT", "What the encoder is given before each query.")
]
PassagePrompt = Annotated[
    str | None, _option(_MODEL, "TEXT", "What the encoder is given before each passage.")
]
Compress = Annotated[
    bool | None,
    typer.Option(
        "--compress/--no-compress",
        help="Use a compressed FAISS index.",
        show_default="above 20,000 passages",
        rich_help_panel=_MODEL,
    ),
]
Weights = Annotated[
    list[str] | None,
    _option(_MODEL, "FIELD=N", "Search this field, with this weight; the body's is 1. Repeatable."),
]
Synonyms = Annotated[
    Path | None, _option(_MODEL, "FILE", "Synonyms in Solr's format, which apply to queries.")
]
Boosts = Annotated[
    list[str] | None,
    _option(
        _MODEL,
        "FIELD",
        "Favour a higher number or a later date; -FIELD reverses it, and '' drops all. Repeatable.",
    ),
]
Sources = Annotated[
    list[Path],
    typer.Argument(
        metavar="SOURCE...", help="Folders or files; - is standard input.", readable=False
    ),
]


def index(
    sources: Sources,
    labels: Labels = None,
    queries: QueriesFile = None,
    qrels: QrelsFile = None,
    pairs: PairsFile = None,
    clicks: ClicksFile = None,
    written: WrittenFile = None,
    method: Method = None,
    rank: Rank = None,
    basis: Basis = None,
    gamma: Gamma = None,
    seed: Seed = None,
    encoder: EncoderName = None,
    encoder_url: EncoderUrl = None,
    reranker: RerankerName = None,
    reranker_url: RerankerUrl = None,
    vectors: VectorsFile = None,
    query_prompt: QueryPrompt = None,
    passage_prompt: PassagePrompt = None,
    compress: Compress = None,
    weight: Weights = None,
    boost: Boosts = None,
    synonyms: Synonyms = None,
    language: Annotated[
        str | None, _option(_TEXT, "CODE", "For stems and stop words.", "en")
    ] = None,
    stemmer: Annotated[
        str | None, _option(_TEXT, "NAME", "porter, nltk-porter, snowball or none.")
    ] = None,
    split: Annotated[
        int | None, _option(_TEXT, "WORDS", "Score passages of at most this many words.")
    ] = None,
    id_field: Annotated[str | None, _option(_TEXT, "FIELD", "A record's id.")] = None,
    title_field: Annotated[str | None, _option(_TEXT, "FIELD", "A record's title.")] = None,
    text_field: Annotated[
        list[str] | None, _option(_TEXT, "FIELD", "A record's text. Repeatable.")
    ] = None,
    include: Annotated[
        list[str] | None, _option(_TEXT, "GLOB", "Read only these files of a folder. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, _option(_TEXT, "GLOB", "Leave out these files of a folder. Repeatable.")
    ] = None,
    no_ignore: Annotated[
        bool | None,
        typer.Option(
            "--no-ignore/--ignore",
            help="Also read what .gitignore names.",
            show_default=False,
            rich_help_panel=_TEXT,
        ),
    ] = None,
    skip_field: Annotated[
        list[str] | None,
        _option(_TEXT, "FIELD", "Neither store nor search this field. Repeatable."),
    ] = None,
    list_field: Annotated[
        list[str] | None,
        _option(_TEXT, "FIELD", "Its cells hold several values, between | ; or ,. Repeatable."),
    ] = None,
    encoding: Annotated[
        str | None,
        _option(
            _TEXT, "NAME", "The encoding of files that are not UTF-8; by default it is guessed."
        ),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Take no option or added document from the old index.")
    ] = False,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Build an index. An old one is replaced only once the new one is whole."""
    options = {name: value for name, value in locals().items() if name not in ("sources", "index")}
    options["weight"] = _weights(weight)
    options["boost"] = [field for field in boost if field] if boost else None
    options["skip_field"] = [field for field in skip_field if field] if skip_field else None
    options["list_field"] = [field for field in list_field if field] if list_field else None
    started = time.monotonic()
    from retriever import Retriever

    with Retriever.build(sources, index, **options) as built:
        _report("Indexed", built.info(), index, started)


def learn(
    labels: Labels = None,
    queries: QueriesFile = None,
    qrels: QrelsFile = None,
    pairs: PairsFile = None,
    clicks: ClicksFile = None,
    written: WrittenFile = None,
    forget: Annotated[
        bool,
        typer.Option(
            "--forget",
            help="Drop all stored supervision first, feedback too.",
            rich_help_panel=_TEACH,
        ),
    ] = False,
    erase: Annotated[
        bool,
        typer.Option(
            "--erase",
            help="Leave nothing of any removed document in the index's files, and no way back.",
            rich_help_panel=_TEACH,
        ),
    ] = False,
    undo: Annotated[
        bool,
        typer.Option(
            "--undo",
            help="Go back to the model that the last learning replaced.",
            rich_help_panel=_TEACH,
        ),
    ] = False,
    method: Method = None,
    rank: Rank = None,
    basis: Basis = None,
    gamma: Gamma = None,
    seed: Seed = None,
    encoder: EncoderName = None,
    encoder_url: EncoderUrl = None,
    reranker: RerankerName = None,
    reranker_url: RerankerUrl = None,
    query_prompt: QueryPrompt = None,
    passage_prompt: PassagePrompt = None,
    compress: Compress = None,
    weight: Weights = None,
    boost: Boosts = None,
    synonyms: Synonyms = None,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Learn again from stored and new supervision. Options not given stay as they were."""
    options = {name: value for name, value in locals().items() if name not in ("index", "undo")}
    options["weight"] = _weights(weight)
    options["boost"] = [field for field in boost if field] if boost else None
    if undo and any(value is not None and value is not False for value in options.values()):
        raise UsageError("--undo learns nothing, so it takes no other option but --index")
    started = time.monotonic()
    with open_index(index) as opened:
        if undo:
            opened.undo_learning()
            note("The model from before the last `learn` is back. All supervision is still stored.")
            return
        opened.learn(**options)
        _report("Learned from", opened.info(), index, started)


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
    for line in learning_lines(info["learning"]):
        note(line)
    documents = f"{info['documents']:,} document{'s' * (info['documents'] != 1)}"
    passages = f" in {info['passages']:,} passages" if info["split"] else ""
    seconds = time.monotonic() - started
    note(f"{verb} {documents}{passages} with {info['method']} in {seconds:.1f} s: {index}")
