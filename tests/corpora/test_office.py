import io
import zipfile

import docx
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE

from corpora.errors import InputError
from corpora.records import Document
from tests.corpora.test_documents import code, sections


def saved(file):
    file.save(buffer := io.BytesIO())
    return buffer.getvalue()


def archive(parts):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in parts.items():
            file.writestr(name, content)
    return buffer.getvalue()


def parts_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as file:
        return {name: file.read(name) for name in file.namelist()}


def word_file():
    source = docx.Document()
    source.add_heading("Café hours", 1)
    source.add_paragraph("un").add_run("broken\tword").bold = True
    for cell, text in zip(source.add_table(1, 2).rows[0].cells, ("one", "two"), strict=True):
        cell.text = text
    source.add_heading("End", 2)
    return source


WORD_TEXT = "Café hours\nunbroken\tword\none\ntwo\nEnd"


@pytest.mark.parametrize("name", ["a.docx", "a.doc", "a"])
def test_word_gives_paragraphs_and_tables_in_order(write, read, name):
    assert read(write(name, saved(word_file()))) == [Document(name, WORD_TEXT, "Café hours")]


def test_word_gives_each_header_and_footer_once_and_parts_superscripts(write, read):
    source = docx.Document()
    source.add_paragraph("warranty").add_run("1").font.superscript = True
    for section in (source.sections[0], source.add_section()):
        section.header.is_linked_to_previous = False
        section.header.paragraphs[0].text = "Quill Ltd"
    source.sections[0].footer.paragraphs[0].text = "Ref 7"
    assert read(write("a.docx", saved(source)))[0].text == "warranty 1\nQuill Ltd\nRef 7"


def test_word_headings_are_known_by_their_styles_names_in_any_language(write, read):
    source = word_file()
    source.styles.add_style("Kapitel", WD_STYLE_TYPE.PARAGRAPH).base_style = source.styles[
        "Heading 3"
    ]
    source.styles.add_style("Source Code", WD_STYLE_TYPE.PARAGRAPH)
    source.add_paragraph("Own", "Kapitel")
    source.add_paragraph("if a:", "Source Code"), source.add_paragraph("  b()", "Source Code")
    german = {
        name: content.replace(b'"Heading', b'"berschrift')
        for name, content in parts_of(saved(source)).items()
    }
    (document,) = read(write("a.docx", archive(german)))
    assert document.title == "Café hours"
    assert sections(document) == [
        ("Café hours", 1, "café-hours"),
        ("End", 2, "end"),
        ("Own", 3, "own"),
    ]
    assert code(document) == ["if a:\n  b()"]


def test_words_main_part_may_have_any_name(write, read):
    renamed = {
        name.replace("document.xml", "main.xml"): content.replace(b"/document.xml", b"/main.xml")
        for name, content in parts_of(saved(word_file())).items()
    }
    assert read(write("a.docx", archive(renamed)))[0].text == WORD_TEXT


@pytest.mark.parametrize(
    ("name", "chunk", "text"),
    [
        ("c.html", "<html><p>crème <b>brûlée</b>", "crème brûlée"),
        ("c.mht", "MIME-Version: 1.0\nContent-Type: text/html\n\n<p>flan</p>", "flan"),
        ("c.txt", "plain".encode("utf-16"), "plain"),
        ("c.docx", saved(word_file()), WORD_TEXT),
    ],
    ids=["html", "mht", "txt", "docx"],
)
def test_a_file_embedded_in_word_is_read_in_its_place(write, read, name, chunk, text):
    parts = parts_of(saved(word_file()))
    link = f'<Relationship Id="c" Type="x/aFChunk" Target="/word/{name}"/></Relationships>'
    links, main = "word/_rels/document.xml.rels", "word/document.xml"
    parts[links] = parts[links].replace(b"</Relationships>", link.encode())
    parts[main] = parts[main].replace(b"<w:body>", b'<w:body><w:altChunk r:id="c"/>')
    document = read(write("a.docx", archive({**parts, f"word/{name}": chunk})))[0]
    assert document.text == f"{text}\n{WORD_TEXT}"


def test_each_slide_is_a_page_with_its_title_groups_tables_and_notes(write, read):
    deck = pptx.Presentation()
    first, _, last = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (1, 6, 5))
    first.shapes.title.text, first.placeholders[1].text = "Plans", "grow\vfast"
    first.notes_slide.notes_text_frame.text = "speak up"
    last.shapes.title.text = "Costs"
    last.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "grouped"
    last.shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = "cell"
    (document,) = read(write("a.pptx", saved(deck)))
    text = "Plans\ngrow\nfast\nspeak up\nCosts\ngrouped\ncell"
    assert document == Document("a.pptx", text, "Plans", pages=(0, 25, 25))
    assert sections(document) == [("Plans", 1, "plans"), ("Costs", 1, "costs")]


def opendocument(kind, body, **more):
    names = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("o", "t", "s", "d"))
    styles = '<s:style s:name="T1"><s:text-properties s:text-position="super 58%"/></s:style>'
    content = (
        f"<o:document-content {names}><o:automatic-styles>{styles}</o:automatic-styles>"
        f"<o:body><o:{kind}>{body}</o:{kind}></o:body></o:document-content>"
    )
    kind = f"application/vnd.oasis.opendocument.{kind}"
    return archive({"mimetype": kind, "content.xml": content, **more})


def test_opendocument_text_gives_headings_notes_and_footers(write, read):
    body = (
        "<t:tracked-changes><t:p>deleted</t:p></t:tracked-changes>"
        '<t:h t:outline-level="1">Café</t:h><t:list><t:p>un<t:span>broken</t:span><t:s/>word'
        "<t:note><t:note-citation>1</t:note-citation><t:note-body><t:p>note</t:p></t:note-body>"
        '</t:note> warranty<t:span t:style-name="T1">2</t:span></t:p></t:list>'
        '<t:h t:outline-level="2">Run</t:h><t:p t:style-name="Preformatted_20_Text">ls</t:p>'
    )
    styles = "<styles><master-page><footer><p>Quill Ltd</p></footer></master-page></styles>"
    (document,) = read(write("a.odt", opendocument("text", body, **{"styles.xml": styles})))
    assert document.text == "Café\nunbroken word warranty 2\nnote\nRun\nls\nQuill Ltd"
    assert sections(document) == [("Café", 1, "café"), ("Run", 2, "run")]
    assert (document.title, code(document)) == ("Café", ["ls"])


def test_opendocument_slides_are_pages(write, read):
    title = '<d:frame d:class="title"><t:p>A</t:p></d:frame>'
    slide = f"<d:page><d:frame><t:p>b</t:p></d:frame>{title}</d:page>"
    found = read(write("a.odp", opendocument("presentation", slide * 2)))
    assert found == [Document("a.odp", "A\nb\nA\nb", "A", pages=(0, 4))]


BOOK = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container><rootfile full-path="b/book.opf"/></container>',
    "b/book.opf": (
        '<package xmlns:dc="urn:dc"><metadata><dc:title>Tides</dc:title>'
        "<dc:creator>Ann</dc:creator>"
        '</metadata><manifest><item id="z" href="z%201.xhtml" media-type="application/xhtml+xml"/>'
        '<item id="a" href="a.xhtml" media-type="application/xhtml+xml"/></manifest>'
        '<spine><itemref idref="z"/><itemref idref="a"/></spine></package>'
    ),
    "b/a.xhtml": '<html><head><title/></head><body><h2 id="two">Ebb</h2><p>out</p></body></html>',
    "b/z 1.xhtml": "<html><body><h1>Flow</h1><p>marée</p></body></html>",
}


def test_a_book_is_read_in_the_order_of_its_spine(write, read):
    (document,) = read(write("a.epub", archive(BOOK)))
    assert document == Document("a.epub", "Flow\nmarée\nEbb\nout", "Tides", {"author": "Ann"})
    assert sections(document) == [("Flow", 1, "flow"), ("Ebb", 2, "two")]


def test_a_chapter_may_use_what_only_xml_allows(write, read):
    chapter = "<html><body><noscript/><h2/><p><![CDATA[a <b> & c]]></p><script/>end</body></html>"
    (document,) = read(write("a.epub", archive(BOOK | {"b/a.xhtml": chapter})))
    assert document.text == "Flow\nmarée\na <b> & c\nend"


def test_a_locked_book_says_so(write, read):
    lock = {"META-INF/encryption.xml": '<e><CipherReference URI="b/a.xhtml"/></e>'}
    with pytest.raises(InputError, match="locked by DRM"):
        read(write("a.epub", archive(BOOK | lock)))


SUFFIXES = ["docx", "pptx", "xlsx", "ods", "odt", "epub"]


@pytest.mark.parametrize("suffix", [*SUFFIXES, "parquet", "ipynb"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut off", archive({"a": "b"})], ids=len)
def test_a_damaged_file_is_named_and_skipped(write, read, skipped, tmp_path, suffix, content):
    write(f"a.{suffix}", content), write("b.txt", "words")
    assert [document.id for document in read(tmp_path)] == ["b.txt"]
    assert f"a.{suffix} (" in skipped.summary()


def test_no_archive_may_swell_past_the_limit(write, read):
    swollen = archive({"a.xml": b" " * 40_000_000, "b.xml": b" " * 40_000_000})
    for suffix in SUFFIXES:
        with pytest.raises(InputError, match="unpacks to more than 64 MiB"):
            read(write(f"a.{suffix}", swollen))
