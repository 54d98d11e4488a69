"""Uvicorn's fast HTTP parser, with two things that only its slow one has."""

import asyncio
import json

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LONGEST_HEAD = 64 * 1024  # bytes, as with h11
_UNREADABLE = (
    "the request is not HTTP, or its address and headers are over 64 KiB; "
    "send long values in the body of a POST, or in several requests"
)


class _RefusesInJson:
    """A request that cannot be parsed never reaches the app, but its error looks like the rest."""

    transport: asyncio.Transport

    def send_400_response(self, msg: str) -> None:
        body = json.dumps({"detail": _UNREADABLE}).encode()
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\n"
            b"content-length: %d\r\nconnection: close\r\n\r\n%b" % (len(body), body)
        )
        self.transport.close()


class _SlowProtocol(_RefusesInJson, H11Protocol):
    pass


class FastProtocol(_RefusesInJson, HttpToolsProtocol):
    """httptools sets no limit on a request's headers. It also drops the body of a request that
    offers an upgrade, as Java's client and `curl --http2` do, so such a connection goes to h11."""

    _is_new = True
    _unfinished = 0  # the bytes received since a head or a piece of a body was last whole

    def data_received(self, data: bytes) -> None:
        if self._is_new:
            self._is_new = False
            head, is_whole, _ = data.partition(b"\r\n\r\n")
            if not is_whole or b"\nupgrade:" in head.lower():
                self._hand_to_h11(data)
                return
        self._unfinished += len(data)
        super().data_received(data)
        if self._unfinished > _LONGEST_HEAD and not self.transport.is_closing():
            self.send_400_response(_UNREADABLE)

    def on_headers_complete(self) -> None:
        self._unfinished = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unfinished = 0
        super().on_body(body)

    def _hand_to_h11(self, data: bytes) -> None:
        self.connections.discard(self)
        protocol = _SlowProtocol(self.config, self.server_state, self.app_state)
        protocol.connection_made(self.transport)
        self.transport.set_protocol(protocol)
        protocol.data_received(data)
