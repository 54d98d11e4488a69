"""Two habits of the original Cranfield judgments, recognised by content wherever they turn up."""

from collections.abc import Mapping
from typing import Any

from corpora.errors import InputError
from corpora.notes import log

_Qrels = dict[str, dict[str, int]]

_MANY_QUERIES = 30
_MANY_ABSENT = 0.25  # of the judged ids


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


def match_positions(
    qrels: _Qrels, queries: Mapping[str, object], name: str, *, coded: bool
) -> _Qrels:
    """Give judgments that count the queries 1, 2, 3... the ids that those queries have.

    `queries` may be a run. Since a run may simply lack a judged query and have another, this takes
    firm evidence: Cleverdon's codes, or many queries of which many have no such id. It is never
    done if a run's documents fit the ids as they stand at least as well.
    """
    ids = list(queries)
    if not all(id_.isdecimal() and len(id_) < 19 for id_ in (*ids, *qrels)):
        return qrels
    numbers, judged = [int(id_) for id_ in ids], {int(id_): row for id_, row in qrels.items()}
    count = list(range(1, len(ids) + 1))
    absent = len(judged.keys() - set(numbers))
    if not absent or numbers == count or len(judged) < len(qrels):
        return qrels
    # Only ids that start as the count does, and then leave gaps, can be mistaken for it. Queries
    # 226 to 450 with judgments for 1 to 225 are simply the wrong file.
    if sorted(judged) == count and numbers == sorted(numbers) and numbers[0] == 1:
        by_id = {id_: judged.get(int(id_), {}) for id_ in ids}
        by_position = {id_: judged[position] for position, id_ in enumerate(ids, 1)}
        firm = coded or (len(ids) >= _MANY_QUERIES and absent >= _MANY_ABSENT * len(ids))
        is_run = all(isinstance(results, Mapping) for results in queries.values())
        if not firm or (is_run and _found(by_id, queries) >= _found(by_position, queries)):
            return qrels
        log.warning(
            "%s numbers the queries by position, 1 to %d, while their own ids run to %s: "
            "they were matched by position",
            *(name, len(ids), ids[-1]),
        )
        return by_position
    if coded and max(numbers) > max(judged):
        raise InputError(
            f"{name} numbers {len(qrels)} queries by position, but the {len(ids)} queries given "
            f"have ids up to {max(numbers)}; give all of them, in order, or renumber them from 1"
        )
    return qrels


def _found(qrels: _Qrels, run: Mapping[str, Any]) -> int:
    """How many of the run's results are relevant."""
    return sum(qrels[query].get(document, 0) > 0 for query in run for document in run[query])
