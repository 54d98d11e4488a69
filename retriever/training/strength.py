"""What `--gamma` means to the learners of `auto` that are not ITML."""

from collections.abc import Callable

from indexer.model.settings import Settings

USUAL_GAMMA = 0.1
_WIDEST = 1000.0  # beyond this factor either way, the solvers lose their precision
_TRIED = (1.0, 0.1, 10.0)  # under `--gamma cv`; a tie goes to the first


def choose_strength(settings: Settings, held_out_loss: Callable[[float], float]) -> float:
    """How much more than usual the examples count against what is assumed without them."""
    if settings.gamma == "cv":
        return min(_TRIED, key=held_out_loss)
    return min(max(float(settings.gamma or USUAL_GAMMA) / USUAL_GAMMA, 1 / _WIDEST), _WIDEST)
