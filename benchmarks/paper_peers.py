"""metric-learn, whose ITML and LMNN are the full-rank peers."""

import functools
import warnings
from types import ModuleType
from typing import Any

from sklearn.utils import validation

from corpora.extras import require


@functools.cache
def metric_learn() -> ModuleType:
    """The package, with the argument that scikit-learn 1.8 dropped put back under its new name."""
    package = require("metric_learn", "benchmarks")

    def renamed(check: Any) -> Any:
        def call(*arguments: Any, force_all_finite: bool = True, **options: Any) -> Any:
            return check(*arguments, ensure_all_finite=force_all_finite, **options)

        return call

    package._util.check_array = renamed(validation.check_array)
    package._util.check_X_y = renamed(validation.check_X_y)
    warnings.filterwarnings("ignore", "Function stable_cumsum", FutureWarning)
    return package


def lmnn() -> Any:
    """LMNN for 50 steps. Its default step, 1e-7, would hardly move on data of unit length."""
    return metric_learn().LMNN(init="identity", n_neighbors=3, learn_rate=1e-3, max_iter=50)
