import json

import pytest

from retriever import Retriever

# In each, `parse_header` is used before it is defined, on the line that says HERE.
SOURCES = {
    "a.py": "def main():\n    parse_header(parse_header(1))\n\n\nclass Reader:\n    @cached\n"
    "    def parse_header(self):  # HERE\n        pass\n",
    "a.js": "function main() { parse_header(); }\n\nconst parse_header = () => 1; // HERE\n",
    "a.ts": "let a: parse_header;\n\n/** A kind. */\nexport type parse_header = 1; // HERE\n",
    "a.tsx": "const a = <b>{parse_header()}</b>;\nfunction parse_header() {} // HERE\n",
    "a.rs": "fn main() { parse_header(); }\n\nimpl R {\n    /// Reads.\n    #[inline]\n"
    "    pub fn parse_header() {} // HERE\n}\n",
    "a.go": "package a\nfunc main() { parse_header() }\nfunc (r R) parse_header() {} // HERE\n",
    "a.java": "class A {\n  void main() { parse_header(); }\n  void parse_header() {} // HERE\n}\n",
    "a.c": "int main() { return parse_header(); }\nstatic int\nparse_header(void) // HERE\n{}\n",
    "a.cpp": "int main() { parse_header(); }\ntemplate <class T>\nT parse_header() {} // HERE\n",
    "a.cs": "class A {\n  void Main() { parse_header(); }\n  void parse_header() {} // HERE\n}\n",
    "a.rb": "def main\n  parse_header\nend\n\ndef parse_header # HERE\nend\n",
    "a.php": "<?php\nfunction main() { parse_header(); }\nfunction parse_header() {} // HERE\n",
}
CART = '''"""Shopping."""

class Cart:
    """What a customer has chosen."""

    # Prices are in cents.
    def total(self):
        amount = sum(self.prices)
        return amount + shipping_surcharge

    currency = "zloty"

register("ünïcödé", Cart)
'''


def indexed(folder, files, **options):
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    return Retriever.build(folder, **options)


@pytest.mark.parametrize("name", SOURCES)
def test_a_name_leads_to_the_line_that_defines_it(tmp_path, name):
    notes = "# parse_header\n\nCall parse_header, and then parse_header again."
    index = indexed(tmp_path, {name: SOURCES[name], "parse_header.md": notes})
    line = SOURCES[name].partition("HERE")[0].count("\n") + 1
    for query in ("parse_header", "parse_header()"):
        first, second = index.search(query)
        assert (first.id, first.location.line) == (name, line)
        assert first.location.heading == "parse_header" and first.score > second.score


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("query", "heading", "lines"),
    [
        ("shipping surcharge", "total", (6, 9, 9)),
        ("prices in cents", "total", (6, 6, 9)),
        ("what the customer has chosen", "Cart", (3, 4, 4)),
        ("zloty", "Cart", (11, 11, 11)),
        ("register", "", (13, 13, 13)),
    ],
)
def test_a_hit_gives_its_definition_and_the_line_that_matched(
    tmp_path, query, heading, lines, ending
):
    place = indexed(tmp_path, {"cart.py": CART.replace("\n", ending)}).search(query)[0].location
    assert (place.heading, (place.start_line, place.line, place.end_line)) == (heading, lines)


def test_a_name_leads_past_a_long_comment_also_in_a_batch(tmp_path):
    comment = "".join(f"// Step {n} of the work is done here, and is hard.\n" for n in range(900))
    index = indexed(tmp_path, {f"{n}.js": f"{comment}function step{n}() {{}}" for n in range(25)})
    found = index.search_many([f"step{n % 25}" for n in range(100)], 1)
    places = [(hits[0].id, hits[0].location.line) for hits in found]
    assert places == [(f"{n % 25}.js", 901) for n in range(100)]


def test_a_definition_leads_only_if_it_passes_the_filter(tmp_path):
    index = indexed(tmp_path, {"cart.py": CART, "use.js": "new Cart().total();"})
    assert [hit.id for hit in index.search("total")] == ["cart.py", "use.js"]
    assert [hit.id for hit in index.search("total", where={"extension": "js"})] == ["use.js"]


def test_an_explanation_of_a_definition_adds_up(tmp_path):
    (hit,) = indexed(tmp_path, {"cart.py": CART}).search("total", explain=True)
    assert sum(part.score for part in hit.explanation.values()) == pytest.approx(hit.score)


def test_code_that_does_not_parse_is_still_found(tmp_path):
    files = {"half.py": "def fine():\n    pass\n\ndef broken(:\n  zebra ((", "none.rs": "}}} okapi"}
    index = indexed(tmp_path, files)
    assert [index.search(word)[0].id for word in ("zebra", "okapi")] == list(files)
    assert index.search("fine")[0].location.line == 1


def test_stylesheets_and_settings_are_read_as_they_are_written(tmp_path):
    files = {
        "site.css": ".banner { color: teal }",
        "package.json": json.dumps({"name": "shop", "files": [{"id": 1, "text": "a"}]}),
        "pom.xml": "<project><artifactId>shop</artifactId></project>",
        "ci.yml": "---\ntitle: nightly\n---\nid,text\n",
    }
    index = indexed(tmp_path, files | {"site.min.css": ".banner{color:teal}"})
    assert {document.id: document.text for document in index.documents()} == files
