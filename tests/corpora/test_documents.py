import io
import mailbox
import sys
from email.message import EmailMessage

import docx
import pytest

from corpora.errors import InputError, MissingExtraError
from corpora.records import Document


def pdf(pages, trailer=""):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for n, text in enumerate(pages):
        content = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents {5 + 2 * n} 0 R"
            "/Resources<</Font<</F 3 0 R>>>>>>"
        )
        objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF\n"


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>/ID[(a)(a)]"


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("a.md", "```sh\n# a comment\n```\n\n## Using C# ##\nwords", "Using C#"),
        ("a.md", "Refunds\n=======\n\n# Later\n", "Refunds"),
        ("a.md", "#hashtag and words", ""),
        ("a.rst", ".. _label:\n\n=======\nRefunds\n=======\n\nwords", "Refunds"),
        ("a.txt", "# not a heading\n<script>[bold]\x1b[31m", ""),
        ("a.txt", "From here on, words.\nNote: more", ""),
        ("a.txt", "", ""),
    ],
)
def test_text_is_kept_as_written_and_titled_by_its_heading(write, read, name, text, title):
    assert read(write(name, text)) == [Document(name, text, title)]


def test_front_matter_is_metadata_and_is_not_searched(write, read):
    text = '---\ntitle: "A: b"\nyear: 2020\ntags: [x, y]\nby:\n  - Ann\n---\nwords'
    metadata = {"year": "2020", "tags": ["x", "y"], "by": ["Ann"]}
    assert read(write("a.md", text)) == [Document("a.md", "words", "A: b", metadata)]


def test_html_gives_the_text_that_a_reader_sees(write, read):
    page = (
        "<title>Caf&eacute;\n hours</title><style>p {}</style><script src='x'/>"
        f"<script>{'if(a<b);' * 20_000}</script><!-- hidden --><h1>Open</h1>"
        "<p>un<b>broken</b>\nword<br>&lt;script&gt;<table><tr><td>one<td>two</table>"
    )
    text = "Open\nunbroken word\n<script>\none\ntwo"
    assert read(write("a.html", page)) == [Document("a.html", text, "Café hours")]


@pytest.mark.parametrize("encoding", ["koi8-r", "utf-8"])
def test_a_pages_declared_encoding_counts_unless_it_is_stale(write, read, encoding):
    page = '<meta charset="koi8-r"><h1>Да</h1>'.encode(encoding)
    assert read(write("a.htm", page)) == [Document("a.htm", "Да", "Да")]


def test_a_pdf_knows_where_its_pages_start(write, read):
    (document,) = read(write("a.pdf", pdf(["first page", "", "third page"])))
    ends = (*document.pages[1:], None)
    pages = [document.text[a:b].strip() for a, b in zip(document.pages, ends, strict=True)]
    assert pages == ["first page", "", "third page"]


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("a.pdf", pdf([""]), "scanned"),
        ("a.pdf", pdf(["secret"], LOCK), "locked"),
        ("a.pdf", "%PDF-1.4 cut off", "damaged"),
        ("a.docx", "PK\x03\x04 cut off", "damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "locked"),
    ],
    ids=lambda value: value[:8],
)
def test_a_file_with_no_readable_text_is_named(write, read, skipped, name, content, why):
    path = write(name, content)
    with pytest.raises(InputError, match=f"{name}: no readable text.*{why}"):
        read(path)
    assert read(path.parent) == []
    assert f"{name} (no readable text" in skipped.summary()


def test_a_missing_extra_names_the_install_command(write, read, skipped, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    path = write("a.pdf", pdf(["words"]))
    assert read(path.parent) == []
    assert "pip install '.[files]'" in skipped.summary()
    with pytest.raises(MissingExtraError, match=r"a\.pdf: .*pip install"):
        read(path)


def test_word_gives_paragraphs_and_tables_in_order(write, read):
    source = docx.Document()
    source.add_heading("Café hours", 1)
    source.add_paragraph("un").add_run("broken\tword").bold = True
    for cell, text in zip(source.add_table(1, 2).rows[0].cells, ("one", "two"), strict=True):
        cell.text = text
    source.add_paragraph("end")
    source.save(saved := io.BytesIO())
    text = "Café hours\nunbroken\tword\none\ntwo\nend"
    assert read(write("a.docx", saved.getvalue())) == [Document("a.docx", text, "Café hours")]


def message(subject, body):
    mail = EmailMessage()
    mail["Subject"], mail["From"] = subject, "Zoë <zoe@example.com>"
    mail["Date"] = "Tue, 03 Mar 2020 10:00:00 +0100"
    mail.set_content(body, charset="iso-8859-1", cte="quoted-printable")
    return mail


@pytest.mark.parametrize("name", ["a.eml", "1583226000.M1.host"])
def test_a_message_gives_its_plain_body_and_its_headers(write, read, name):
    subject = "Re: für Müller, " + "東京" * 30
    mail = message(subject, "Le café")
    mail.add_alternative("<p>the same again</p>", subtype="html")
    mail.add_attachment("attached", filename="a.txt")
    metadata = {"from": "Zoë <zoe@example.com>", "date": "2020-03-03T10:00:00+01:00"}
    assert read(write(name, mail.as_bytes())) == [Document(name, "Le café", subject, metadata)]


def test_a_malformed_html_message_is_still_read(write, read):
    raw = (
        b"Subject: caf\xe9\r\nDate: soon\r\nContent-Type: text/html; charset=nonsense\r\n\r\n"
        b"<style>p {}</style><p>a &amp; <b>b</b></p>&#" + b"9" * 5000
    )
    assert read(write("a.eml", raw)) == [
        Document("a.eml", "a & b\n\ufffd", "café", {"date": "soon"})
    ]


def test_a_mailbox_gives_each_message(tmp_path, read):
    box = mailbox.mbox(tmp_path / "Inbox")
    bodies = [f"body {n}\n\nFrom here on\n" + "filler\n" * 500 + "end" for n in range(200)]
    for n, body in enumerate(bodies):
        box.add(message(f"s{n}", body))
    box.close()
    found = [(d.id, d.title, d.text) for d in read(tmp_path)]
    assert found == [(f"Inbox#{n + 1}", f"s{n}", body) for n, body in enumerate(bodies)]


def test_smart_records_are_read_without_their_citations(write, read):
    text = ".I 01\n.T\nA\ntitle\n.A\nAnn\n.W\n words\n.5 more\n.X\n1 5 1\n.I 2\n.W\nb\n"
    assert read(write("x.all", text)) == [
        Document("1", "words .5 more", "A title", {"author": "Ann"}),
        Document("2", "b"),
    ]


TREC = (
    "<DOC>\n<DOCNO> AP-1 </DOCNO>\n<HEAD>A title</HEAD><DATE>1988</DATE><IN>code</IN>\n"
    "<TEXT>\n<P>a &amp; b</P>\n</TEXT>\n</DOC>\n<doc><docno>2</docno>bare words</doc>\n"
)


def test_trec_documents_are_read(write, read):
    assert read(write("ap880212", TREC)) == [
        Document("AP-1", "a & b", "A title", {"date": "1988"}),
        Document("2", "bare words"),
    ]


@pytest.mark.parametrize("lost", ["</DOC>", "</doc>", "<docno>2</docno>"])
def test_a_trec_record_that_lacks_a_tag_is_an_error(write, read, lost):
    with pytest.raises(InputError, match="ap, line 8"):
        read(write("ap", TREC.replace(lost, "")))


def test_a_spreadsheet_says_what_to_do(write, read):
    with pytest.raises(InputError, match="save it as CSV"):
        read(write("a.xlsx", b"PK\x03\x04\x14\x00"))
