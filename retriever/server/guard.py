"""Who may ask, and how much: the checks made on every request before the app sees it."""

import hmac
import math
import re
from collections.abc import Collection, Mapping

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retriever.server.access import SEARCH_ROUTES, Access, is_local
from retriever.server.rate_limit import RateLimit

LARGEST_BODY = 16 * 2**20  # bytes
LARGEST_SEARCH_BODY = 2**20  # from a client that may only search

_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d+)?")
_HEADERS = [
    (b"cache-control", b"no-store"),
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        b"require-trusted-types-for 'script'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "7200",
}

_Headers = Mapping[str, str]  # by their names in lower case


class _RefusedError(Exception):
    def __init__(self, status: int, detail: str, headers: _Headers | None = None) -> None:
        self.response = JSONResponse({"detail": detail}, status, headers)


class Guard:
    """`public` names the paths that hold nothing of the index, and so need no token.

    The app finds in the scope's "search_only" whether the client may do no more than search.
    """

    def __init__(self, app: ASGIApp, access: Access, public: Collection[str]) -> None:
        self.app, self.access, self.public = app, access, public
        self._rate_limit = RateLimit(access.rate_limit) if access.rate_limit else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        origin = headers.get("origin", "")
        is_invited = origin in self.access.origins and not _is_own(headers)
        added = [*_HEADERS, *_cross_origin_headers(origin)] if is_invited else _HEADERS

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        if is_invited and scope["method"] == "OPTIONS":  # A browser asks this with no token.
            await Response(None, 204, _PREFLIGHT)(scope, receive, send_with_headers)
            return
        try:
            self._check_host(headers)
            search_only = scope["path"] in self.public or self._admit(scope, headers, is_invited)
            scope["search_only"] = search_only
            largest = LARGEST_SEARCH_BODY if search_only else LARGEST_BODY
            unread = [await _whole_body(headers, receive, largest)]
        except _RefusedError as refusal:
            await refusal.response(scope, receive, send_with_headers)
            return

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        if unread[0]["type"] != "http.disconnect":
            await self.app(scope, replay, send_with_headers)

    def _check_host(self, headers: _Headers) -> None:
        """Another site can point its own name at this machine, but it cannot know a token."""
        if self.access.token:
            return
        host = _HOST.fullmatch(headers.get("host", ""))
        if not (host and is_local(host[1] or host[2])):
            raise _RefusedError(
                403, "with no token set, this server answers only as localhost or 127.0.0.1"
            )

    def _admit(self, scope: Scope, headers: _Headers, is_invited: bool) -> bool:
        """Refuse the request, or return whether its client may only search."""
        if not is_invited and not _is_own(headers):
            raise _RefusedError(
                403, "another site's page may not use this server; --allow-origin lets one search"
            )
        access, has_token = self.access, _bears(headers, self.access.token)
        if not has_token:
            self._check_rate(scope)
        if access.token and not has_token and not _bears(headers, access.search_token):
            raise _RefusedError(
                401,
                "send the server's token as `Authorization: Bearer TOKEN`",
                {"WWW-Authenticate": "Bearer"},
            )
        search_only = is_invited or bool(access.token and not has_token)
        if search_only and (scope["method"], scope["path"]) not in SEARCH_ROUTES:
            client = "another site's page" if is_invited else "the search token"
            raise _RefusedError(403, f"{client} may only search and click")
        return search_only

    def _check_rate(self, scope: Scope) -> None:
        if self._rate_limit and (wait := self._rate_limit.take((scope["client"] or [""])[0])):
            seconds = math.ceil(wait)
            raise _RefusedError(
                429,
                f"too many requests: the limit is {self._rate_limit.per_minute:,} a minute from "
                f"one address; try again in {seconds} s",
                {"Retry-After": str(seconds)},
            )


def _bears(headers: _Headers, token: str | None) -> bool:
    if not token:
        return False
    scheme, _, sent = headers.get("authorization", "").partition(" ")
    is_right = hmac.compare_digest(sent.strip().encode("latin-1"), token.encode())
    return is_right and scheme.lower() == "bearer"


def _is_own(headers: _Headers) -> bool:
    """Whether the request is a program's, or comes from this server's own page.

    A browser sends no Origin for an image or a script, but does say whose page asked.
    """
    host, origin = headers.get("host", "").lower(), headers.get("origin")
    foreign = origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")
    return not foreign and headers.get("sec-fetch-site", "none") in ("none", "same-origin")


def _cross_origin_headers(origin: str) -> list[tuple[bytes, bytes]]:
    return [
        (b"access-control-allow-origin", origin.encode()),
        (b"access-control-expose-headers", b"Retry-After"),
        (b"vary", b"Origin"),
    ]


async def _whole_body(headers: _Headers, receive: Receive, largest: int) -> Message:
    def check_size(size: int) -> None:
        if size > largest:
            raise _RefusedError(
                413, f"the body is over the limit of {largest >> 20} MiB; send less at a time"
            )

    check_size(int(headers.get("content-length", 0)))
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            return message
        body += message.get("body", b"")
        check_size(len(body))
        more = message.get("more_body", False)
    if body and headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise _RefusedError(415, "send the body as JSON, with `Content-Type: application/json`")
    return {"type": "http.request", "body": bytes(body), "more_body": False}
