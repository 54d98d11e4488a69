import gzip
import json
import mailbox
import sys
from email.message import EmailMessage

import pytest

from corpora.errors import InputError, MissingExtraError
from corpora.records import Document


def pdf(pages, trailer="", catalog="", page="", more=()):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for n, text in enumerate(pages):
        lines = text.replace("\n", ") Tj 0 -14 Td (")
        content = f"BT /F 12 Tf 20 150 Td ({lines}) Tj ET"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents {5 + 2 * n} 0 R"
            f"{page}/Resources<</Font<</F 3 0 R>>>>>>"
        )
        objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
    objects += more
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


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("iso-2022-jp", "iso-2022-jp", "東京の倉庫"),
        ("gb2312", "gbk", "朱镕基"),
        ("windows-874", "cp874", "พัสดุ"),
        ("iso-8859-1", "cp1252", "“cœur”"),
        ("x-sjis", "cp932", "①番"),
        ("utf-16", "utf-8", "café"),
    ],
)
def test_a_charset_label_means_what_it_does_in_a_browser(
    write, read, caplog, label, encoding, text
):
    page = f'<meta http-equiv="Content-Type" content="text/html; charset={label}"><p>{text}'
    mail = f"Subject: {text}\nContent-Type: text/plain; charset={label}\n\n{text}"
    assert read(write("a.html", page.encode(encoding)))[0].text == text
    assert read(write("a.eml", mail.encode(encoding))) == [Document("a.eml", text, text)]
    assert caplog.text == ""


def test_a_superscript_is_no_part_of_its_word(write, read):
    markup = "<p>warranty<sup><a href=#n>1</a></sup>, the 2<sup>nd</sup> H<sub>2</sub>O</p>"
    assert read(write("a.html", markup))[0].text == "warranty 1, the 2nd H2O"
    assert read(write("a.md", markup))[0].text.strip() == "warranty 1, the 2nd H2O"
    mail = read(write("a.eml", f"Content-Type: text/html\n\n{markup}"))[0]
    assert mail.text.replace(" ,", ",") == "warranty 1, the 2nd H2O"


@pytest.mark.parametrize("name", ["a.html", "a.md", "a.xml"])
def test_a_reading_does_not_split_its_word(write, read, name):
    markup = "<ruby>京<rp>(</rp><rt>きょう</rt><rp>)</rp>都<rt>と</rt></ruby>に行く"
    assert read(write(name, markup))[0].text == "京都に行く"


MENU = "<a href=/w>Warranty</a> <a href=/r>Returns</a>"


@pytest.mark.parametrize(
    "page",
    [
        f"<nav>{MENU}</nav><h1>Pans</h1><p>Oil them.</p><footer>© Quill</footer>",
        f"<div>Sale! {MENU}</div><h1>Pans</h1><main><nav>{MENU}</nav>Oil them.</main>Quill",
        f"<header><h1><a href=/>Quill</a></h1>{MENU}</header><h1>Pans</h1><p class=menu>Oil them.",
        f"<div class=has-sidebar><ul id=NavBar><li>{MENU}</ul><h1>Pans</h1>Oil them.</div>",
        f"<main></main><div role=navigation><nav>{MENU}</nav></div><h1>Pans</h1>Oil them.",
    ],
)
def test_a_page_gives_its_main_content_without_its_menus(write, read, page):
    assert read(write("a.html", page)) == [Document("a.html", "Pans\nOil them.", "Pans")]


def test_xml_gives_its_words(write, read):
    feed = (
        '<?xml version="1.0"?><!DOCTYPE rss [<!ENTITY n "news">]><!-- no -->'
        '<rss><title>Caf&#233; &n;</title><item id="7">'
        "<a:body><![CDATA[<p>Salt &amp; pepper</p>]]></a:body><note>1 &lt; 2</note>"
        '<row name="Iron pan" url="http://a.example/b"/></item></rss>'
    )
    text = "Café news\nSalt & pepper\n1 < 2\nIron pan"
    assert read(write("a.xml", feed)) == [Document("a.xml", text, "Café news")]


@pytest.mark.parametrize(
    ("name", "cues"),
    [
        ("a.srt", "1\n{0},000 --> {0},500\n<i>We'll always</i>\n\n2\n{0},500 --> {0},900\nhave 42"),
        (
            "a.vtt",
            "WEBVTT\n\nNOTE no\n\nx\n{0}.000 --> {0}.500 line:0\n \n<v Rick>We'll<{0}.2> always\n\n"
            "{0}.500 --> {0}.900\nWe'll always\nhave 42\n",
        ),
    ],
)
def test_subtitles_are_running_text(write, read, name, cues):
    assert read(write(name, cues.format("00:00:01")))[0].text == "We'll always have 42"


def test_tex_has_letters_in_place_of_their_commands(write, read):
    source = r"G\"{o}del {\'E}mile na\"\i ve Fran\c cois Stra\ss e {\o}l \item \url{a} \\'a"
    text = r"Gödel Émile naïve François Straße øl \item \url{a} \\'a"
    assert read(write("a.tex", source))[0].text == text


def test_a_pdfs_apostrophe_or_backquote_is_no_accent(write, read):
    text = read(write("a.pdf", pdf(["run \\301ls\\301 or don\\302t, a^b"])))[0].text
    assert text.strip() == "run `ls` or don´t, a^b"


def sections(document):
    for heading in document.headings:
        assert heading.start == 0 or document.text[heading.start - 1] == "\n"
    return [
        (document.text[start:].partition("\n")[0], level, anchor)
        for start, level, _, anchor in document.headings
    ]


def code(document):
    return [document.text[start:end] for start, end in document.blocks]


def test_html_has_headings_with_their_anchors_and_code_with_its_lines(write, read):
    page = (
        "<h1>Set <em>up</em></h1>intro<h2 id=own>Own<a href=#own>¶</a></h2>"
        "<section id=sphinx>\n<span id=label></span><h2>In a<br>section</h2>"
        "<pre>\nif a:\n    <b>b</b>()\n</pre></section><a name=old></a> <h3>Old</h3><h2>Set up</h2>"
    )
    (document,) = read(write("a.html", page))
    assert sections(document) == [
        ("Set up", 1, "set-up"),
        ("Own", 2, "own"),
        ("In a section", 2, "sphinx"),
        ("Old", 3, "old"),
        ("Set up", 2, "set-up-1"),
    ]
    assert code(document) == ["if a:\n    b()"]


def test_restructured_text_has_levels_by_first_use_labels_and_code(write, read):
    text = (
        "=====\nGuide\n=====\n\nUse\n===\n\nRun this::\n\n    a\n    ---\n\n    b\n\n"
        ".. _deep_end:\n\nThe ``x`` flag\n--------------\n\n.. code-block:: sh\n\n   ls\n\n"
        "----\n\n.. note::\n\n   prose\n\nUse\n===\n"
    )
    (document,) = read(write("a.rst", text))
    assert [heading[1:] for heading in document.headings] == [
        (1, "Guide", "guide"),
        (2, "Use", "use"),
        (3, "The x flag", "deep-end"),
        (2, "Use", "use-1"),
    ]
    assert code(document) == ["    a\n    ---\n\n    b", "   ls"]


def test_a_notebook_gives_what_a_reader_sees(write, read):
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": ["\x1b[31mhot\x1b[0m\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Salsa\n", "See [this](http://x.example/y)."]},
        {"cell_type": "code", "source": "# jalapeño\nimport os", "outputs": outputs},
        {"cell_type": "markdown", "source": "## Salsa"},
    ]
    cells = [{"metadata": {}, **cell} for cell in cells]
    notebook = {"nbformat": 4, "nbformat_minor": 2, "metadata": {}, "cells": cells}
    (document,) = read(write("a.ipynb", json.dumps(notebook)))
    assert document.text == "# Salsa\nSee this.\n# jalapeño\nimport os\nhot\n## Salsa"
    assert document.title == "Salsa"
    assert sections(document) == [("# Salsa", 1, "salsa"), ("## Salsa", 2, "salsa-1")]
    assert code(document) == ["# jalapeño\nimport os"]


def test_a_hyphen_at_a_lines_end_goes_only_where_the_word_is_known_whole(write, read):
    page = "a water-\nresistant coat in the ware-\nhouse, await-\ning the warehouse van"
    text = read(write("a.pdf", pdf([page])))[0].text
    assert text.strip() == "a water-resistant coat in the warehouse, awaiting the warehouse van"


def test_a_raised_number_in_a_pdf_is_no_part_of_its_word(write, read):
    page = "mp3 warranty) Tj /F 7 Tf 4 Ts (1) Tj /F 12 Tf 0 Ts ( CO) Tj /F 7 Tf -2 Ts (2"
    assert read(write("a.pdf", pdf([page])))[0].text.split() == ["mp3", "warranty", "1", "CO2"]


@pytest.mark.parametrize("catalog", ["/AcroForm<</Fields[6 0 R 7 0 R]>>", ""])
def test_a_filled_form_field_is_text(write, read, catalog):
    widget = "<</Type/Annot/Subtype/Widget/Rect[20 20 200 40]"
    fields = [f"{widget}/FT/Tx/T(name)/V(Zo\\353 Quill)>>", f"{widget}/FT/Btn/T(b)/V/Off/AS/Off>>"]
    form = pdf(["Name:"], catalog=catalog, page="/Annots[6 0 R 7 0 R]", more=fields)
    assert read(write("a.pdf", form))[0].text.strip() == "Name:\nZoë Quill"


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
    mail.add_alternative("<p>Le <b>café</b></p>", subtype="html")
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


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("separator", ["From ", "From - Tue Mar 03 10:00:00 2020"])
def test_thunderbirds_mailbox_gives_each_message(write, read, separator, newline, pack):
    one = separator + "\nX-Mozilla-Status: 0001\nSubject: {}\n\nHello.\n\nFrom now on, {}.\n\n"
    box = (one.format("a", "tea") + one.format("b", "milk")).replace("\n", newline)
    found = [(d.title, d.text.split()) for d in read(write("Inbox", pack(box.encode())))]
    assert found == [
        ("a", ["Hello.", "From", "now", "on,", "tea."]),
        ("b", ["Hello.", "From", "now", "on,", "milk."]),
    ]


def test_words_that_only_the_html_part_has_are_read(write, read):
    mail = message("News", "View this in your browser")
    mail.add_alternative("<p>View this in your browser<p>Kumquats are in", subtype="html")
    text = read(write("a.eml", mail.as_bytes()))[0].text
    assert text == "View this in your browser\n\nKumquats are in"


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


def test_a_trec_records_lead_paragraph_and_caption_are_text(write, read):
    record = (
        "<DOC><DOCNO>1</DOCNO><LP>lead</LP><TEXT>well&hyph;known</TEXT><GRAPHIC>map</GRAPHIC></DOC>"
    )
    assert read(write("wsj", record))[0].text == "lead\nwell-known\nmap"


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.doc", b"\xd0\xcf\x11\xe0", "save it as .docx"),
        ("a.ppt", b"\xd0\xcf\x11\xe0", "save it as .pptx"),
        ("a.msg", b"\xd0\xcf\x11\xe0", "export the mail"),
        ("a.txt", b"{\\rtf1 words}", "save it as .docx"),
        ("a.zip", b"PK\x03\x04", "unpack it"),
        ("a.numbers", b"PK\x03\x04", "save it as .xlsx"),
        ("a.data", b"SQLite format 3" + bytes(99), "export its table"),
        ("a.png", b"\x89PNG" + bytes(99), "OCR"),
        ("a.xls", b"<html><table></table></html>", "save it as .xlsx"),
    ],
)
def test_a_format_that_is_not_read_gets_fitting_advice(write, read, skipped, name, content, advice):
    path = write(name, content)
    with pytest.raises(InputError, match=advice):
        read(path)
    assert read(path.parent) == []
    assert advice in skipped.summary()
