"""Filters for an engine that can look up strings, and ranges of them, in one sorted field.

Each value of a document becomes a *label*. Labels hold only digests and hexadecimal digits, and
those of numbers and times sort as their values do. So any metadata fits one schema.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from retriever.engines.remote.entries import Entry, digest, name_of
from retriever.engines.remote.published import Selection
from retriever.query.filters import Range

_SIGN = 1 << 63


class LabelTest(NamedTuple):
    """Passed by a passage that has one of `labels`, or a label within one of `ranges`."""

    labels: list[str]
    ranges: list[tuple[str, str]]  # both ends are included
    negated: bool = False


def labels_of(entry: Entry) -> list[str]:
    labels = {name_of(entry.document.id)}
    for value in entry.values:
        labels.add(_text_label(value.name, value.text))
        for scale, point in (("number", value.number), ("time", value.time)):
            if point is not None:
                labels.add(_point_label(value.name, scale, point))
    return sorted(labels)


def label_tests(selection: Selection) -> list[LabelTest]:
    """A passage must pass them all."""
    tests = [
        LabelTest(
            [_text_label(name, text) for text in texts],
            [_label_range(name, span) for span in ranges if span.low <= span.high],
            negated,
        )
        for name, texts, ranges, negated in selection.conditions
    ]
    if selection.excluded_id is not None:
        tests.append(in_documents([selection.excluded_id])._replace(negated=True))
    return tests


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
