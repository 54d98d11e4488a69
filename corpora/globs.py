"""`--include` and `--exclude`: patterns as in .gitignore, with ripgrep's braces."""

import re
from collections.abc import Sequence
from typing import Any

from corpora.errors import UsageError

_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_MOST_ALTERNATIVES = 1000


class Globs:
    """Chooses files by their paths from the source folder, given as tuples of names."""

    def __init__(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        wanted = _patterns(include)
        if wanted and all(pattern.startswith("!") for pattern in wanted):
            wanted.insert(0, "*")
        self._include = _compile(wanted, "--include")
        self._exclude = _compile(_patterns(exclude), "--exclude")
        self._names = {name for pattern in wanted for name in pattern.split("/")}

    def allows(self, parts: Sequence[str], *, is_folder: bool) -> bool:
        """Whether to read this file, or to look into this folder."""
        path = "/".join(parts) + ("/" if is_folder else "")
        if self._exclude is not None and self._exclude.match_file(path):
            return False
        return is_folder or self._include is None or self._include.match_file(path)

    def asks_for(self, name: str) -> bool:
        """Whether an `--include` spells out this name, which is then read even if it is hidden."""
        return name in self._names


def _patterns(globs: Sequence[str]) -> list[str]:
    """The globs with their braces expanded, and with `./docs` written as .gitignore's `/docs`."""
    pending = [globs] if isinstance(globs, str) else list(reversed(globs))
    patterns: list[str] = []
    while pending:
        glob = pending.pop()
        if braces := _BRACES.search(glob):
            before, after = glob[: braces.start()], glob[braces.end() :]
            pending += [before + choice + after for choice in reversed(braces[1].split(","))]
        elif glob.strip():
            patterns.append(re.sub(r"^#", r"\\#", re.sub(r"^(!?)\./", r"\1/", glob)))
        if len(patterns) > _MOST_ALTERNATIVES + len(globs):
            raise UsageError(f"a pattern's braces may give at most {_MOST_ALTERNATIVES:,} choices")
    return patterns


def _compile(patterns: list[str], option: str) -> Any:
    if not patterns:
        return None
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(patterns)
    except (ValueError, re.error) as error:
        raise UsageError(
            f"{option} takes patterns as in .gitignore, such as '*.md' or 'drafts/': {error}"
        ) from error
