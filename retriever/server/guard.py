"""Who may ask, and how much: the checks made on every request before the app sees it."""

import hmac
import ipaddress
import re
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY = 16 * 2**20  # bytes

_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d+)?")
_TOO_LARGE = f"the body is over the limit of {LARGEST_BODY >> 20} MiB; send less at a time"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_local(host: str) -> bool:
    """No name is looked up, since its owner can point it anywhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class _RefusedError(Exception):
    def __init__(self, status: int, detail: str) -> None:
        challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
        self.response = JSONResponse({"detail": detail}, status, challenge)


class Guard:
    """`public` names the paths that hold nothing of the index, and so need no token."""

    def __init__(self, app: ASGIApp, token: str | None, public: Collection[str]) -> None:
        self.app, self.token, self.public = app, token, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        try:
            self._check_host(headers)
            if scope["path"] not in self.public:
                _check_origin(headers)
                self._check_token(headers)
            unread = [await _whole_body(headers, receive)]
        except _RefusedError as refusal:
            await refusal.response(scope, receive, send_with_headers)
            return

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        if unread[0]["type"] != "http.disconnect":
            await self.app(scope, replay, send_with_headers)

    def _check_host(self, headers: Headers) -> None:
        """Another site can point its own name at this machine, but it cannot know a token."""
        host = _HOST.fullmatch(headers.get("host", ""))
        if not self.token and not (host and is_local(host[1] or host[2])):
            raise _RefusedError(
                403, "with no token set, this server answers only as localhost or 127.0.0.1"
            )

    def _check_token(self, headers: Headers) -> None:
        if not self.token:
            return
        scheme, _, sent = headers.get("authorization", "").partition(" ")
        right = hmac.compare_digest(sent.strip().encode("latin-1"), self.token.encode())
        if scheme.lower() != "bearer" or not right:
            raise _RefusedError(401, "send the server's token as `Authorization: Bearer TOKEN`")


def _check_origin(headers: Headers) -> None:
    """A browser sends no Origin for an image or a script, but does say whose page asked."""
    host, origin = headers.get("host", "").lower(), headers.get("origin")
    foreign = origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")
    if foreign or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        raise _RefusedError(403, "another site's page may not use this server")


async def _whole_body(headers: Headers, receive: Receive) -> Message:
    if int(headers.get("content-length", 0)) > LARGEST_BODY:
        raise _RefusedError(413, _TOO_LARGE)
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            return message
        body += message.get("body", b"")
        if len(body) > LARGEST_BODY:
            raise _RefusedError(413, _TOO_LARGE)
        more = message.get("more_body", False)
    if body and headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise _RefusedError(415, "send the body as JSON, with `Content-Type: application/json`")
    return {"type": "http.request", "body": bytes(body), "more_body": False}
