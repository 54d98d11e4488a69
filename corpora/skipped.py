"""The files that were passed over, and why."""

from pathlib import Path

from corpora.notes import first_few
from corpora.streams import display_name

_NAMED = 3


class Skipped:
    """Collects skipped files and folders, to be reported in one line."""

    def __init__(self) -> None:
        self.paths: set[Path] = set()
        self.out_of_reach: set[Path] = set()  # those that may be sound, but cannot be read just now
        self._by_reason: dict[str, list[Path]] = {}

    def add(self, path: Path, reason: str, *, out_of_reach: bool = False) -> None:
        if out_of_reach:
            self.out_of_reach.add(path)
        if path not in self.paths:
            self.paths.add(path)
            self._by_reason.setdefault(reason, []).append(path)

    def summary(self) -> str:
        """One line, or "" if nothing was skipped."""
        groups = []
        for reason, paths in self._by_reason.items():
            # Files whose text was wanted deserve their names more than pictures do.
            shown = 20 if reason.startswith("no readable text") else _NAMED
            groups.append(f"{first_few(list(map(display_name, paths)), shown)} ({reason})")
        line = f"skipped {len(self.paths):,}: {'; '.join(groups)}" if groups else ""
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
