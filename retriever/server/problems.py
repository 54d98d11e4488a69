"""What a client is told about an error. Whatever could name a file goes to the log alone."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from corpora.errors import BusyError, HdilrError, InputError, UsageError
from corpora.notes import log
from retriever import Retriever
from retriever.server.reading import UnknownDocumentError

_LONGEST = 500  # characters, since a message may quote what was sent
_WHERE = 'give a value, a list of at most 1,000 values, or a range such as {">=": 2020}'


class Told(NamedTuple):
    status: int
    detail: str


def told(error: HdilrError, index: Retriever) -> Told:
    if isinstance(error, BusyError):
        log.warning(str(error))
        return Told(409, "another program is writing the index; try again when it has finished")
    if isinstance(error, InputError | UsageError) and not _about_the_encoder(error, index):
        return Told(404 if isinstance(error, UnknownDocumentError) else 422, _short(str(error)))
    log.error(f"error: {error}")
    return Told(503, "the server cannot use its index just now; its log says why")


def invalid(errors: Sequence[Mapping[str, Any]]) -> Told:
    """Pydantic's findings as one line."""
    lines = dict.fromkeys(filter(None, map(_line, errors[:10])))
    return Told(422, _short("; ".join(lines)))


def _about_the_encoder(error: HdilrError, index: Retriever) -> bool:
    """To the library a broken encoder is bad input, but it is none of a client's."""
    encoder, identity = index.model.settings.encoder, index.model.encoder_identity
    if identity and not identity.fingerprint:  # A function's name may be any common word.
        return str(error).startswith("the encoder ")
    return bool(encoder and encoder in str(error))


def _line(error: Mapping[str, Any]) -> str | None:
    _, *path = error["loc"]
    if error["type"] == "json_invalid":
        reason = error["ctx"]["error"].removesuffix(" at")
        return f"the body is not JSON: {reason} at character {path[0]}"
    # For a value that may take several forms, pydantic reports each that it tried.
    if path[:1] == ["where"] and len(path) > 1:
        return f"where.{path[1]}: {_WHERE}"
    if path[:1] == ["candidates"] and len(path) > 2:
        if path.pop(2) != "Document":
            return None
        if len(path) == 2:
            return f"candidates.{path[1]}: give an id, a text, or an object with both"
    message = error["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, path)) or 'the body'}: {message[0].lower()}{message[1:]}"


def _short(text: str) -> str:
    text = text.encode("utf-8", "replace").decode()
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
