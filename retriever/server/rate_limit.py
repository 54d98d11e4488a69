"""How often each client may ask: a token bucket for each address, in memory only."""

import ipaddress
import time
from collections import OrderedDict
from collections.abc import Callable

_MOST_CLIENTS = 50_000  # Beyond this, the one that has been quiet longest is forgotten.
_MINUTE = 60.0


class RateLimit:
    """A client may use a whole minute's requests at once, and earns them back at an even pace."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_minute = per_minute
        self._clock = clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()  # what is left, when

    def take(self, address: str) -> float:
        """Count a request, and return 0. If the client has none left, give the seconds to wait."""
        client, now, rate = _client(address), self._clock(), self.per_minute / _MINUTE
        left, then = self._buckets.pop(client, (self.per_minute, now))
        left = min(self.per_minute, left + (now - then) * rate)
        self._buckets[client] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _MOST_CLIENTS:
            self._buckets.popitem(last=False)
        return max(0.0, (1 - left) / rate)


def _client(address: str) -> str:
    """One subscriber usually has a whole /64 of IPv6 addresses."""
    if ":" not in address:
        return address
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or parsed.packed[:8].hex())
