"""What `--gamma` means to the learners of `auto` that are not ITML."""

from indexer.settings import Settings

USUAL_GAMMA = 0.1
_WIDEST = 1000.0  # beyond this factor either way, the solvers lose their precision


def strength(settings: Settings) -> float:
    """How much more than usual the examples count against what is assumed without them."""
    gamma = settings.gamma if isinstance(settings.gamma, float) else USUAL_GAMMA
    return min(max(gamma / USUAL_GAMMA, 1 / _WIDEST), _WIDEST)
