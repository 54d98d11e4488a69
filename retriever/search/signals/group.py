"""What a signal is."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from retriever.search.first_stage import FirstStage


class SignalGroup(NamedTuple):
    """Signals that are worked out together."""

    descriptions: Mapping[str, str]  # each signal's name, and what it says in plain words
    compute: Callable[[FirstStage], Sequence[np.ndarray] | np.ndarray]  # a row for each signal
