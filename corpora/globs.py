"""Patterns as in .gitignore: those of that file, and of `--include` and `--exclude`.

Git asks of each folder and file by itself which pattern is the last to match it, and never looks
into a folder that it ignores. A matcher of whole paths gets negations wrong, so this one follows
git, and its tests compare the two.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from corpora.errors import UsageError

_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_MOST_ALTERNATIVES = 1000
_PIECE = re.compile(r"\\.|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    **{"alnum": "a-zA-Z0-9", "alpha": "a-zA-Z", "blank": r" \t", "cntrl": r"\0-\x1f\x7f"},
    **{"digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~", "space": r" \t\n\r"},
    **{"punct": r"!-/:-@\[-`{-~", "upper": "A-Z", "xdigit": "0-9a-fA-F"},
}


class Patterns:
    """The lines of one .gitignore. Paths are given as names, from the folder that holds it."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._rules: list[tuple[re.Pattern[str], bool]] = []
        for line in lines:
            with suppress(ValueError):  # To git, a malformed pattern matches nothing.
                if line.strip() and not line.startswith("#"):
                    self._rules.append((_compiled(line), not line.startswith("!")))

    def verdict(self, *paths: str) -> bool | None:
        """True if the last pattern to match any of `paths` names it, and False if it is negated."""
        for pattern, is_positive in reversed(self._rules):
            if any(map(pattern.fullmatch, paths)):
                return is_positive
        return None


class Globs:
    """Chooses files by their paths from the source folder. It also takes ripgrep's braces."""

    def __init__(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        wanted = _patterns(include, "--include")
        if wanted and all(pattern.startswith("!") for pattern in wanted):
            wanted.insert(0, "*")
        self._include = Patterns(wanted) if wanted else None
        self._exclude = Patterns(_patterns(exclude, "--exclude"))
        self._names = {name for pattern in wanted for name in pattern.split("/")}

    def allows(self, parts: Sequence[str], *, is_folder: bool) -> bool:
        """Whether to read this file, or to look into this folder."""
        path = spelled(parts, is_folder=is_folder)
        if self._exclude.verdict(path):
            return False
        if is_folder or self._include is None:
            return True
        above = (spelled(parts[:depth], is_folder=True) for depth in range(1, len(parts)))
        return bool(self._include.verdict(path, *above))

    def asks_for(self, name: str) -> bool:
        """Whether an `--include` spells out this name, which is then read even if it is hidden."""
        return name in self._names


def spelled(parts: Sequence[str], *, is_folder: bool) -> str:
    """A path as `Patterns` takes it."""
    return "/".join(parts) + "/" * is_folder


def _patterns(globs: Sequence[str], option: str) -> list[str]:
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
            try:
                _compiled(patterns[-1])
            except ValueError as error:
                raise UsageError(
                    f"{option} takes patterns as in .gitignore, such as '*.md' or 'drafts/', and "
                    f"{glob!r} has {error}"
                ) from None
        if len(patterns) > _MOST_ALTERNATIVES + len(globs):
            raise UsageError(f"a pattern's braces may give at most {_MOST_ALTERNATIVES:,} choices")
    return patterns


def _compiled(line: str) -> re.Pattern[str]:
    pieces = _PIECE.findall(line.removeprefix("!"))
    while pieces[-1:] == [" "]:
        pieces.pop()
    only_folders = pieces[-1:] == ["/"]
    names: list[list[str]] = [[]]
    for piece in pieces[:-1] if only_folders else pieces:
        if piece == "/":
            names.append([])
        else:
            names[-1].append(piece)
    if len(names) == 1:  # With no slash, a pattern matches at any depth.
        names.insert(0, ["*", "*"])
    elif not names[0]:
        del names[0]
    # A run of names between two `**` is taken at its first place, so that no pattern is slow.
    runs = [""]
    for name in names[:-1]:
        if _is_any_depth(name):
            runs.append("")
        else:
            runs[-1] += _name(name) + "/"
    if _is_any_depth(names[-1]):
        runs.append("")
    runs[-1] += _name(names[-1]) + ("/" if only_folders else "/?")
    return re.compile(_with_gaps(runs, "(?:[^/]+/)*?"))


def _is_any_depth(name: list[str]) -> bool:
    return len(name) > 1 and set(name) == {"*"}


def _name(pieces: list[str]) -> str:
    runs = [""]
    for piece in pieces:
        if piece == "*":
            runs.append("")
        elif piece in ("\\", "["):
            raise ValueError(f"a lone {piece}")
        elif piece[0] == "[":
            runs[-1] += _choice(piece[1:-1])
        else:
            runs[-1] += "[^/]" if piece == "?" else re.escape(piece[-1])
    return "(?=[^/])" + _with_gaps(runs, "[^/]*?")


def _with_gaps(runs: list[str], gap: str) -> str:
    first, *rest = runs
    return first + "".join(
        [*(f"(?>{gap}{run})" for run in rest[:-1]), *(gap + r for r in rest[-1:])]
    )


def _choice(body: str) -> str:
    is_negated, members = body[0] in "!^", ""
    for kind, first, last in _MEMBER.findall(body[is_negated:]):
        if kind and kind not in _CLASSES:
            raise ValueError(f"the unknown class {kind}")
        members += _CLASSES[kind] if kind else f"{re.escape(first)}-{re.escape(max(first, last))}"
    return f"(?!/)[{'^' * is_negated}{members}]"
