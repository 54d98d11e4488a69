"""Sound files from real programs. In each, whatever says "secret" or "withdrawn" is hidden."""

from pathlib import Path

import pytest

from corpora.records import Document
from tests.corpora.test_office import archive, parts_of

FILES = Path(__file__).parent / "files"
DECK = "Sales\nWholesale\nLisbon\nPorto\nspeak up"


@pytest.mark.parametrize("suffix", ["xlsx", "xlsm", "xlsb", "xls", "ods"])
def test_a_workbook_is_read_as_it_is_shown(read, caplog, suffix):
    name = f"catalogue.{suffix}"
    pans = {"sheet": "Pans", "kind": "iron"}
    crepe = {"zip": "02134", "phone": "555-0100", "price": "9.5", "since": "2024-03-05"}
    wok = {"zip": "90210", "phone": "(212) 555-0199", "price": "1200", "since": "2023-12-01"}
    assert read(FILES / name) == [
        Document("1", "A crêpe pan", "", pans | crepe),
        Document("3", "A wok", "", pans | wok),
        Document(f"{name}#Pots!1", "A stockpot", "", {"sheet": "Pots"}),
    ]
    assert "hidden columns were not read: 'cost'" in caplog.text
    assert "hidden or filtered out were not read: 1" in caplog.text
    assert "the sheet 'Margins' is hidden" in caplog.text


@pytest.mark.parametrize("name", ["deck.odp", "deck.ppsx", "deck.potx"])
def test_slides_give_their_charts_names_and_no_hidden_slide(read, caplog, name):
    (deck,) = read(FILES / name)
    assert (deck.title, deck.text, len(deck.pages)) == ("Sales", DECK, 2)
    assert "hidden" in caplog.text


def test_slides_in_the_strict_form_are_read(write, read):
    usual, strict = b"schemas.openxmlformats.org/%b/2006/", b"purl.oclc.org/ooxml/%b/"
    parts = parts_of((FILES / "deck.ppsx").read_bytes())
    for area in (b"presentationml", b"drawingml", b"officeDocument"):
        parts = {name: data.replace(usual % area, strict % area) for name, data in parts.items()}
    assert read(write("a.pptx", archive(parts)))[0].text == DECK


@pytest.mark.parametrize("name", ["guide.odt", "guide.docx"])
def test_a_field_that_shows_the_title_is_text_and_hidden_text_is_not(read, name):
    text = "Seasoning\nThis is Pan care for a crêpe pan."
    assert read(FILES / name) == [Document(name, text, "Pan care")]


def test_a_book_is_read(read):
    (book,) = read(FILES / "book.epub")
    assert (book.title, book.metadata) == ("Pan care", {"author": "Ann"})
    assert book.text.endswith("Seasoning\nOil a crêpe pan.")


def test_an_accent_that_is_drawn_by_itself_joins_its_letter(read):
    (paper,) = read(FILES / "paper.pdf")
    assert paper.text.startswith("A résumé of Gödel à la française, by ")
    assert "mile Erdős, naïve at the café in Straße." in paper.text
