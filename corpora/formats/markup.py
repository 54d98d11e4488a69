"""Tags out of loose markup, where a whole HTML parser is not called for."""

import html
import re

# Every pattern may end at the end of the text, so none is retried from each `<` in turn.
_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|dochdr)\b.*?(?:</\1\s*>|\Z)", re.DOTALL | re.IGNORECASE
)
_INLINE = re.compile(r"</?(?:a|b|i|u|em|strong|span|font|sub|sup)(?:\s[^<>]*)?>", re.IGNORECASE)
_TAG = re.compile(r"<[/!?]?[A-Za-z][^<>]*>")


def strip_tags(markup: str) -> str:
    return tidy(html.unescape(_TAG.sub("\n", _INLINE.sub("", _HIDDEN.sub(" ", markup)))))


def tidy(text: str) -> str:
    """Single spaces, and no blank lines."""
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
