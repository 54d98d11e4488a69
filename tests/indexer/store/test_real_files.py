"""From files to hits, through the command line."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.corpora.test_documents import LOCK, pdf

CLI = Path(__file__).parents[3] / "cli.py"
ROWS = [
    ("1", "Le café coûte “trois” euros"),
    ("2", "Le propriétaire du café est naïve à côté"),
    ("3", "tea leaves"),
]
CLEAN = "id,text\n" + "".join(f"{id},{text}\n" for id, text in ROWS)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.fixture
def query(hdilr):
    def run(*arguments):
        code, out, err = hdilr("query", "--json", *arguments)
        assert code == 0, err
        return json.loads(out)

    return run


@pytest.fixture
def ids(query):
    return lambda *arguments: [hit["id"] for hit in query(*arguments)]


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        "Export of our notes\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("id,text", "ID,Text"),
    ],
    ids=["bom", "utf-16", "cp1252", "crlf", "semicolons", "title", "blank rows", "case"],
)
def test_a_variant_of_a_file_gives_the_clean_files_hits(hdilr, query, variant):
    hdilr("index", write("clean.csv", CLEAN))
    expected = query("café")
    assert len(expected) == 2
    assert hdilr("index", write("variant.csv", variant)).code == 0
    assert query("café") == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_files_in_any_usual_encoding_give_the_same_hits(hdilr, query, encoding):
    results = []
    for folder, (codec, end) in enumerate([("utf-8", "\n"), (encoding, "\r\n")]):
        for id, text in ROWS:
            write(f"{folder}/{id}.txt", f"{text}{end}{text}".encode(codec))
        hdilr("index", folder)
        results.append(query("naïve café"))
    assert results[0] == results[1] != []


def test_a_cell_of_a_megabyte_is_read(hdilr, ids):
    hdilr("index", write("a.csv", CLEAN + f'4,"{"filler, " * 131_072} needle"\n'))
    assert ids("needle")[0] == "4"


def test_ids_keep_their_spelling(hdilr, ids):
    hdilr("index", write("a.jsonl", '{"id": "007", "text": "bond"}\n{"id": 7, "text": "dwarves"}'))
    assert (ids("bond")[0], ids("dwarves")[0]) == ("007", "7")
    assert hdilr("remove", "7").code == 0
    assert ids("bond dwarves") == ["007"]


@pytest.mark.parametrize("command", ["index", "add"])
@pytest.mark.parametrize(
    "line, last, places",
    [
        (41, '{"id": 3, "text": "again"}', ["a.jsonl, line 3 ", "a.jsonl, line 41"]),
        (1201, '{"id": 3, "text": "again"}', ["a.jsonl, line 3 ", "a.jsonl, line 1201"]),
        (41, '{"id": 41, "text": }', ["a.jsonl, line 41"]),
    ],
)
def test_a_bad_record_is_named_and_the_old_index_is_untouched(
    hdilr, query, command, line, last, places
):
    hdilr("index", write("clean.csv", CLEAN))
    before = query("café"), hdilr("info").out
    sound = "".join(f'{{"id": {n}, "text": "words"}}\n' for n in range(1, line))
    code, _, said = hdilr(command, write("a.jsonl", f"{sound}{last}\n"))
    assert code == 1
    assert all(place in said for place in places), said
    assert (query("café"), hdilr("info").out) == before


def test_clutter_in_a_folder_is_skipped_in_one_line(hdilr, ids):
    write("a.txt", "apples"), write(".git/config", "apples"), write("a.png", b"\x89PNG apples")
    write("blob", bytes(100)), write("scan.pdf", pdf([""])), write("b.pdf", pdf(["x"], LOCK))
    Path("loop").symlink_to("."), Path("broken").symlink_to("nowhere")
    for command in (["index", "."], ["index", "."], ["add", "."], ["sync"]):
        code, _, said = hdilr(*command)
        (line,) = [line for line in said.splitlines() if "skipped" in line]
        assert (code, line[:10]) == (0, "skipped 8:")
        assert "scan.pdf (no readable text" in line and "b.pdf (no readable text" in line
        assert ids("apples") == ["a.txt"]


def test_markup_and_escape_codes_are_shown_as_text(hdilr):
    text = "<script>x</script> [bold]apples[/bold] \x1b[31m =1+1"
    hdilr("index", write("a.jsonl", json.dumps({"id": "\x1b[2J", "title": text, "text": text})))
    out = hdilr("query", "apples").out
    assert "<script>x</script> [bold]apples[/bold] \\x1b[31m =1+1" in out
    assert "\x1b" not in out


def test_a_passage_of_a_pdf_names_its_file_and_page(hdilr, query):
    write("docs/book.pdf", pdf(["apples grow", "", "pears and apples ripen"]))
    write("docs/note.txt", "filler words here. " * 3 + "\n\nquinces ripen as well")
    hdilr("index", "docs", "--split", 10, "--method", "bm25")
    (hit,) = query("pears")
    assert (hit["location"]["source"], hit["location"]["page"]) == ("docs/book.pdf", 3)
    assert "book.pdf, page 3" in hdilr("query", "pears").out
    assert "note.txt, line 3" in hdilr("query", "quinces").out
    assert (len(query("apples")), len(query("apples", "--group"))) == (2, 1)


def test_where_is_repeatable_and_applies_to_batch(hdilr, ids):
    rows = "id,text,year,tag\na,tea,2019,x\nb,tea,2020,y\nc,tea,2021,z\n"
    hdilr("index", write("a.csv", rows))
    assert ids("tea", "--where", "year>=2020", "--where", "tag=x,y") == ["b"]
    run = hdilr("batch", write("q.tsv", "q1\ttea\n"), "--where", "year=2021..").out
    assert [line.split()[2] for line in run.splitlines()] == ["c"]
    assert hdilr("query", "tea", "--where", "year").code == 2


@pytest.mark.parametrize(
    "language, text, other, asked, stop_word",
    [
        ("de", "Die Häuser an der Straße", "Die Katze schläft", "Haus STRASSE", "die"),
        ("German", "Die Häuser", "Die Katze", "hauses", "der"),
        ("fr", "Les chevaux de l'État", "Les chats dorment", "cheval etat", "les"),
        ("es", "Los trabajos y las canciones", "Los gatos", "trabajo canción", "los"),
        ("ru", "Это книги о жизни и ёлках", "Это кошка", "книга жизнь елка", "это"),
        ("zh", "我们明天去北京大学参观", "今天天气很好", "北京 大学", None),
        ("ja", "私は東京のホテルに泊まります", "猫が寝ています", "東京 ホテル ﾎﾃﾙ", None),
        ("th", "ฉันชอบกินข้าวผัดที่กรุงเทพ", "แมวนอนหลับ", "กรุงเทพ ข้าวผัด", None),
        ("ko", "서울에서 호텔을 찾습니다", "고양이가 잡니다", "서울 호텔", None),
        ("en", "私は東京に住んでいます", "cats sleep", "東京", "the"),
    ],
)
def test_queries_and_later_documents_are_analysed_in_the_indexs_language(
    hdilr, ids, language, text, other, asked, stop_word
):
    write("docs/a.txt", text), write("docs/other.txt", other)
    assert hdilr("index", "docs", "--language", language, "--method", "bm25").code == 0
    hdilr("add", write("docs/b.txt", text))
    for word in asked.split():
        assert sorted(ids(word)) == ["a.txt", "b.txt"], word
    # Beside another word, a stop word alone makes no match.
    assert stop_word is None or ids(f"{stop_word} zyzzyva") == []


def test_an_unknown_language_lists_the_known_ones(hdilr):
    code, _, said = hdilr("index", write("a.txt", "words"), "--language", "klingon")
    assert (code, "de, el, en" in said) == (2, True)


@pytest.mark.parametrize("options", [[], ["--split", 2000]], ids=["whole", "split"])
def test_a_text_file_of_50_megabytes_works(hdilr, query, options):
    line = " ".join(f"{'filler' * 6}{n}" for n in range(999)) + ".\n"
    write("docs/large.txt", line * (50_000_000 // len(line) + 1) + "the needle")
    write("docs/small.txt", "a haystack")
    assert hdilr("index", "docs", *options).code == 0
    hit = query("needles")[0]
    assert (hit["id"], hit["snippet"][-10:]) == ("large.txt", "the needle")
    assert hdilr("check").code == 0


def test_a_query_of_10000_words_works_and_one_past_the_limits_is_refused(hdilr):
    hdilr("index", write("a.csv", CLEAN))
    words = [*(f"word{n}" for n in range(9_999)), "leaves"]
    command = [sys.executable, CLI, "query", "--json", " ".join(words)]
    done = subprocess.run(command, capture_output=True, check=True)
    assert json.loads(done.stdout)[0]["id"] == "3"
    code, _, said = hdilr("query", "tea " * 250_001)
    assert (code, "the limit is 1,000,000" in said) == (1, True)
    code, _, said = hdilr("query", "tea", "-k", 100_001)
    assert (code, "100,000" in said) == (2, True)
