"""`query`, `suggest`, `batch` and `rerank`."""

import json
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corpora.errors import UsageError
from retriever.commands.options import (
    DEFAULT_INDEX,
    AsJson,
    Exact,
    IndexPath,
    Models,
    Target,
    Where,
    flag,
    open_index,
    option,
)
from retriever.commands.output import end_progress, in_colour, note, plain, print_json, styled

if TYPE_CHECKING:
    from corpora.records import Run
    from retriever import Hit, Hits
    from retriever.searchable import Searchable
    from retriever.snippets.stretches import Snippet

_SHOWN = 10  # values of a facet, unless --facet-limit says otherwise

K = Annotated[int, option("N", "The most hits a query.", name="-k")]
Typos = Annotated[
    bool, flag("--typos/--no-typos", "Correct or complete words that the index lacks.")
]
MinConfidence = Annotated[
    float | None, option("P", "Drop the hits of less confidence than this, from 0 to 1.")
]
Prefix = Annotated[bool, flag("--prefix", "The last word may be unfinished.")]
Syntax = Annotated[
    bool, flag("--syntax -s", 'Read "a phrase", +must, -not, OR, (groups), prefix* and field:word.')
]


def query(
    words: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="What to find.")] = None,
    k: K = 10,
    like: Annotated[str | None, option("ID", "Find documents like this one.")] = None,
    where: Where = None,
    group: Annotated[bool, flag("--group", "Show only each document's best passage.")] = False,
    explain: Annotated[bool, flag("--explain", "Split each score into its parts.")] = False,
    syntax: Syntax = False,
    typos: Typos = True,
    prefix: Prefix = False,
    vector: Annotated[
        Path | None, option("FILE.npy", "The query's vector, made elsewhere.")
    ] = None,
    offset: Annotated[int, option("N", "Skip so many hits.")] = 0,
    sort: Annotated[
        list[str] | None, option("FIELD", "Sort by a field; -FIELD descends. Repeatable.")
    ] = None,
    count: Annotated[bool, flag("--count", "Count the matching documents.")] = False,
    facets: Annotated[
        list[str] | None, option("FIELD", "Count them by a field's values. Repeatable.")
    ] = None,
    facet_limit: Annotated[int | None, option("N", "The most values of each facet.")] = None,
    facet_query: Annotated[
        str | None, option("TEXT", "Count only the values that this finds.")
    ] = None,
    refine: Annotated[
        list[str] | None, option("FILTER", "As --where, but a facet ignores its own. Repeatable.")
    ] = None,
    match: Annotated[
        str | None, option("all|any", "The words that a counted or sorted document holds.")
    ] = None,
    distinct: Annotated[
        str | None, option("FIELD", "Show one hit for each value of a field.")
    ] = None,
    min_confidence: MinConfidence = None,
    exact: Exact = False,
    as_json: AsJson = False,
    *,
    models: Models,
    target: Target,
) -> None:
    """Search the index. With a filter, a sort or a count, the text may be left out."""
    page = {"offset": offset, "sort": _fields(sort), "count": count, "facets": _fields(facets)}
    page |= {"facet_query": facet_query, "refine": refine, "match": match, "distinct": distinct}
    page |= {"prefix": prefix}
    if like is not None and (given := next((name for name in page if page[name]), None)):
        raise UsageError(f"--{given.replace('_', '-')} does not go with --like")
    if (like is None) == (not words) and (
        words or not (where or sort or count or facets or refine or distinct)
    ):
        raise UsageError("give the query's text, or --like ID, but not both")
    if like is not None and vector:
        raise UsageError("--vector goes with a query's text, not with --like")
    from corpora.columns import listing
    from retriever import Retriever
    from retriever.query.filters import parse_where
    from retriever.snippets.stretches import below_title, summary

    searcher = target.open(**vars(models))
    text = " ".join(words or ())
    options = {
        "where": parse_where(where or ()),
        "exact": exact,
        "group": group,
        "explain": explain,
        "min_confidence": min_confidence,
    }
    if like is None:
        options |= page | {"facet_limit": facet_limit, "refine": parse_where(refine or ())}
        hits = searcher.search(text, k, typos=typos, syntax=syntax, vector=vector, **options)
        if not syntax and _looks_like_syntax(text, searcher):
            note("The query was read as plain text. Add --syntax (-s) to use its operators.")
    else:
        hits = searcher.similar(like, k, **options)
    shown = [(hit, searcher.snippet(hits, below_title(hit))) for hit in hits]
    if hits.corrected:
        note(f"Searched for: {hits.corrected} (--no-typos searches for the text as typed)")
    if hits.suggested:
        note(f"Did you mean: {hits.suggested}")
    if not hits:
        note(f"No hits. {hits.note}")
    stale = searcher.stale(hit.id for hit in hits) if isinstance(searcher, Retriever) else set()
    if stale:
        note(
            f"Changed or gone since they were indexed: {listing(sorted(stale))}. Their old text is "
            "shown; run `sync`."
        )
    if as_json:
        marks = {id: {"stale": True} for id in stale}
        print_json([summary(hit, snippet) | marks.get(hit.id, {}) for hit, snippet in shown])
    else:
        for rank, (hit, snippet) in enumerate(shown, offset + 1):
            _print_hit(rank, hit, snippet, _sorted_by(hit, _fields(sort)))
    _print_counts(hits, facet_limit, as_json=as_json)


def suggest(
    words: Annotated[list[str], typer.Argument(metavar="TEXT", help="What was typed so far.")],
    k: Annotated[int, option("N", "The most suggestions.", name="-k")] = 10,
    where: Where = None,
    as_json: AsJson = False,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Complete a query with the index's words and titles."""
    from retriever.query.filters import parse_where

    opened = open_index(index)
    found = opened.suggest(" ".join(words), k, where=parse_where(where or ()))
    if as_json:
        print_json(found)
    else:
        sys.stdout.writelines(f"{plain(text)}\n" for text in found)


def _fields(given: list[str] | None) -> list[str]:
    return [name.strip() for names in given or () for name in names.split(",")]


def _sorted_by(hit: "Hit", sort: list[str]) -> str:
    """The values that gave the hit its place, which say more there than its score."""
    from indexer.fields.metadata import field_name, flattened

    names = [field_name(key.removeprefix("-")) for key in sort]
    values = list(flattened(hit.metadata)) if names else []
    return ", ".join(f"{n} {text[:40]}" for name in names for n, text in values if n == name)


def _looks_like_syntax(text: str, index: "Searchable") -> bool:
    from retriever.query.parser import looks_like_syntax
    from retriever.query.preparation import field_names

    with index.searching() as searcher:
        return looks_like_syntax(text, field_names(searcher.model))


def _print_hit(rank: int, hit: "Hit", snippet: "Snippet", sorted_by: str) -> None:
    from corpora.formats.code import SUFFIXES
    from indexer.analysis.tokens import STOP_MARK

    name, place = hit.title[:120], hit.id
    if where := hit.location:
        if where.heading and where.heading != hit.title:
            name = " › ".join(filter(None, (name, where.heading[:120])))
            place += f"#{where.anchor}" if where.anchor and not hit.id.endswith(SUFFIXES) else ""
        place += f", page {where.page}" if where.page else f", line {where.line}"
    title = styled(plain(name), "1") + "  " if name else ""
    reason = plain(sorted_by) or ("pinned" if hit.pinned else f"{hit.score:.3f}")
    reason += ", related" * hit.related
    print(f"{rank:2}. {title}{styled(plain(place), '36')}  {styled(reason, '2')}")
    pieces, done = [], 0
    for start, end in snippet.marks:
        word = plain(snippet.text[start:end])
        pieces += [
            plain(snippet.text[done:start]),
            styled(word, "1;33") if in_colour() else f"**{word}**",
        ]
        done = end
    print(f"    {''.join(pieces)}{plain(snippet.text[done:])}")
    if hit.explanation:
        print(styled(f"    Its confidence is {hit.confidence:.2f}.", "2"))
    for name, part in (hit.explanation or {}).items():
        shares = part.stems.items()
        stems = ", ".join(f"{stem.removeprefix(STOP_MARK)} {share:.3f}" for stem, share in shares)
        words = ": ".join(filter(None, [part.description if part.score else "", plain(stems)]))
        print(styled(f"    {name:15}{part.score:7.3f}  {words}".rstrip(), "2"))


def _print_counts(hits: "Hits", limit: int | None, *, as_json: bool) -> None:
    """With --json, standard output holds the array of hits, so these go to standard error."""
    if hits.total is None:
        return
    if as_json:
        print(json.dumps({"total": hits.total, "facets": hits.facets}), file=sys.stderr)
        return
    print("1 document matches." if hits.total == 1 else f"{hits.total:,} documents match.")
    for field, counts in hits.facets.items():
        shown = islice(counts.items(), limit or _SHOWN)
        values = [f"{plain(value[:80])} ({count:,})" for value, count in shown]
        more = f", and {len(counts) - len(values):,} more" if len(counts) > len(values) else ""
        print(f"{styled(plain(field), '1')}: {', '.join(values) or 'no values'}{more}")


def batch(
    queries: Annotated[
        Path, typer.Argument(metavar="QUERIES", help="A file of queries; - is standard input.")
    ],
    k: K = 100,
    where: Where = None,
    syntax: Syntax = False,
    typos: Typos = True,
    prefix: Prefix = False,
    vectors: Annotated[
        Path | None, option("FILE.npy", "Vectors made elsewhere: a row for each query.")
    ] = None,
    min_confidence: MinConfidence = None,
    exact: Exact = False,
    *,
    models: Models,
    target: Target,
) -> None:
    """Answer a file of queries, and print a TREC run."""
    from corpora.supervision.queries import read_queries
    from retriever.query.filters import parse_where

    searcher = target.open(**vars(models))
    run = searcher.run(
        read_queries(queries),
        k,
        where=parse_where(where or ()),
        exact=exact,
        typos=typos,
        syntax=syntax,
        prefix=prefix,
        vectors=vectors,
        min_confidence=min_confidence,
    )
    if unanswered := [query for query, scores in run.items() if not scores]:
        note(
            f"{len(unanswered):,} of {len(run):,} queries have no hits, such as {unanswered[0]!r}."
        )
    _print_run(run)


def rerank(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="Any engine's TREC run; - is standard input.")
    ],
    queries: Annotated[Path, option("FILE", "The run's queries.")],
    corpus: Annotated[
        list[Path] | None, option("SOURCE", "The texts of candidates that are not in the index.")
    ] = None,
    model: Annotated[
        Path | None, option("FILE", "Use a saved model and --corpus, and no index.")
    ] = None,
    min_confidence: MinConfidence = None,
    *,
    models: Models,
    index: IndexPath = DEFAULT_INDEX,
) -> None:
    """Reorder another engine's TREC run."""
    from corpora.supervision.queries import read_queries
    from corpora.supervision.runs import read_run
    from retriever import SavedModel
    from retriever.commands.run_reranking import rerank_run

    if model and not corpus:
        raise UsageError("a saved model holds no documents; give their texts with --corpus")
    given = vars(models)
    ranker = SavedModel.load(model, **given) if model else open_index(index, **given)
    _print_run(
        rerank_run(ranker, read_run(run), read_queries(queries), corpus or [], min_confidence)
    )


def _print_run(run: "Run") -> None:
    from corpora.supervision.runs import run_lines

    end_progress()
    lines = run_lines(run, "hdilr")
    sys.stdout.writelines(
        f"{line}\n" for line in (map(plain, lines) if sys.stdout.isatty() else lines)
    )
