import os
import random
import shutil
import subprocess
from itertools import product
from pathlib import Path

import pytest

import corpora
from corpora.errors import InputError, UsageError
from corpora.folders import list_files, supervision_hint
from corpora.skipped import Skipped
from corpora.supervision.clicks import read_clicks
from corpora.supervision.judgments import read_qrels
from corpora.supervision.pairs import read_pairs
from corpora.supervision.queries import read_queries


def ids(*sources, **options):
    return [file.id for file in list_files(sources, skipped=Skipped(), **options)]


def test_ids_are_paths_from_the_root_in_a_stable_order(write, tmp_path):
    for name in ("docs/b.txt", "docs/a/annual report.md", "more/c.txt"):
        write(name, "words")
    docs, more = tmp_path / "docs", tmp_path / "more"
    assert ids(docs) == ["a/annual report.md", "b.txt"]
    assert ids(docs, docs / "a", docs / "b.txt", docs) == ids(docs)
    assert ids(more, docs) == ["more/c.txt", "docs/a/annual report.md", "docs/b.txt"]


def test_a_later_addition_gets_the_id_that_indexing_would_give(write, tmp_path, monkeypatch):
    file, other = write("docs/a/x.txt", "words"), write("more/c.txt", "words")
    docs = tmp_path / "docs"
    (tmp_path / "link").symlink_to(docs)
    monkeypatch.chdir(docs / "a")
    for source in (file, file.parent, "x.txt", ".", "../a/x.txt", tmp_path / "link/a/x.txt"):
        assert ids(source, roots=[docs]) == ["a/x.txt"]
    assert ids(file, roots=[docs, other.parent]) == ["docs/a/x.txt"]
    assert ids(other, roots=[docs]) == ["c.txt"]
    assert ids(other.parent, roots=[docs]) == ["more/c.txt"]


def test_two_roots_with_one_name_are_refused(write):
    with pytest.raises(UsageError, match="same name"):
        ids(write("a/docs/x.txt", "").parent, write("b/docs/x.txt", "").parent)


def test_a_missing_path_is_named():
    with pytest.raises(InputError, match=r"^no/such: no such file or directory$"):
        ids("no/such")


def test_clutter_is_skipped_with_one_line(write, read, skipped, tmp_path):
    write("a/kept.txt", "words")
    clutter = {
        ".git": write(".git/config", "words").parent,
        "old": write("old/index.sqlite", "").parent,
        "photo": write("photo.JPG", "words"),
        "blob": write("blob\n.dat", bytes(range(256))),
        "qrels": write("qrels.tsv", "1\t2\t1"),
        "loop": tmp_path / "a/loop",
        "twin": tmp_path / "0-twin",
        "broken": tmp_path / "broken.txt",
        "self": tmp_path / "self",
        "fifo": tmp_path / "fifo.txt",
    }
    clutter["loop"].symlink_to(tmp_path)
    clutter["twin"].symlink_to(tmp_path / "a")
    clutter["broken"].symlink_to(tmp_path / "gone")
    clutter["self"].symlink_to(clutter["self"])
    os.mkfifo(clutter["fifo"])
    assert [d.id for d in read(tmp_path)] == ["a/kept.txt"]
    assert skipped.paths == set(clutter.values())
    assert skipped.summary().startswith("skipped 10: ")
    assert skipped.summary().isprintable()


def test_the_index_being_built_is_left_out(write, tmp_path):
    write("a.txt", "words")
    assert ids(tmp_path, index_folder=write("index/terms.txt", "x").parent) == ["a.txt"]


TREE = ["a.md", "b.txt", "drafts/c.md", "guide/d.md", "guide/drafts/e.txt"]


@pytest.mark.parametrize(
    ("include", "exclude", "expected"),
    [
        (["*.md"], [], ["a.md", "drafts/c.md", "guide/d.md"]),
        (["*.{md,txt}"], ["drafts"], ["a.md", "b.txt", "guide/d.md"]),
        ([], ["/drafts/", "*.txt", "!e.txt"], ["a.md", "guide/d.md", "guide/drafts/e.txt"]),
        (["guide"], [], ["guide/d.md", "guide/drafts/e.txt"]),
        (["./guide/*.md", "**/b.*"], [], ["b.txt", "guide/d.md"]),
        (["!*.md"], ["guide/**"], ["b.txt"]),
        ([".github/**"], [], [".github/f.md"]),
    ],
)
def test_globs_choose_files_as_in_gitignore(write, tmp_path, include, exclude, expected):
    for name in (*TREE, ".github/f.md", "node_modules/g.md"):
        write(name, "words")
    assert ids(tmp_path, include=include, exclude=exclude) == expected


def test_globs_count_from_the_source_folder_and_spare_named_files(write, tmp_path, skipped):
    for name in TREE:
        write(name, "words")
    later = ids(tmp_path / "guide", roots=[tmp_path], exclude=["guide/drafts"])
    assert later == ["guide/d.md"]
    assert ids(tmp_path / "b.txt", exclude=["*.txt"]) == ["b.txt"]
    list_files([tmp_path], exclude=["*.txt"], skipped=skipped)
    assert skipped.summary() == ""


def test_a_broken_glob_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match="--exclude takes patterns"):
        ids(tmp_path, exclude=["drafts\\"])


def test_an_unreadable_file_is_skipped_unless_named(write, read, skipped, monkeypatch):
    path = write("secret.txt", "words")

    def denied(*_):  # file modes do not stop root, who may be running the tests
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "open", denied)
    assert read(path.parent) == []
    assert "secret.txt (permission denied)" in skipped.summary()
    with pytest.raises(InputError, match=r"secret\.txt: permission denied"):
        read(path)


def test_names_that_are_not_utf8_give_distinct_encodable_ids(write, tmp_path):
    try:
        write(os.fsdecode(b"caf\xe8.txt"), "a"), write(os.fsdecode(b"caf\xe9.txt"), "b")
    except OSError:
        pytest.skip("this file system only takes UTF-8 names")
    assert ids(tmp_path) == [r"caf\xe8.txt", r"caf\xe9.txt"]


def test_in_a_beir_folder_only_the_corpus_holds_documents(write, read, skipped, tmp_path):
    write("corpus.jsonl", '{"_id": "d", "text": "a"}')
    for name in ("queries.jsonl", "qrels/test.tsv", "qrels/train.tsv", "SOURCE.txt"):
        write(name, '{"_id": "q", "text": "a"}')
    assert [d.id for d in read(tmp_path)] == ["d"]
    assert skipped.summary() == ""
    assert supervision_hint([tmp_path]).endswith(f"--qrels {tmp_path}/qrels/train.tsv")
    write("notes.md", "words")
    read(tmp_path)
    assert "notes.md (beside corpus.jsonl" in skipped.summary()


def test_sub_folders_are_not_suggested_as_labels(write, tmp_path):
    write("a/x.txt", "words"), write("b/y.txt", "words")
    assert supervision_hint([tmp_path, "-"]) is None


def test_the_samples_supervision_names_its_documents(read, skipped):
    home = Path(corpora.__file__).parent
    known = {document.id for document in read(home / "sample") if document.title}
    assert (len(known), skipped.summary()) == (44, "")
    judged = home / "sample-judgments"
    qrels = read_qrels(judged / "qrels.tsv")
    assert list(qrels) == list(read_queries(judged / "queries.jsonl"))
    assert {id_ for row in qrels.values() for id_ in row} <= known
    assert {id_ for pair in read_pairs(judged / "pairs.csv") for id_ in pair[:2]} == known
    assert {id_ for search in read_clicks(judged / "clicks.jsonl") for id_ in search.shown} <= known


NAMES = ["a.md", "b.txt", "keep.md", "x y.md", "[1].md"]
FOLDERS = ["", "docs/", "docs/old/", "docs/old/docs/", "src/", "src/a.md.d/"]
PATTERNS = r"""
    * */ ** **/ *.md *.txt docs docs/ /docs /docs/ docs/* docs/** docs/**/ docs/*/ docs/keep.md
    docs/old docs/old/** **/docs **/docs/** docs/**/a.md **/old/**/*.md /*.md /* */*.md a.* keep.md
    ?.md [ab].* [!a].* [^a-c]* [[:alpha:]].txt \[1].md x?y.md *.m*d* src/*/b.txt d**s ***/b.txt
""".split()  # noqa: SIM905


def git(folder, *arguments):
    command = ["git", "-c", "core.excludesFile=", "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def untracked(folder, *options):
    names = git(folder, "ls-files", "-zo", *options).split("\0")
    return sorted(name for name in names if name and ".gitignore" not in name)


def some_patterns(rng):
    return [rng.choice(["", "!"]) + pattern for pattern in rng.sample(PATTERNS, rng.randint(1, 5))]


@pytest.fixture
def repository(write, tmp_path):
    if not shutil.which("git"):
        pytest.skip("git, the oracle, is not installed")
    for folder, name in product(FOLDERS, NAMES):
        write(folder + name, "words")
    git(tmp_path, "init")
    return tmp_path


def test_excludes_leave_out_what_git_does(repository):
    rng = random.Random(0)
    known = [["docs/**", "!docs/keep.md"], ["*", "!*/", "!*.md"], ["docs/", "!docs/keep.md"]]
    for patterns in [*known, *(some_patterns(rng) for _ in range(300))]:
        expected = untracked(repository, *(f"--exclude={pattern}" for pattern in patterns))
        assert sorted(ids(repository, exclude=patterns)) == expected, patterns


def test_gitignore_files_at_every_level_apply_as_in_git(repository, write):
    rng = random.Random(1)
    for _ in range(100):
        for name in (".git/info/exclude", ".gitignore", "docs/.gitignore", "docs/old/.gitignore"):
            write(name, "\r\n".join(["# a.md", "[", *(p + " " for p in some_patterns(rng)[:2])]))
        assert sorted(ids(repository)) == untracked(repository, "--exclude-standard")
        if expected := untracked(repository / "docs", "--exclude-standard"):
            assert sorted(ids(repository / "docs")) == expected
    assert len(ids(repository, no_ignore=True)) == len(FOLDERS) * len(NAMES)


def test_an_ignored_folder_is_read_if_it_is_asked_for(repository, write):
    write(".gitignore", "src/\n*.md\n")
    assert len(ids(repository / "src")) == 2 * len(NAMES)
    assert "src/b.txt" in ids(repository, include=["src/**"])


def test_a_link_brings_in_nothing_that_would_stay_out(write, read, skipped, tmp_path):
    for name in ("d/a.txt", "d/.hidden/b.txt", "d/secret.txt", ".private/c.txt"):
        write(name, "words")
    write("d/.gitignore", "secret.txt")
    targets = [
        "../.private",
        "../.private/c.txt",
        ".hidden",
        ".hidden/b.txt",
        "secret.txt",
        "a.txt",
    ]
    for number, target in enumerate(targets):
        (tmp_path / f"d/link{number}").symlink_to(target)
    assert [document.id for document in read(tmp_path / "d")] == ["a.txt", "link5"]
    assert skipped.summary().startswith("skipped 8: ")
