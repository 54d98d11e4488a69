"""Plain text, Markdown and reStructuredText. The text is kept as it was written."""

import re
from typing import Any

from corpora.records import Document
from corpora.streams import Stream

_MARKDOWN = frozenset({".md", ".markdown", ".mdx", ".mdown", ".qmd", ".rmd"})
MARKED_UP = _MARKDOWN | {".rst", ".rest"}
_FRONT_MATTER = re.compile(
    r"---[ \t]*\n(\w[\w -]*:.{0,20000}?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.S
)
_FENCED = re.compile(r"^(```|~~~).*?(?:^\1|\Z)", re.MULTILINE | re.DOTALL)
_HASHED = re.compile(r"^ {0,3}#{1,6}[ \t]+(\S.*)$", re.MULTILINE)
_UNDERLINED = re.compile(r"^[ \t]*(\S.*)\n([=\-~^*#+])\2{2,}[ \t]*$", re.MULTILINE)


def read_text(stream: Stream, file_id: str) -> Document:
    text = stream.text()
    title = ""
    metadata: dict[str, Any] = {}
    if stream.suffix in _MARKDOWN:
        if front := _FRONT_MATTER.match(text):
            metadata, text = _front_matter(front[1]), text[front.end() :]
        title = str(metadata.pop("title", "")) or _heading(text, _HASHED, _UNDERLINED)
    elif stream.suffix in MARKED_UP:
        title = _heading(text, _UNDERLINED)
    return Document(file_id, text, title, metadata, origin=stream.name)


def _heading(text: str, *patterns: re.Pattern[str]) -> str:
    top = _FENCED.sub("", text[:4000])
    found = [match for pattern in patterns if (match := pattern.search(top))]
    if not found:
        return ""
    heading = min(found, key=lambda match: match.start())[1].strip()
    return re.sub(r" #+$", "", heading).strip()


def _front_matter(block: str) -> dict[str, Any]:
    """The flat part of YAML: `key: value`, `key: [a, b]`, and lists of `- item`."""
    metadata: dict[str, Any] = {}
    key = None
    for line in block.split("\n"):
        if entry := re.fullmatch(r"(\w[\w -]*):(.*)", line):
            key, value = entry[1].strip(), entry[2].strip()
            key = "title" if key.lower() == "title" else key
            if value.startswith("[") and value.endswith("]") and key != "title":
                metadata[key] = [_scalar(item) for item in value[1:-1].split(",") if item.strip()]
            elif value and value not in ("|", ">", "|-", ">-"):
                metadata[key] = _scalar(value)
        elif key and line.lstrip().startswith("- "):
            if isinstance(items := metadata.setdefault(key, []), list):
                items.append(_scalar(line.lstrip()[2:]))
        elif key and line.startswith(" ") and isinstance(metadata.get(key, ""), str):
            metadata[key] = f"{metadata.get(key, '')} {line.strip()}".strip()
    return metadata


def _scalar(value: str) -> str:
    value = value.strip()
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value
