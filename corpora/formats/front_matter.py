"""The YAML or TOML block at the top of a Markdown file."""

import re
import tomllib
from typing import Any, NamedTuple

import yaml

from corpora import limits
from corpora.fields import json_value
from corpora.notes import log

_YAML = re.compile(r"\s*^---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_TOML = re.compile(r"\s*^\+\+\+[ \t]*\n(.*?)^\+\+\+[ \t]*$", re.DOTALL | re.MULTILINE)
_FIRST_KEY = re.compile(r"(?:[ \t]*(?:#.*)?\n)*+[\w.\"' -]+[:=]")


class FrontMatter(NamedTuple):
    """`end` is the offset at which the block ends, or 0. A `broken` block stays in the text."""

    end: int = 0
    title: str = ""
    metadata: dict[str, Any] | None = None
    broken: bool = False


def read_front_matter(text: str, name: str) -> FrontMatter:
    top = text[: limits.FRONT_MATTER_LENGTH]
    found = _YAML.match(top) or _TOML.match(top)
    if found is None:
        return FrontMatter()
    block = found[1]
    try:
        values = tomllib.loads(block) if found.re is _TOML else _load_yaml(block)
        if not isinstance(values, dict):  # Two horizontal rules may have prose between them.
            return FrontMatter(0 if block.strip() else found.end())
        metadata = json_value(values, name)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        if not _FIRST_KEY.match(block):
            return FrontMatter()
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        log.warning("%s: the front matter is not valid (%s), so it was read as text", name, problem)
        return FrontMatter(found.end(), broken=True)
    key = next((key for key in metadata if key.lower() == "title"), "")
    title = metadata.pop(key) if key and not isinstance(metadata[key], list | dict) else None
    if title is not None and not isinstance(title, str) and found.re is _YAML:
        # A title such as `No` or `1.10` is wanted as it was written.
        title = yaml.load(block, yaml.BaseLoader).get(key, title)
    return FrontMatter(found.end(), "" if title is None else str(title).strip(), metadata)


def _load_yaml(block: str) -> Any:
    if "*" in block and "&" in block:
        _check_aliases(yaml.compose(block, yaml.SafeLoader))
    return yaml.safe_load(block)


def _check_aliases(root: yaml.Node | None) -> None:
    """A few aliases of aliases can stand for billions of values."""
    pending, size = [root], 0
    while pending:
        node = pending.pop()
        size += 1 + (len(node.value) if node else 0)
        if size > 10 * limits.FRONT_MATTER_LENGTH:
            raise ValueError("its aliases repeat too much")
        if isinstance(node, yaml.MappingNode):
            pending += [part for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value
