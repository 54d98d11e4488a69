import datetime
import gzip
import io
import sys
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from corpora.errors import InputError
from corpora.records import Document
from tests.corpora.test_office import saved

ROWS = [["id", "title", "text"], ["007", "Café", "Opens\nat nine."], [7.0, 1984, "A novel"]]
CLEAN = [Document("007", "Opens\nat nine.", "Café"), Document("7", "A novel", "1984")]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Help desk export"], [], *ROWS],
        [["Summary"], ["Title:", "Spring"], [], *ROWS],
        [[], [], *([None, None, *row] for row in ROWS)],
        [ROWS[0], [], ROWS[1], [" ", None], ROWS[0], ROWS[2], [], [""]],
        [[" ID ", "Title", "TEXT"], *ROWS[1:]],
    ],
    ids=["plain", "titled", "labelled", "offset", "gaps", "capitals"],
)
def test_a_sheet_gives_the_documents_that_its_csv_would(write, read, rows):
    assert read(write("a.xlsx", saved(workbook(Data=rows, Empty=[]))).parent) == CLEAN


@pytest.mark.parametrize(
    "remark",
    [["Total", "", 12], ["", "Grand total", 12], ["", "", "EUR"], ["Source: our shop", "", ""]],
)
def test_a_row_of_totals_units_or_notes_is_left_out_with_a_note(write, read, caplog, remark):
    rows = [["id", "text", "price"], [1, "Total", 5], remark, [2, "", 7]]
    table = "".join(",".join(map(str, row)) + "\n" for row in rows)
    for path in (write("a.xlsx", saved(workbook(Data=rows))), write("a.csv", table)):
        assert [document.id for document in read(path)] == ["1", "2"]
    assert "a.xlsx, sheet 'Data', row 3" in caplog.text
    assert "left out: 1, the first at" in caplog.text
    assert "a.csv, line 3" in caplog.text
    assert "rows with nothing to search: 1" in caplog.text


def test_a_workbook_or_a_table_under_the_others_name_is_read(write, read):
    assert read(write("a.csv", saved(workbook(Data=ROWS)))) == CLEAN
    assert read(write("a.xls", "id\ttext\n1\twords\n")) == [Document("1", "words")]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (2020.0, "2020"),
        (0, "0"),
        (0.1 + 0.2, "0.3"),
        (4006381333931, "4006381333931"),
        (False, "false"),
        (datetime.date(2024, 4, 13), "2024-04-13"),
        (datetime.datetime(2024, 4, 13), "2024-04-13"),
        (datetime.datetime(2024, 4, 13, 9, 30), "2024-04-13T09:30:00"),
        (datetime.time(9, 30), "09:30:00"),
        (datetime.timedelta(hours=26, minutes=5), "26:05:00"),
    ],
)
def test_numbers_and_dates_are_written_plainly(write, read, value, text):
    book = workbook(Data=[["text", "value"], ["a", value]])
    assert read(write("a.xlsx", saved(book)))[0].metadata == {"value": text}


def test_each_sheet_with_text_is_read_and_the_others_are_named(write, read, caplog):
    figures = [["Totals"], ["region", "amount"], ["north", 1], ["south", 2]]
    book = workbook(A=[["text"], ["a"]], Sums=figures, B=[[], ["body"], ["b"]], Old=ROWS)
    book["Old"].sheet_state = "hidden"
    documents = read(write("a.xlsx", saved(book)))
    assert documents == [
        Document("a.xlsx#A!1", "a", metadata={"sheet": "A"}),
        Document("a.xlsx#B!1", "b", metadata={"sheet": "B"}),
    ]
    assert documents[1].origin.endswith("a.xlsx, sheet 'B', row 3")
    assert "sheet 'Sums' was not read: no text field among 'region', 'amount'" in caplog.text
    assert "the sheet 'Old' is hidden" in caplog.text


def test_a_workbook_with_no_text_field_lists_its_columns(write, read):
    rows = [["Summary"], ["SKU", "Blurb"], [1, "fries"], [2, "boils"]]
    path = write("a.xlsx", saved(workbook(Data=rows)))
    with pytest.raises(InputError, match=r"'SKU', 'Blurb'.*--text-field"):
        read(path)
    assert read(path, id="sku", text=("blurb",))[0] == Document("1", "fries")


def test_a_sheet_with_no_usual_text_field_is_searched_by_its_words(write, read, caplog):
    book = workbook(Data=[["Title", "Author", "Publisher"], ["Dune", "Frank Herbert", "Chilton"]])
    (dune,) = read(write("a.xlsx", saved(book)).parent)
    assert (dune.id, dune.title, dune.text) == ("a.xlsx#1", "Dune", "Frank Herbert\n\nChilton")
    assert "searched: 'Title', 'Author', 'Publisher'" in caplog.text


def test_a_hidden_column_is_read_only_if_it_is_named(write, read):
    book = workbook(Data=[[None, "sku", "cost", "text", "body"], [None, "p1", 4, "secret", "pan"]])
    book["Data"].column_dimensions.group("B", "D", hidden=True)
    path = write("a.xlsx", saved(book))
    assert read(path) == [Document("a.xlsx#1", "pan")]
    assert read(path, id="sku") == [Document("p1", "pan")]


@pytest.mark.parametrize(
    ("mask", "value", "shown"),
    [
        ("00000", 1234567, "1234567"),
        ("00000\\-0000", 21341001, "02134-1001"),
        ('"INV-"0000', 42, "INV-0042"),
        ("00000", 2.5, "2.5"),
        ("#,##0.00", 1200, "1200"),
        ("0%", 0.15, "0.15"),
        ('0" kg"', 3, "3"),
        (";;;", 4, None),
    ],
)
def test_a_code_is_read_as_shown_and_an_amount_by_its_value(write, read, mask, value, shown):
    book = workbook(Data=[["text", "value"], ["a", value]])
    book["Data"]["B2"].number_format = mask
    assert read(write("a.xlsx", saved(book)))[0].metadata.get("value") == shown


def test_figures_that_are_text_show_their_notation_and_numbers_keep_theirs(write, read):
    book = workbook(A=[["text", "price", "stock"], ["a", "9,50", "1.200"]])
    assert read(write("a.xlsx", saved(book)))[0].metadata["stock"] == "1200"
    book = workbook(A=[["text", "price", "weight"], ["a", "9,50", 1.234]])
    assert read(write("a.xlsx", saved(book)))[0].metadata["weight"] == "1.234"


def test_merged_cells_and_columns_without_names_lose_nothing(write, read):
    book = workbook(Data=[[None, "kind", "text"], [None, "pans", "a"], [None, None, "b", "late"]])
    book["Data"].merge_cells("B2:B3")
    metadata = [document.metadata for document in read(write("a.xlsx", saved(book)))]
    assert metadata == [{"kind": "pans"}, {"kind": "pans", "column 3": "late"}]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
def test_a_cell_in_the_far_corner_does_not_take_the_machines_memory(write, read):
    book = workbook(Data=ROWS)
    book["Data"]["XFD1048576"] = "x"
    with pytest.raises(InputError, match=r"a\.xlsx: .*limit"):
        read(write("a.xlsx", saved(book)))


def parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_keeps_its_types_and_leaves_out_bytes(write, read, caplog, pack):
    table = parquet(
        id=[Decimal(2**60 + 1)],
        text=pyarrow.array(["words"]).dictionary_encode(),
        price=pyarrow.array([19.99], pyarrow.float32()),
        at=pyarrow.array([1_713_000_000_000_000_001], pyarrow.timestamp("ns")),
        tags=[["a", None]],
        image=[{"bytes": b"\x89PNG"}],
    )
    metadata = {"price": 19.99, "at": "2024-04-13T09:20:00", "tags": ["a", None]}
    assert read(write("a.parquet", pack(table))) == [
        Document(str(2**60 + 1), "words", "", metadata)
    ]
    assert "the column 'image' holds bytes" in caplog.text


def test_parquet_dates_in_sparks_form_may_be_far_off(write, read):
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]
    table = pyarrow.table({"text": ["a", "b"], "until": days})
    pyarrow.parquet.write_table(table, file := io.BytesIO(), use_deprecated_int96_timestamps=True)
    found = [document.metadata["until"] for document in read(write("a.parquet", file.getvalue()))]
    assert found == ["9999-12-31T00:00:00", "0001-01-01T00:00:00"]


def test_parquet_that_swells_is_refused(write, read):
    repeated = pyarrow.DictionaryArray.from_arrays([0] * 100_000, ["word " * 10_000])
    with pytest.raises(InputError, match="unpacks to more than 64 MiB"):
        read(write("a.parquet", parquet(text=repeated)))
