"""Records to documents: which fields are the id, the title and the text."""

import datetime
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike
from typing import Any, NamedTuple
from uuid import UUID

from corpora import limits
from corpora.columns import Names, as_id, find, listing, plain, spellings
from corpora.decoding import encodable
from corpora.errors import InputError
from corpora.formats.markup import rich_text, without_markup
from corpora.notes import log
from corpora.records import Document, new_document
from corpora.streams import UnreadableError, quote

ID: Names = (("_id",), ("doc_id", "document_id", "docno", "corpus_id"), ("pid", "uid", "uuid"))
TITLE: Names = (("title",), ("headline", "heading"), ("subject",), ("question",))
TEXT: Names = (
    ("text",),
    ("body", "content", "contents", "page_content", "full_text", "body_text", "passage"),
    ("abstract", "description", "answer", "message", "document", "article", "sentence"),
    ("summary", "comment", "review"),
)
# How many records may lack a text field before the file is taken to have none.
_PATIENCE = 1000
# What heads the names in a table that has no usual text field.
NAME: Names = (
    *TITLE,
    *([name] for name in ("name", "product_name", "item_name", "product", "item", "titel")),
    *([name] for name in ("titre", "título", "titolo", "nom", "nombre", "nome", "bezeichnung")),
)
_WORDS = re.compile(r"(?!\S+://)(?:.*\s)?[^\W\d_]{2,}(?![^\s\d]*\d)", re.DOTALL)
_TEXT_NAMES = spellings(TEXT)
_JIRA = spellings([["key", "issue_key", "issue_type"]])


@dataclass(frozen=True, slots=True)
class Fields:
    """The fields that the user named. Those left unnamed are found by their usual names."""

    id: str | None = None
    text: tuple[str, ...] = ()
    title: str | None = None
    weighted: tuple[str, ...] = ()  # searched too, though they stay metadata
    chosen: bool = False  # whether the text and the title were chosen by what a table holds
    skipped: tuple[str, ...] = ()  # never chosen as the id, the title or the text
    listed: tuple[str, ...] = ()  # their cells hold several values

    @property
    def named(self) -> list[str]:
        return [name for name in (self.id, self.title, *self.text) if name]

    @property
    def first_text(self) -> str:
        """The field for a text that comes without one."""
        return self.text[0] if self.text else "text"

    def names(self) -> frozenset[str]:
        """Every name by which a table's header may be recognised."""
        return spellings(ID, TITLE, TEXT, [self.named])


class Layout(NamedTuple):
    """Which of a record's fields plays each part."""

    id: str | None
    title: str | None
    text: tuple[str, ...]
    metadata: tuple[str, ...]
    has_markup: bool = False  # whether its text may be HTML, as an export's is


def document_from_record(
    record: Mapping[str, Any], fields: Fields, *, default_id: str, origin: str
) -> Document:
    """The document in one record, which must have a text or a title."""
    record = with_nested(record, fields.named)
    layout = _layout_at(tuple(record), fields, origin)
    if not layout.text and (layout.title is None or fields.text):
        raise InputError(f"{origin}: {_no_text(record, fields)}")
    return _document(record, layout, default_id, origin)


def documents_from_records(
    records: Iterable[tuple[int, Any]],
    fields: Fields,
    name: str,
    id_prefix: str,
    unit: str = "line",
    reject: Callable[[InputError], None] | None = None,
) -> Iterator[Document]:
    """The documents in a file's records, each given with the number of its line or other `unit`.

    A record with no id gets `id_prefix` and its count. `reject` takes a record's fault in place
    of the caller.
    """
    layouts: dict[tuple[str, ...], Layout] = {}
    # Documents are held back until one has a text field, so that a file of something else,
    # such as a table of figures, can be refused or skipped whole.
    held: list[Document] | None = []
    empty: list[str] = []
    named = fields.named
    for count, (line, record) in enumerate(records, 1):
        origin = f"{name}, {unit} {line}"
        if count == 1 and not isinstance(record, dict | str):
            raise UnreadableError(origin, _no_record(record))
        try:
            record = _opened(record, fields, named, origin)
            keys = tuple(record)
            layout = layouts.get(keys)
            if layout is None:
                if len(layouts) > _PATIENCE:
                    layouts.clear()
                layout = layouts[keys] = _layout_at(keys, fields, origin)._replace(has_markup=True)
            document = _document(record, layout, f"{id_prefix}{count}", origin)
        except InputError as error:
            if reject is None:
                raise
            reject(error)
            continue
        if not layout.text and layout.title is None:
            empty.append(origin)
        if held is None:
            yield document
            continue
        held.append(document)
        if layout.text or _needs_no_text(layout, fields):
            yield from held
            held = None
        elif count >= _PATIENCE:
            break
    seen = dict.fromkeys(key for keys in layouts for key in keys)
    if held:
        raise UnreadableError(name, _no_text(seen, fields))
    if empty:
        log.warning("records with no text field: %d, the first at %s", len(empty), empty[0])
    for wanted in (fields.title, *fields.text):
        if wanted and seen and not find(seen, [[wanted]], "field", name, "rename one"):
            log.warning("%s has no field %s; its fields: %s", name, quote(wanted), listing(seen))


def _no_record(value: object) -> str:
    return f"expected an object with a text field, not {quote(value)}"


def _opened(record: Any, fields: Fields, named: list[str], origin: str) -> Mapping[str, Any]:
    """The record's fields, out of the envelope in which some programs export them."""
    if type(record) is not dict:
        if not isinstance(record, str):
            raise InputError(f"{origin}: {_no_record(record)}")
        return {fields.first_text: record}
    if "_source" in record and isinstance(record["_source"], dict):  # Elasticsearch's hits
        record = {key: record[key] for key in ("_id",) if key in record} | record["_source"]
    record = with_nested(record, named)
    for key in ("fields", "attributes"):  # Jira, Airtable and Django; JSON:API
        if key in record and type(inner := record[key]) is dict:
            own = {name: value for name, value in record.items() if name != key}
            wanted = spellings([fields.text]) or _TEXT_NAMES
            # An option that names a path through the envelope needs it to stay.
            paths = (name.partition(".")[0] for name in (*fields.weighted, *fields.skipped))
            if wanted.isdisjoint(map(plain, own)) and key not in map(plain, paths):
                return with_nested(inner | own, named)
    return record


def lacks_text(record: Any, fields: Fields) -> bool:
    """Whether this is an object with no usual text field, in its envelope or out of it."""
    if fields.text or type(record) is not dict:
        return False
    return _TEXT_NAMES.isdisjoint(map(plain, _opened(record, Fields(), [], "a record")))


def with_chosen_columns(fields: Fields, rows: Sequence[Mapping[str, Any]], place: str) -> Fields:
    """If the first `rows` have no text field, the fields that hold words are searched instead.

    A table of figures gets none: it has no column of names, and no cell of several words.
    """
    rows = [_opened(row, fields, fields.named, place) for row in rows]
    unwanted = spellings([fields.skipped])
    keys = tuple(dict.fromkeys(k for row in rows for k in row if k and plain(k) not in unwanted))
    if fields.text or not keys or (fields.id and plain(fields.id) not in map(plain, keys)):
        return fields
    layout = _layout_at(keys, fields, place)
    if layout.text or _needs_no_text(layout, fields):
        return fields
    title = layout.title or find(layout.metadata, NAME, "title", place, "give --title-field")
    wordy = {}
    for key in layout.metadata:
        cells = [row[key] for row in rows if row.get(key)]
        texts = [cell for cell in cells if isinstance(cell, str) and _WORDS.match(cell[:200])]
        if key != title and 2 * len(texts) > len(cells):
            wordy[key] = any(" " in text or len(text.encode()) > 2 * len(text) for text in texts)
    if title is None and not any(wordy.values()):
        return fields
    log.warning(
        "%s has no usual text field, so these are searched: %s; choose others with --text-field",
        *(place, listing(filter(None, [title, *wordy]))),
    )
    return replace(fields, title=title, text=tuple(wordy), chosen=True)


def with_nested(record: Mapping[str, Any], names: Iterable[str]) -> Mapping[str, Any]:
    """The record, with a field of its own for each name that is a dotted path to a value."""
    for name in names:
        if "." in name and name not in record and (values := _at(record, name.split("."))):
            record = {**record, name: values[0] if len(values) == 1 else values}
    return record


def _at(value: Any, steps: list[str]) -> list[Any]:
    """A path leads into each object of a list."""
    values = [value]
    for step in map(plain, steps):
        objects = (each for each in values if isinstance(each, Mapping))
        found = (inner for each in objects for key, inner in each.items() if plain(key) == step)
        values = [item for each in found for item in (each if type(each) is list else [each])]
    return values


def with_text_field(record: Mapping[str, Any], fields: Fields) -> Mapping[str, Any]:
    """The record, with an empty text if it has no text field. An engine leaves such a field out."""
    record = with_nested(record, fields.named)
    if _layout_at(tuple(record), fields, "a record").text:
        return record
    return {**record, fields.first_text: None}


def table_layout(names: Iterable[str], fields: Fields, place: str) -> Layout:
    """The layout of a header. With nothing to search, it is refused before any faulty row."""
    keys = tuple(dict.fromkeys(filter(None, names)))
    # A missing id field is reported with the first row, if the table has a text field.
    has_id = fields.id is not None and plain(fields.id) in map(plain, keys)
    layout = _layout_at(keys, fields if has_id else replace(fields, id=None), place)
    if not (layout.text or _needs_no_text(layout, fields)):
        raise UnreadableError(place, _no_text(keys, fields))
    return layout


def _needs_no_text(layout: Layout, fields: Fields) -> bool:
    """Whether the titles are all there is, or the user has said what else to search."""
    others = set(map(plain, layout.metadata)) - spellings([fields.skipped])
    is_meant = fields.chosen or not others or not others.isdisjoint(map(plain, fields.weighted))
    return layout.title is not None and is_meant and not fields.text


def _no_text(keys: Iterable[str], fields: Fields) -> str:
    wanted = f"field {listing(fields.text)}" if fields.text else "text field"
    return f"no {wanted} among {listing(keys)}; name the one to search with --text-field"


def _layout_at(keys: tuple[str, ...], fields: Fields, origin: str) -> Layout:
    try:
        return _layout(keys, fields)
    except InputError as error:  # the cached layout is shared by many places, so it names none
        raise InputError(f"{origin}{error}") from None


@lru_cache(maxsize=256)
def _layout(keys: tuple[str, ...], fields: Fields) -> Layout:
    def named(name: str | None, what: str) -> str | None:
        return find(keys, [[name]], what, "", "give its exact spelling") if name else None

    def usual(names: Names, what: str) -> str | None:
        free = [key for key in usable if key not in (id_key, title, *text)]
        return find(free, names, what, "", f"choose with --{what}-field")

    usable = [key for key in keys if plain(key) not in map(plain, fields.skipped)]
    id_key, title = named(fields.id, "id"), named(fields.title, "title")
    text = tuple(key for name in fields.text if (key := named(name, "text")) is not None)
    if fields.id and id_key is None:
        raise InputError(f": no field {quote(fields.id)} among {listing(keys)}; see --id-field")
    if not fields.text and (key := usual(TEXT, "text")) is not None:
        text = (key,)
    if not fields.title:  # a field may be both the id and the title
        free = [key for key in usable if key not in text]
        title = find(free, TITLE, "title", "", "choose with --title-field")
        if title is None and not _JIRA.isdisjoint(map(plain, keys)):
            title = usual([["summary"]], "title")
    if not fields.id:
        id_key = usual(ID, "id")
    # A lone column that was chosen for the user, or that lists values, stays fit for filters.
    stays = len(text) == 1 and (fields.chosen or plain(text[0]) in map(plain, fields.listed))
    taken = (id_key, title, *(() if stays else text))
    metadata = tuple(key for key in keys if key not in taken)
    return Layout(id_key, title, text, metadata)


def _document(record: Mapping[str, Any], layout: Layout, default_id: str, origin: str) -> Document:
    id_key, title_key, text_keys, others, has_markup = layout
    as_text = _as_words if has_markup else _as_text
    spans: tuple[tuple[str, int, int], ...] = ()
    if len(text_keys) == 1:
        text = as_text(record[text_keys[0]], origin)
    else:
        texts = {key: as_text(record[key], origin) for key in text_keys}
        text, spans = _joined(texts)
        # Once joined, the fields could not be filtered or shown apart, so the short ones stay.
        others += tuple(key for key in text_keys if len(texts[key]) <= limits.VALUE_LENGTH)
    return new_document(
        default_id if id_key is None else _as_document_id(record[id_key], origin),
        text,
        "" if title_key is None else as_text(record[title_key], origin),
        {encodable(str(key)): json_value(record[key], origin) for key in others} if others else {},
        (),
        origin,
        fields=spans,
    )


def _joined(texts: Mapping[str, str]) -> tuple[str, tuple[tuple[str, int, int], ...]]:
    """The fields' texts as paragraphs, and where each one lies. An empty field has no place."""
    spans, start = [], 0
    for name, text in texts.items():
        if text:
            spans.append((encodable(str(name)), start, start + len(text)))
            start += len(text) + 2
    return "\n\n".join(filter(None, texts.values())), tuple(spans)


def _as_document_id(value: object, origin: str) -> str:
    if type(value) is not str and isinstance(value, UUID | PathLike):
        value = str(value)
    return as_id(value, origin)


def _as_text(value: object, origin: str) -> str:
    if isinstance(value, str):
        return value if value.isascii() else encodable(value)
    return rich_text(json_value(value, origin))


def _as_words(value: object, origin: str) -> str:
    text = _as_text(value, origin)
    return without_markup(text) if "<" in text or "&" in text else text


def json_value(value: Any, origin: str, depth: int = 1) -> Any:
    """`value` as strict JSON. NaN, which is how tables say "missing", becomes null."""
    if isinstance(value, str):
        return value if value.isascii() else encodable(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if depth > limits.JSON_NESTING:
        raise limits.too_deep(origin)
    if isinstance(value, Mapping):
        return {encodable(str(k)): json_value(v, origin, depth + 1) for k, v in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple):
        return [json_value(item, origin, depth + 1) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat() if value == value else None  # pandas' NaT is a date
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return json_value(value.tolist(), origin, depth + 1)
    if isinstance(value, UUID | PathLike):
        return encodable(str(value))
    if hasattr(value, "__float__") and not isinstance(value, complex):  # Decimal, Fraction
        return json_value(float(value), origin)
    raise InputError(f"{origin}: {quote(value)} is not text, a number, a date, a list or a dict")
