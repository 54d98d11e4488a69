"""Learn from an engine's own documents and clicks, and reorder its own hits. Nothing is written."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from corpora.errors import InputError, UsageError
from corpora.fields import with_text_field
from corpora.notes import log
from corpora.records import Impression
from corpora.supervision.clicks import read_clicks
from indexer.write.intake import as_documents, fields_of
from retriever.api import Retriever
from retriever.saved_model import SavedModel

T = TypeVar("T")


def reordered(
    model: SavedModel | Retriever,
    text: str,
    hits: Sequence[T],
    records: Iterable[Mapping],
    **options: Any,
) -> list[T]:
    """The `hits` that `model.rerank` keeps, best first. `records` has each one's id and fields."""
    if not isinstance(model, SavedModel | Retriever):
        raise UsageError("rerank takes the loaded model, as SavedModel.load(path) gives it")
    settings = model.model.settings
    fields = fields_of(settings)
    whole = [with_text_field(record, fields) for record in records]
    documents = list(as_documents(whole, settings))
    if documents and not any(document.title or document.text for document in documents):
        log.warning("None of the hits has a title or a text. Fetch the fields that the model read.")
    ranks = {hit.id: rank for rank, hit in enumerate(model.rerank(text, whole, **options))}
    ids = (document.id or str(place) for place, document in enumerate(documents))
    kept = sorted((ranks[id], place) for place, id in enumerate(ids) if id in ranks)
    return [hits[place] for _, place in kept]


def clicks_in(logs: Mapping[str, Iterable[Mapping[str, Any]]]) -> list[Impression]:
    """The searches in some named logs, whose records may have any form that a log file's may."""
    with TemporaryDirectory(prefix="hdilr-") as folder:
        files = {str(Path(folder, f"{place}.jsonl")): name for place, name in enumerate(logs)}
        for file, name in files.items():
            with Path(file).open("w", encoding="ascii") as lines:
                lines.writelines(f"{json.dumps(record)}\n" for record in logs[name])
        try:
            return read_clicks(*files)
        except InputError as error:  # The message should name the log, and not its copy.
            copies = re.compile("|".join(map(re.escape, files)))
            raise InputError(copies.sub(lambda found: files[found[0]], str(error))) from None
