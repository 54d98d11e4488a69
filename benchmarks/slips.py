"""What one slip in a query costs in quality and in time.

python benchmarks/slips.py --data FOLDER
"""

import argparse
import random
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import ir_measures
from quality_sets import documents_in, judged

from retriever import Retriever

JUDGED = ("cosqa", "wikiqa", "nfcorpus", "homedepot", "scifact")
TIMED = "gcide"
_TIMED_QUERIES = 500


def misspellings(data: Path) -> dict[str, list[str]]:
    known = defaultdict(list)
    for line in (data / "misspellings" / "wikipedia.tsv").read_text("utf-8").splitlines()[1:]:
        wrong, right = line.lower().split("\t")
        known[right].append(wrong)
    return known


def with_slip(text: str, known: Mapping[str, Sequence[str]], rng: random.Random) -> str:
    """One long word is misspelt: as people misspell it if that is known, or by a random edit."""
    words = text.split()
    if long := [place for place, word in enumerate(words) if len(word) > 4 and word.isalpha()]:
        place = rng.choice(long)
        word, letter = words[place].lower(), rng.choice("abcdefghijklmnopqrstuvwxyz")
        cut = rng.randrange(len(word) - 1)
        rest = word[cut:]
        edited = [rest[1:], letter + rest, letter + rest[1:], rest[1::-1] + rest[2:]]
        words[place] = rng.choice(known.get(word) or [word[:cut] + end for end in edited])
    return " ".join(words)


def quality(folder: Path, known: Mapping[str, Sequence[str]]) -> list[float]:
    """nDCG@10 of clean and of mistyped queries, each without and with correction."""
    task, rng, measure = judged(folder), random.Random(0), ir_measures.nDCG @ 10
    index, qrels = Retriever.build(task.documents), task.test
    clean = {id: task.queries[id] for id in qrels}
    mistyped = {id: with_slip(text, known, rng) for id, text in clean.items()}
    runs = (index.run(texts, 10, typos=on) for texts in (clean, mistyped) for on in (False, True))
    return [sum(m.value for m in measure.iter_calc(qrels, run)) / len(qrels) for run in runs]


def times(folder: Path, known: Mapping[str, Sequence[str]]) -> None:
    """Each query is asked once, so no cache has seen it. Clean and corrected ones take turns."""
    documents, rng = documents_in(folder), random.Random(0)
    index = Retriever.build(documents)
    texts = [[w for w in d.text.split() if len(w) > 4 and w.isalpha()] for d in documents[::10]]
    texts = [words for words in texts if len(words) >= 3]
    index.search("thehorse and cart")  # loads the kernels
    for length in (1, 3):
        spent: dict[bool, list[float]] = {False: [], True: []}
        for number in range(2 * _TIMED_QUERIES):
            text = " ".join(rng.sample(rng.choice(texts), length))
            text = with_slip(text, known, rng) if number % 2 else text
            start = time.process_time()
            was_corrected = index.search(text).corrected is not None
            if was_corrected == bool(number % 2):
                spent[was_corrected].append(1000 * (time.process_time() - start))
        clean, corrected = (sum(each) / len(each) for each in spent.values())
        print(f"| {length} | {clean:.2f} | {corrected:.2f} | {corrected / clean:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public collections")
    data = parser.parse_args().data
    known = misspellings(data)
    print("| nDCG@10 | clean, `--no-typos` | clean | one slip, `--no-typos` | one slip |")
    for name in JUDGED:
        figures = (f"{figure:.3f}".lstrip("0") for figure in quality(data / name, known))
        print(f"| {name} | {' | '.join(figures)} |", flush=True)
    print("\n| words | clean, CPU ms | corrected, CPU ms | ratio |")
    times(data / TIMED, known)


if __name__ == "__main__":
    main()
