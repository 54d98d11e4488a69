"""The corpora and queries of the speed benchmark."""

import gzip
import json
import random
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from zlib import crc32

TAG, TAGS = "tag", 100  # a field, and how many values it has

_WORD = re.compile(r"[A-Za-z]{4,}")
_PLAIN_RUN = re.compile(r"(?<!\S)[A-Za-z]+(?: [A-Za-z]+)+(?=[.,;:]?(?:\s|$))")
_EACH = 250  # queries of each source and length
_PHRASES = 100  # of each kind
_COMMON = 1 / 5000  # the least share of all words that a common one has
_POSTS = 10  # in a long document


def records(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def tenfold(entries: list[dict]) -> Iterator[dict]:
    """The entries, and then nine copies in which no document is a repeat.

    A copy joins half of each entry to half of another, and respells 40% of the rare words in its
    own way. Ten times the text then has about 3.5 times the vocabulary, as Heaps' law expects.
    """
    rng = random.Random(0)
    counts = Counter(word for entry in entries for word in _WORD.findall(entry["text"].lower()))
    yield from entries
    for copy in range(1, 10):
        prefix = f"z{chr(ord('a') + copy)}"
        new = {w for w, n in counts.items() if n <= 3 and crc32((prefix + w).encode()) % 5 < 2}

        def respelled(text: str, prefix: str = prefix, new: set[str] = new) -> str:
            return _WORD.sub(lambda m: prefix + m[0] if m[0].lower() in new else m[0], text)

        for entry in entries:
            own, other = entry["text"].split(), rng.choice(entries)["text"].split()
            text = " ".join(own[: len(own) // 2] + other[len(other) // 2 :])
            made = {"title": respelled(entry["title"]), "text": respelled(text)}
            yield {"_id": f"{entry['_id']}-{copy}"} | made


def tagged(entries: list[dict]) -> list[dict]:
    """With a random number in each, to filter by."""
    rng = random.Random(0)
    return [entry | {TAG: rng.randrange(TAGS)} for entry in entries]


def long_documents(posts: list[dict]) -> list[dict]:
    """Digests of a newsgroup. Posts on one subject stay together, as a manual's paragraphs do."""
    posts = sorted(posts, key=lambda post: (post["label"], post["title"].removeprefix("Re: ")))
    return [
        {
            "_id": posts[first]["_id"],
            "title": posts[first]["title"],
            "text": "\n\n".join(post["text"] for post in posts[first : first + _POSTS]),
        }
        for first in range(0, len(posts), _POSTS)
    ]


CORPORA = {"gcide": list, "tagged": tagged, "tenfold": tenfold, "long": long_documents}


def queries(data: Path, entries: list[dict]) -> dict[str, list[str]]:
    """Half are real queries of other collections. Half are runs of the corpus's own words, which
    bring in its commonest ones: "Webster" is in nine of gcide's entries in ten.

    Those for warming up are made in the same way, and none of them is among the others.
    """
    rng = random.Random(0)
    texts = [words for entry in entries if len(words := entry["text"].split()) > 25]

    def real(*names: str) -> list[str]:
        return [query["text"] for name in names for query in records(data / name / "queries.jsonl")]

    def runs(length: int) -> list[str]:
        starts = (
            (w, rng.randrange(len(w) - length + 1))
            for w in rng.sample(texts, min(_EACH, len(texts)))
        )
        return [" ".join(words[start : start + length]) for words, start in starts]

    def both_lengths() -> list[list[str]]:
        return [
            rng.sample(real("nfcorpus"), _EACH) + runs(3),
            rng.sample(real("scifact", "cranfield", "cisi"), _EACH) + runs(20),
        ]

    short, long = both_lengths()
    timed = {*short, *long}
    others = [text for texts in both_lengths() for text in texts if text not in timed]
    return {"warm-up": others, "short": short, "long": long}


def phrases(entries: list[dict], stop_words: Collection[str]) -> dict[str, list[str]]:
    """Distinct runs of two to four words from the corpus, as many of each of four kinds.

    A phrase is common if each of its words is, since the rarest word decides what it costs.
    """
    rng = random.Random(0)
    frequencies = Counter(
        word for entry in entries for word in re.findall("[a-z]+", entry["text"].lower())
    )
    runs = [run for entry in entries for run in _PLAIN_RUN.findall(entry["text"])]
    kinds: dict[str, list[str]] = {
        f"{rate}, {stop}": []
        for rate in ("rare", "common")
        for stop in ("no stop word", "stop word")
    }
    seen, common = set(), _COMMON * frequencies.total()
    for run in rng.choices(runs, [run.count(" ") for run in runs], k=2000 * _PHRASES):
        words, length = run.lower().split(), rng.randint(2, 4)
        start = rng.randrange(len(words))
        words = words[start : start + length]
        if len(words) == length and (phrase := " ".join(words)) not in seen:
            seen.add(phrase)
            is_common = min(frequencies[word] for word in words) >= common
            has_stop = any(word in stop_words or len(word) == 1 for word in words)
            kind = f"{'common' if is_common else 'rare'}, {'' if has_stop else 'no '}stop word"
            kinds[kind].append(phrase)
    others = [phrase for some in kinds.values() for phrase in some[_PHRASES : 2 * _PHRASES]]
    return {"warm-up": others} | {kind: some[:_PHRASES] for kind, some in kinds.items()}
