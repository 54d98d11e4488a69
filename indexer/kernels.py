"""The modules that Cython compiles, and the check that what runs was compiled from this source.

A kernel is a Python file in Cython's pure-Python mode. Its extension lies beside it and is imported
in its place, so an edit would otherwise go unnoticed.
"""

import json
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from zlib import crc32

KERNELS = (
    # Keep these in order, one to a line.
    "indexer/analysis/numbering",
    "indexer/analysis/scanning",
    "indexer/analysis/tokenizer",
    "indexer/arrays/large_matrices",
    "indexer/arrays/ordering",
    "indexer/arrays/strings",
    "indexer/index/edits",
    "indexer/index/lexicon",
    "indexer/index/phrases",
    "indexer/index/postings",
    "indexer/index/prefixes",
    "indexer/index/stored_streams",
    "indexer/metric/sweeps",
    "indexer/model/analyzed_query",
    "indexer/model/term_rows",
    "indexer/store/documents",
    "retriever/local/merging",
    "retriever/local/term_scores",
    "retriever/query/plan",
    "retriever/ranking/confidence",
    "retriever/ranking/signals",
    "retriever/ranking/word_matches",
    "retriever/ranking/word_signals",
    "retriever/snippets/highlighting",
    "retriever/snippets/stretches",
)

ROOT = Path(__file__).parent.parent
# What the extensions for this Python were compiled from. setup.py writes it.
RECORD = f"indexer/compiled-{EXTENSION_SUFFIXES[0].split('.')[1]}.json"

_HEADERS = ("indexer/arrays/pointers.pxd",)


def checksums() -> dict[str, int]:
    """Of each source file of the kernels."""
    names = [*_HEADERS, *(kernel + suffix for kernel in KERNELS for suffix in (".py", ".pxd"))]
    return {name: crc32(path.read_bytes()) for name in names if (path := ROOT / name).exists()}


def stale_files() -> list[str]:
    """The sources that have changed since they were compiled, or that never were."""
    record = json.loads((ROOT / RECORD).read_bytes()) if (ROOT / RECORD).exists() else {}
    changed = {name for name, _ in record.items() ^ checksums().items()}
    lacking = (k for k in KERNELS if not (ROOT / f"{k}{EXTENSION_SUFFIXES[0]}").exists())
    return sorted(changed.union(f"{kernel}.py" for kernel in lacking))


def check_compiled() -> None:
    if stale := stale_files():
        raise ImportError(
            f"hdilr cannot run from {ROOT}, because {stale[0]} is not compiled as it now stands; "
            "run `pip install .` in that folder",
            name=__name__,
        )
