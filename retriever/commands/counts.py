"""Print a search's total and facets."""

import json
import sys
from itertools import islice
from typing import TYPE_CHECKING

from retriever.commands.output import plain, styled

if TYPE_CHECKING:
    from retriever import Hits

_SHOWN = 10  # values of a facet, unless --facet-limit says otherwise


def print_counts(hits: "Hits", limit: int | None, *, as_json: bool) -> None:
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
