"""How often a name leads to the line that defines it, and a question to the right function.

python benchmarks/code_search.py names FOLDER...
python benchmarks/code_search.py questions $DATA/cosqa

The definitions are found without tree-sitter: by Python's own parser, and by keywords in Rust
and TypeScript. For the questions, the set's functions are put into files of twenty.
"""

import ast
import random
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from quality_sets import answers, judged

from retriever import Hit, Retriever

KEYWORDS = {
    ".rs": r"\s*(?:pub(?:\(\w+\))? )?(?:const |unsafe |async )*(?:fn|struct|enum|trait) (\w+)",
    ".ts": r"\s*(?:export )?(?:default |abstract |async )*(?:function\*?|class|interface) (\w+)",
}
MOST_NAMES = 500
IN_A_FILE = 20


def definitions(suffix: str, text: str) -> Iterator[tuple[str, int]]:
    if suffix == ".py":
        kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
        yield from ((n.name, n.lineno) for n in ast.walk(ast.parse(text)) if isinstance(n, kinds))
    elif suffix in KEYWORDS:
        for number, line in enumerate(text.split("\n"), 1):
            if found := re.match(KEYWORDS[suffix], line):
                yield found[1], number


def line_of(hit: Hit) -> int:
    return hit.location.line if hit.location else 1


def names(folder: Path) -> None:
    index, places = Retriever.build(folder), defaultdict(set)
    for document in index.documents():
        for name, line in definitions(Path(document.id).suffix, document.text):
            places[name].add((document.id, line))
    asked = random.Random(0).sample(sorted(places), min(len(places), MOST_NAMES))
    firsts = zip(asked, index.search_many(asked, 1), strict=True)
    missed = [
        n for n, hits in firsts if not hits or (hits[0].id, line_of(hits[0])) not in places[n]
    ]
    print(f"{folder.name}: {1 - len(missed) / len(asked):.1%} of {len(asked)}; not {missed[:12]}")


def questions(folder: Path) -> None:
    task, places = judged(folder), {}
    with tempfile.TemporaryDirectory() as project:
        for first in range(0, len(task.documents), IN_A_FILE):
            name, text = f"{first}.py", ""
            for function in task.documents[first : first + IN_A_FILE]:
                line, text = text.count("\n") + 1, f"{text}{function.text}\n\n\n"
                places[function.id] = name, range(line, text.count("\n") - 1)
            Path(project, name).write_text(text, "utf-8")
        index = Retriever.build(project)
    files = functions = exact = 0.0
    for query, grades in task.test.items():
        right = dict(places[id] for id in answers(grades))
        for rank, hit in enumerate(index.search(task.queries[query]), 1):
            if hit.id in right:
                files += 1 / rank
                end = hit.location.end_line if hit.location else hit.text.count("\n") + 1
                lines = range(end - hit.best_text.count("\n"), end + 1)
                functions += bool(set(lines) & set(right[hit.id])) / rank
                exact += (line_of(hit) in right[hit.id]) / rank
                break
    count = len(task.test)
    print(
        f"MRR@10 of the file: {files / count:.3f}; with the function in its passage: "
        f"{functions / count:.3f}; with its line in the function: {exact / count:.3f}"
    )


if __name__ == "__main__":
    for given in sys.argv[2:]:
        {"names": names, "questions": questions}[sys.argv[1]](Path(given))
