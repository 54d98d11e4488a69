"""Filters for an engine that can look up strings, and ranges of them, in one sorted field.

Each value of a document becomes a *label*. Labels hold only digests and hexadecimal digits, and
those of numbers and times sort as their values do. So any metadata fits one schema.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from retriever.engines.remote.entries import Entry, digest, name_of
from retriever.engines.remote.published import Selection
from retriever.query.filters import NOT, Clause, Group, Range

_SIGN = 1 << 63


class LabelTest(NamedTuple):
    """Passed by a passage that has one of `labels`, or a label within one of `ranges`."""

    labels: list[str]
    ranges: list[tuple[str, str]]  # both ends are included

    @property
    def clauses(self) -> int:
        return 1 + len(self.ranges)


class LabelGroup(NamedTuple):
    """The same as a filter's `Group`."""

    operator: str
    parts: list["LabelTest | LabelGroup"]

    @property
    def clauses(self) -> int:
        return 1 + sum(part.clauses for part in self.parts)


def labels_of(entry: Entry) -> list[str]:
    labels = {name_of(entry.document.id)}
    for value in entry.values:
        labels.add(_text_label(value.name, value.text))
        for scale, point in (("number", value.number), ("time", value.time)):
            if point is not None:
                labels.add(_point_label(value.name, scale, point))
    return sorted(labels)


def label_tests(selection: Selection) -> list[LabelTest | LabelGroup]:
    """A passage must pass them all."""
    tests = list(map(_test, selection.conditions))
    if selection.excluded_id is not None:
        tests.append(LabelGroup(NOT, [in_documents([selection.excluded_id])]))
    return tests


def _test(clause: Clause) -> LabelTest | LabelGroup:
    if isinstance(clause, Group):
        return LabelGroup(clause.operator, list(map(_test, clause.parts)))
    if clause.any_value:
        return with_field(clause.name)
    return LabelTest(
        [_text_label(clause.name, text) for text in clause.texts],
        [_label_range(clause.name, span) for span in clause.ranges if span.low <= span.high],
    )


def in_documents(ids: Iterable[str]) -> LabelTest:
    return LabelTest([name_of(id) for id in ids], [])


def with_field(name: str) -> LabelTest:
    return LabelTest([], [(f"{digest(name)}=", f"{digest(name)}=~")])


def _text_label(name: str, text: str) -> str:
    return f"{digest(name)}={digest(text)}"


def _label_range(name: str, span: Range) -> tuple[str, str]:
    return _point_label(name, span.scale, span.low), _point_label(name, span.scale, span.high)


def _point_label(name: str, scale: str, point: float) -> str:
    (bits,) = struct.unpack(">Q", struct.pack(">d", point + 0.0))  # adding 0 turns −0 into 0
    ordered = bits ^ (2 * _SIGN - 1 if bits & _SIGN else _SIGN)
    return f"{digest(name)}{scale[0]}{ordered:016x}"
