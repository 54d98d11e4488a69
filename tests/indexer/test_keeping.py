"""A write neither leaks what was private, nor loses what only the index holds."""

import base64
import json
import os
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from retriever import BusyError, Document, Retriever, UsageError

BODY = base64.encodebytes(random.Random(0).randbytes(300)).decode()
KEYS = {
    "id_rsa": f"-----BEGIN OPENSSH PRIVATE KEY-----\n{BODY}-----END OPENSSH PRIVATE KEY-----\n",
    "old.txt": f"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{BODY}",
    "pgp.asc": f"-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: 1\n\n{BODY}",
    "putty.ppk": f"PuTTY-User-Key-File-3: ssh-rsa\nEncryption: none\nPublic-Lines: 6\n{BODY}",
    "notes.md": f"# Deploying\n\n```\n-----BEGIN PRIVATE KEY-----\n{BODY}```\n",
    "account.json": json.dumps({"text": "x", "key": f"-----BEGIN PRIVATE KEY-----\n{BODY}"}),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = os.umask(0o022)
    yield
    os.umask(usual)


def write(name, content=None):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list):
        content = "".join(json.dumps(record) + "\n" for record in content)
    path.write_text(f"words about {name}" if content is None else content)
    return path


def rows(count):
    return [{"id": f"r{n}", "text": f"row word{n}"} for n in range(count)]


def build(source="docs", **options):
    return Retriever.build(source, "index", **{"method": "bm25"} | options)


def files_holding(word, folder="index"):
    return [file.name for file in Path(folder).iterdir() if word.encode() in file.read_bytes()]


def open_to_others(folder="index"):
    return [path for path in (Path(folder), *Path(folder).iterdir()) if path.stat().st_mode & 0o077]


def test_private_keys_are_skipped_and_counted(caplog):
    for name, content in KEYS.items():
        write(f"docs/{name}", content)
    write("docs/manual.md", "Paste -----BEGIN PRIVATE KEY----- and what follows it.")
    assert build(no_ignore=True).ids() == ["manual.md"]
    assert "skipped 6" in caplog.text and "a private key" in caplog.text
    assert build([Path("docs/id_rsa"), Path("docs/notes.md")]).ids() == ["notes.md"]


def test_sync_drops_what_has_become_ignored_and_keeps_what_was_named(hdilr):
    write("docs/a.txt"), write("docs/b.txt"), write("docs/.c.txt"), write("shelf/d.txt")
    Path("docs/linked").symlink_to("../shelf")
    search = build([Path("docs"), Path("docs/linked")])
    search.add("docs/.c.txt")
    write("docs/.gitignore", "b.txt"), write("shelf/e.txt")
    search.sync()
    assert sorted(search.ids()) == [".c.txt", "a.txt", "linked/d.txt", "linked/e.txt"]
    assert hdilr("index", "docs", "--no-ignore").code == hdilr("sync").code == 0
    assert Retriever.open(".hdilr").ids() == ["a.txt", "b.txt"]


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_ignores_an_index_and_its_backup():
    build(write("docs/a.txt").parent).backup("copy")
    subprocess.run(["git", "init", "-q"], check=True)
    seen = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    assert seen.split() == ["docs/a.txt"]


@pytest.mark.parametrize("private", ["docs/sub/b.txt", "docs/sub", "docs", "synonyms.txt"])
def test_the_index_and_its_copies_are_no_more_readable_than_the_sources(private):
    write("docs/a.txt"), write("docs/sub/b.txt"), write("synonyms.txt", "couch, sofa")
    Path(private).chmod(0o700)
    search = build(synonyms="synonyms.txt")
    search.add(["more words"]), search.learn(), search.backup("copy"), search.save_model("model")
    assert {path.name for path in (*open_to_others(), *open_to_others("copy"))} <= {".gitignore"}
    assert not Path("model").stat().st_mode & 0o077


def test_an_index_is_closed_only_once_a_private_file_is_in_it():
    write("docs/a.txt"), write("docs/id_rsa", KEYS["id_rsa"]).chmod(0o600)
    search = build()
    assert Path("index").stat().st_mode & 0o005 == 0o005
    Path("docs/a.txt").chmod(0o640)
    assert not search.sync()
    assert Path("index").stat().st_mode & 0o777 == 0o750
    write("b.txt").chmod(0o600)
    search.add("b.txt")
    assert not open_to_others()


def test_a_moved_folder_keeps_its_options_and_what_was_added(hdilr):
    write("help/a.txt", "a couch"), write("help/drafts/b.txt"), write("extra/c.txt")
    options = ["--exclude", "drafts/", "--synonyms", write("s.txt", "couch, sofa"), "--split", 50]
    hdilr("index", "help", *options)
    hdilr("add", write("new.jsonl", rows(1)), "extra")
    Path("new.jsonl").unlink(), Path("help").rename("moved")
    said = hdilr("index", "moved").err
    search = Retriever.open(".hdilr")
    assert "'r0'" in said and "--exclude" in said
    assert (search.ids(), search.info()["split"]) == (["a.txt", "extra/c.txt", "r0"], 50)
    assert search.search("sofa")[0].id == "a.txt"
    hdilr("index", "moved", "--exclude", "")
    assert "drafts/b.txt" in search.ids() and not search.sync()
    assert "'r0'" in hdilr("index", "moved", "--fresh").err
    assert not search.search("sofa") and not search.get("r0")
    assert search.add(next(Path(".hdilr").glob("rescued-*"))).added == ["r0"]


def test_what_a_new_index_has_no_place_for_is_rescued(caplog):
    search = build(write("docs/t.jsonl", rows(2)).parent, exclude="*.txt", language="de")
    search.add({"id": "r0", "text": "an edit"})
    build()
    search.add({"id": "new", "text": "the only copy"})
    write("other/a.md"), write("other/b.txt")
    build("other")
    assert (search.ids(), search.info()["language"]) == (["a.md"], "en")
    search.add(list(Path("index").glob("rescued-*")))
    assert [search.get(id).text for id in ("r0", "new")] == ["an edit", "the only copy"]


@pytest.mark.parametrize("way", ["touch", "chmod", "rewrite", "add first"])
def test_the_same_bytes_change_nothing(way):
    path = write("docs/t.jsonl", rows(4))
    search = build()
    if way == "add first":
        search.add(write(path, rows(5)))
    search.remove("r0"), search.add({"id": "r1", "text": "an edit"})
    if way == "rewrite":
        write("copy", path.read_text()).replace(path)
    else:
        path.chmod(0o600) if way == "chmod" else os.utime(path, (1, 1))
    assert not search.sync()


def test_an_added_version_goes_when_the_file_has_its_old_bytes_again():
    search = build(write("docs/t.jsonl", rows(2)).parent)
    search.add(write("docs/t.jsonl", [{"id": "r0", "text": "an edit"}]))
    write("docs/t.jsonl", rows(2))
    assert search.sync().replaced == ["r0"]


def pdf(text):
    content = f"BT /F1 12 Tf 20 100 Td ({text}) Tj ET" if text else ""
    return f"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 400 200] /Contents 4 0 R /Resources
<</Font <</F1 <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>> >> >> >> endobj
4 0 obj <</Length {len(content)}>> stream
{content}
endstream endobj
trailer <</Root 1 0 R>>"""


@pytest.mark.parametrize(
    ("sources", "new"),
    [(["docs"], pdf("")), (["docs/a.pdf", "docs/b.txt"], pdf("")), (["docs"], "%PDF-1.4 cut off")],
    ids=["no text", "named", "damaged"],
)
def test_a_file_that_has_lost_its_text_goes_until_it_is_back(sources, new):
    write("docs/a.pdf", pdf("The old terms of the warranty")), write("docs/b.txt")
    search = build(list(map(Path, sources)))
    write("docs/a.pdf", new)
    assert search.sync().removed == ["a.pdf"]
    write("docs/a.pdf", pdf("The old terms of the warranty"))
    assert search.sync().added == ["a.pdf"]


@pytest.mark.parametrize("emptied", ["docs", "docs/mount", "docs/t.jsonl"])
def test_sync_refuses_a_place_that_is_suddenly_empty(emptied, hdilr):
    for n in range(12):
        write(f"docs/mount/{n % 3}/{n}.txt"), write("docs/t.jsonl", rows(12))
    search = build()
    Path(emptied).rename("away")
    write(emptied, "") if "." in emptied else Path(emptied).mkdir()
    refusal = hdilr("sync", "--index", "index")
    assert refusal.code == 1 and f"{emptied} has lost all" in refusal.err
    assert len(search.ids()) == 24
    assert hdilr("sync", "--index", "index", "--force").code == 0
    assert len(search.ids()) == (0 if emptied == "docs" else 12)


def test_sync_follows_a_folder_whose_files_were_moved_ignored_or_deleted_with_it():
    for folder in ("moved", "ignored", "deleted", "kept"):
        for n in range(12):
            write(f"docs/{folder}/{n}.txt")
    search = build()
    Path("docs/moved").rename("docs/new"), Path("docs/moved").mkdir()
    write("docs/.gitignore", "ignored/*"), shutil.rmtree("docs/deleted")
    assert len(search.sync().removed) == 36


@pytest.mark.parametrize("copy", ["a.txt", "z.txt"])
@pytest.mark.parametrize("then", ["nothing", "renamed", "restored", "renamed at once"])
def test_a_rule_on_a_deleted_copy_never_passes_to_the_original(copy, then):
    original = write("docs/m.txt", "late parcel")
    write(f"docs/{copy}", "late parcel"), write("docs/other.txt")
    search = build()
    search.hide("parcel", copy), search.add_feedback("late", copy, False)
    Path("docs", copy).unlink()
    if then != "renamed at once":
        search.sync()
    if then == "restored":
        original.unlink(), search.sync(), write(original, "late parcel")
    elif then != "nothing":
        original.rename("docs/n.txt")
    search.sync()
    assert len(search.search("parcel")) == 1
    assert search.feedback() == {"late": {copy: 0}}


def test_a_rule_does_not_pass_to_a_variant_with_the_same_text():
    search = build([{"id": "red", "text": "a mug", "colour": "red"}, "a plate"])
    search.hide("mug", "red"), search.remove("red")
    search.add({"id": "blue", "text": "a mug", "colour": "blue"})
    assert search.search("mug")[0].id == "blue"


@pytest.mark.parametrize("size", [30, 1500], ids=["plain", "compressed"])
def test_erasing_leaves_nothing_of_a_removed_document_in_any_file(size, hdilr):
    rng = random.Random(0)
    others = [" ".join(f"word{rng.randrange(900)}" for _ in range(100)) for _ in range(size)]
    secret = {"id": "zqid", "title": "Zqtitle", "text": "zqword " * 400, "owner": "zqowner"}
    clicks = [("word1", ["zqid", "1"], ["1"]), ("zqword", ["zqid"], ["zqid"])]
    search = Retriever.build([secret, *others], "index", clicks=clicks, rank=8)
    search.add_feedback("zqword", "zqid", True), search.add_feedback("word2", "2", True)
    search.pin("zqtitle", "zqid"), search.learn()
    search.remove("zqid")
    assert files_holding("zqword")
    assert hdilr("learn", "--erase", "--index", "index").code == 0
    for word in ("zqid", "Zqtitle", "zqtitl", "zqword", "zqowner"):
        assert files_holding(word) == []
    assert (search.search("word2")[0].id, search.check()) == ("2", [])
    search.remove(search.ids()), search.learn(erase=True)
    assert files_holding("word1") == search.search("word1") == []


def test_a_skipped_field_reaches_no_file_of_the_index(hdilr):
    product = {"id": "a", "title": "mug", "text": "blue", "Cost": "zqxj1", "by": [{"fee": "zqxj2"}]}
    write("docs/p.jsonl", [product]), write("docs/b.md", "---\ncost: zqxj3\n---\n# Plates\n")
    write("docs/t.csv", "id,description,summary\nc,zqxj4,cups\n")
    write("docs/u.csv", "name,maker,cost\nspoon,Acme Ltd,about zqxj6 pounds\n")
    skipped = [f"--skip-field={name}" for name in ("cost", "by.fee", "description", "cots")]
    assert "no document has a field 'cots'" in hdilr("index", "docs", *skipped).err.lower()
    search = Retriever.open(".hdilr")
    search.add([product | {"id": "d"}, Document("e", "bowls", metadata={"cost": "zqxj5"})])
    hdilr("index", "docs")
    assert len(search.ids()) == 6 and search.search("cups")
    assert not any(files_holding(f"zqxj{n}", ".hdilr") for n in range(1, 7))
    with pytest.raises(UsageError, match="another option uses"):
        search.learn(boost="cost")


@pytest.mark.parametrize("path", [None, "index"])
def test_the_writes_of_one_process_queue(path):
    search = Retriever.build(["the first"], path)

    def work(n):
        own = Retriever.open(path) if path and n % 2 else search
        own.add({"id": f"new{n}", "text": f"word{n}"}), own.pin("words", f"new{n}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert (len(search.ids()), len(search.pins())) == (9, 8)


def test_a_write_within_a_write_is_refused_and_does_not_hang():
    search = build(["the first"])
    with pytest.raises(BusyError):
        search.add(str(search.add(["within"])) for _ in range(2))
