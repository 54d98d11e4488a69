"""Who may use a server, as its operator chose."""

import ipaddress
import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from corpora.errors import UsageError

# All that the search token, and another site's page, may ask for. A click is the only write.
SEARCH_ROUTES = frozenset(
    {
        ("POST", "/search"),
        ("POST", "/similar"),
        ("GET", "/suggest"),
        ("POST", "/suggest"),
        ("GET", "/documents"),
        ("GET", "/fields"),
        ("GET", "/about"),
        ("POST", "/events"),
    }
)
PUBLIC_RATE_LIMIT = 600  # requests a minute, where there is a search token

_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, kw_only=True)
class Access:
    token: str | None = None  # allows everything
    search_token: str | None = None  # allows SEARCH_ROUTES
    origins: frozenset[str] = frozenset()  # of the sites whose pages may search
    rate_limit: int = 0  # requests a minute from one address without `token`; 0 for any number
    proxies: tuple[str, ...] = ()  # the addresses whose X-Forwarded-For is believed

    def check(self, host: str) -> None:
        """Refuse a choice that would not protect what it seems to, for a server on `host`."""
        if not all(re.fullmatch(r"[!-~]*", t or "") for t in (self.token, self.search_token)):
            raise UsageError("a token must be ASCII with no spaces, since it travels in a header")
        if self.search_token and self.token in (None, "", self.search_token):
            raise UsageError(
                "the search token is public, so everything else needs another; set a long random "
                "token in HDILR_TOKEN or --token"
            )
        if not self.token and not is_local(host):
            raise UsageError(
                f"on {host!r}, other machines could read and change the index; set a long random "
                "token in HDILR_TOKEN or --token, or leave out --host"
            )
        for proxy in self.proxies:
            try:
                ipaddress.ip_network(proxy)
            except ValueError:
                raise UsageError(
                    f"--proxy takes an address or a network, such as 10.0.0.0/8, not {proxy!r}"
                ) from None


@lru_cache(16)  # Every request asks.
def is_local(host: str) -> bool:
    """No name is looked up, since its owner can point it anywhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def as_origin(address: str) -> str:
    """A site's address as a browser spells it in the Origin header."""
    try:
        url = urlsplit(address.strip())
        host, port = (url.hostname or "").encode("idna").decode(), url.port
        if url.scheme in _USUAL_PORTS and re.fullmatch(r"[\w.:-]+", host) and url.path in "/":
            host = f"[{host}]" if ":" in host else host
            usual = port in (None, _USUAL_PORTS[url.scheme])
            return f"{url.scheme}://{host}" + ("" if usual else f":{port}")
    except ValueError:
        pass
    raise UsageError(
        "--allow-origin takes one site's scheme and host, with no path or wildcard, such as "
        f"https://www.example.com, not {address!r}"
    )
