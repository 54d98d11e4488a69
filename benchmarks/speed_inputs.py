"""The corpora and queries of the speed benchmark."""

import gzip
import json
import random
import re
from collections import Counter
from pathlib import Path
from zlib import crc32

_WORD = re.compile(r"[A-Za-z]{4,}")
_EACH = 250


def records(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_corpus(entries: list[dict], path: Path, times: int) -> None:
    """The entries, and then `times` − 1 copies in which no document is a repeat.

    A copy joins half of each entry to half of another, and respells 40% of the rare words in its
    own way. Ten times the text then has about 3.5 times the vocabulary, as Heaps' law expects.
    """
    rng = random.Random(0)
    counts = Counter(word for entry in entries for word in _WORD.findall(entry["text"].lower()))
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in entries)
        for copy in range(1, times):
            prefix = f"z{chr(ord('a') + copy)}"
            new = {w for w, n in counts.items() if n <= 3 and crc32((prefix + w).encode()) % 5 < 2}

            def respelled(text: str, prefix: str = prefix, new: set[str] = new) -> str:
                return _WORD.sub(lambda m: prefix + m[0] if m[0].lower() in new else m[0], text)

            for entry in entries:
                own, other = entry["text"].split(), rng.choice(entries)["text"].split()
                text = " ".join(own[: len(own) // 2] + other[len(other) // 2 :])
                made = {"title": respelled(entry["title"]), "text": respelled(text)}
                file.write(json.dumps({"_id": f"{entry['_id']}-{copy}"} | made) + "\n")


def queries(data: Path, entries: list[dict]) -> dict[str, list[str]]:
    """Half are real queries of other collections. Half are runs of the corpus's own words, which
    bring in its commonest ones: "Webster" is in nine entries of ten."""
    rng = random.Random(0)
    texts = [words for entry in entries if len(words := entry["text"].split()) > 25]

    def real(name: str) -> list[str]:
        return [query["text"] for query in records(data / name / "queries.jsonl")]

    def runs(length: int) -> list[str]:
        starts = ((w, rng.randrange(len(w) - length + 1)) for w in rng.sample(texts, _EACH))
        return [" ".join(words[start : start + length]) for words, start in starts]

    return {
        "short": rng.sample(real("nfcorpus"), _EACH) + runs(3),
        "long": rng.sample(real("scifact") + real("cranfield") + real("cisi"), _EACH) + runs(20),
    }
