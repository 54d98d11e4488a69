"""The codec of each stored format: how a model and a segment become arrays and JSON, and back."""

from collections.abc import Mapping
from typing import Any, Protocol

from indexer.arrays.named_arrays import Arrays
from indexer.index.segment import Segment
from indexer.index.vectors import Factors
from indexer.model.model import Model
from indexer.store import format1, format2


class Codec(Protocol):
    def model_header(self, model: Model) -> dict[str, Any]: ...
    def model_arrays(self, model: Model) -> Arrays: ...
    def read_model(self, header: Mapping[str, Any], arrays: Arrays) -> Model: ...
    def segment_arrays(self, segment: Segment, model: Model) -> Arrays: ...
    def read_segment(self, arrays: Arrays, factors: Factors | None, model: Model) -> Segment: ...


CODECS: Mapping[int, Codec] = {1: format1, 2: format2}
