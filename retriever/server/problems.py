"""What a client is told about an error. Whatever could name a file goes to the log alone."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from starlette.responses import JSONResponse

from corpora.errors import BusyError, HdilrError, InputError, UsageError
from corpora.notes import log
from indexer.encoders.encoder import ModelError
from indexer.encoders.endpoint import EndpointError
from retriever.server.reading import UnknownDocumentError
from retriever.server.schemas import MOST_FILTERS, Problem

_LONGEST = 500  # characters, since a message may quote what was sent
_WHERE = 'give a value, a list of at most 1,000 values, {"!=": value}, or a range: {">=": 2020}'

_MEANINGS = {
    400: "The request cannot be read, or its address and headers are too long.",
    401: "The server has a token, and this was not it.",
    403: "The Host or the Origin is another site's, or the client may only search.",
    404: "The index has no such document.",
    409: "Another program is writing the index.",
    413: "The body is too large.",
    415: "The body is not JSON.",
    422: "A value is missing, malformed or over its limit.",
    429: "The client is over the rate limit.",
    503: "The index cannot be used.",
}
BODY_STATUSES = (413, 415)  # of any route that takes a body


def described(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For OpenAPI, the errors that every route can give, and these."""
    # Spelt out, or a route that answers in plain text would describe its errors as that too.
    content = {"application/json": {"schema": Problem.model_json_schema()}}
    return {
        status: {"description": _MEANINGS[status], "content": content}
        for status in sorted((400, 401, 403, 422, 429, 503, *statuses))
    }


class Told(NamedTuple):
    status: int
    detail: str

    def response(self) -> JSONResponse:
        return JSONResponse({"detail": self.detail}, self.status)


def told(error: HdilrError) -> Told:
    """`explained`, with the whole reason in the log where the client does not get it."""
    answer = explained(error)
    if answer.status == 409:
        log.warning(str(error))
    elif answer.status == 503:
        log.error(f"error: {error}")
    return answer


def explained(error: HdilrError) -> Told:
    if isinstance(error, BusyError):
        return Told(409, "another program is writing the index; try again when it has finished")
    if isinstance(error, ModelError | EndpointError):
        return Told(503, "the server cannot use its encoder or reranker just now; its log says why")
    if isinstance(error, InputError | UsageError):
        return Told(404 if isinstance(error, UnknownDocumentError) else 422, _short(str(error)))
    return Told(503, "the server cannot use its index just now; its log says why")


def invalid(errors: Sequence[Mapping[str, Any]]) -> Told:
    """Pydantic's findings as one line."""
    lines = dict.fromkeys(filter(None, map(_line, errors[:10])))
    return Told(422, _short("; ".join(lines)))


def _line(error: Mapping[str, Any]) -> str | None:
    _, *path = error["loc"]
    if error["type"] == "json_invalid":
        reason = error["ctx"]["error"].removesuffix(" at")
        return f"the body is not JSON: {reason} at character {path[0]}"
    # For a value that may take several forms, pydantic reports each that it tried.
    if path[:1] == ["where"] and len(path) > 1:
        return f"where.{path[1]}: {_WHERE}"
    if path[:1] in (["sort"], ["facets"]):
        return f"{path[0]}: give a field's name, or a list of at most {MOST_FILTERS}"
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
