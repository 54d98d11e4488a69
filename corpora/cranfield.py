"""Two habits of the original Cranfield judgments, recognised by content wherever they turn up."""

from collections.abc import Iterable

from corpora.errors import InputError
from corpora.notes import log

_Qrels = dict[str, dict[str, int]]


def has_cleverdon_codes(qrels: _Qrels) -> bool:
    """Codes 1 to 4, no 0, and for every query exactly one -1: the paper that it came from."""
    codes = {code for row in qrels.values() for code in row.values()}
    return (
        len(qrels) >= 3
        and {3, 4} & codes != set()
        and codes <= {-1, 1, 2, 3, 4, 5}
        and all(list(row.values()).count(-1) == 1 for row in qrels.values())
    )


def codes_to_grades(qrels: _Qrels, name: str) -> _Qrels:
    log.warning(
        "%s uses Cleverdon's codes, where 1 is best: 1 to 4 were read as grades 4 to 1, "
        "and -1 as not relevant",
        name,
    )
    return {
        query: {document: 5 - code if code > 0 else 0 for document, code in row.items()}
        for query, row in qrels.items()
    }


def match_positions(qrels: _Qrels, query_ids: Iterable[str], name: str, *, coded: bool) -> _Qrels:
    """Give judgments that count the queries 1, 2, 3... the ids that those queries have."""
    ids = list(query_ids)
    if set(qrels) <= set(ids) or not all(i.isdecimal() and len(i) < 19 for i in (*ids, *qrels)):
        return qrels
    numbers = [int(id_) for id_ in ids]
    if not numbers or numbers == list(range(1, len(ids) + 1)):
        return qrels
    positions = {str(position): id_ for position, id_ in enumerate(ids, 1)}
    # Only ids that start as the count does, and then leave gaps, can be mistaken for it. Queries
    # 226 to 450 with judgments for 1 to 225 are simply the wrong file.
    if set(qrels) == set(positions) and numbers == sorted(numbers) and numbers[0] == 1:
        log.warning(
            "%s numbers the queries by position, 1 to %d, while their own ids run to %s: "
            "they were matched by position",
            *(name, len(ids), ids[-1]),
        )
        return {positions[query]: row for query, row in qrels.items()}
    if coded and max(numbers) > max(map(int, qrels)):
        raise InputError(
            f"{name} numbers {len(qrels)} queries by position, but the {len(ids)} queries given "
            f"have ids up to {max(numbers)}; give all of them, in order, or renumber them from 1"
        )
    return qrels
