"""How a spreadsheet looks, which calamine does not say: what is hidden, and what is padded."""

import io
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from corpora.extras import require
from corpora.formats.packages import Package

Show = Callable[[str], str]  # from a cell's value to what it shows

_MOST_COLUMNS = 16_384
_TRUE = ("1", "true")
# The parts of a number format: a quoted or escaped literal, padding, a colour, and any character.
_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[[^\]]*\]|(.)')
_HIDING = (rb"hidden=.[1t]", rb"ht=.0['\"]", rb"width=.0['\"]")  # quicker apart than as one
_CODE = re.compile(r"[^\W\d]|\D*0\d|.*\d-\d")  # what a number looks like when it is shown as a code


@dataclass
class Look:
    """Of one sheet. Rows and columns count from 0."""

    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    shown: dict[int, list[tuple[int, Show]]] = field(default_factory=lambda: defaultdict(list))
    merged: list[tuple[tuple[int, int], tuple[int, int]]] | None = None  # if calamine lacks them

    def hide_columns(self, first: int, count: int) -> None:
        self.hidden_columns.update(range(first, min(first + count, _MOST_COLUMNS)))


def read_looks(package: Package | None, data: bytes) -> Iterator[tuple[str, Look]]:
    """Each sheet's name and look. A workbook that is no `package` is in Excel's old format."""
    if package is None:
        return _xls(data)
    if "content.xml" in package:
        return _ods(package)
    book = next(iter(package.related("officeDocument")), "xl/workbook.xml")
    return (_xlsb if book.endswith(".bin") else _xlsx)(package, book)


def _masks(formats: Mapping[int, str], styles: list[int]) -> dict[int, Show]:
    """For each style whose format shows a code, as `00000` and `000-00-0000` do, or nothing.

    Money, percentages and the like keep their values, which can be sorted.
    """
    shows: dict[int, Show] = {}
    for number, code in formats.items():
        sections = code.split(";")
        marks = "".join(part[3] or "" for part in _FORMAT_PART.finditer(sections[0]))
        if not code.strip(";"):
            shows[number] = lambda _: ""
        elif re.fullmatch(r"[-0#()/ ]+", marks) and re.search(r'0.*0|[#0]\W*-|^"\w', sections[0]):
            shows[number] = partial(_masked, sections)
    return {style: shows[number] for style, number in enumerate(styles) if number in shows}


def _masked(sections: list[str], digits: str) -> str:
    if not digits.isdecimal():
        return digits
    bound = re.match(r"\[<=(\d+)\]", sections[0])  # A short telephone number has its own section.
    mask = sections[bool(bound and sections[1:] and int(digits) > int(bound[1]))]
    parts = list(_FORMAT_PART.finditer(mask))
    slots = [part for part in parts if part[3] in ("0", "#")]
    shown = []
    for part in reversed(parts):
        if part in slots:
            taken = len(digits) if part is slots[0] else 1
            shown.append(digits[-taken:] or part[3].strip("#"))
            digits = digits[:-taken]
        else:
            shown.append(part[1] or part[2] or part[3] or "")
    return "".join(reversed(shown)).strip() if slots else digits


def _xlsx(package: Package, book: str) -> Iterator[tuple[str, Look]]:
    masks: dict[int, Show] = {}
    for styles in map(package.xml, package.related("styles", book)):
        formats = {
            int(entry.attrib["numFmtId"]): entry.get("formatCode", "General")
            for entry in styles.iterfind("numFmts/numFmt")
        }
        masks = _masks(formats, [int(x.get("numFmtId", 0)) for x in styles.iterfind("cellXfs/xf")])
    links = package.relationships(book)
    for sheet in package.xml(book).iterfind("sheets/sheet"):
        look, number, link = Look(), -1, links.get(sheet.get("id", ""))
        # Most sheets hide and pad nothing, and are spared a second parse.
        markup = package.read(link.part) if link and not masks else b""
        if link and (masks or any(re.search(sign, markup) for sign in _HIDING)):
            for line in package.elements(link.part, "col", "row"):
                size = line.get("ht") or line.get("width")
                hidden = line.get("hidden") in _TRUE or size == "0"
                if line.tag == "col":
                    first, last = int(line.attrib["min"]), int(line.attrib["max"])
                    look.hide_columns(first - 1, (last - first + 1) * hidden)
                    continue
                number, column = int(line.get("r", number + 2)) - 1, -1
                if hidden:
                    look.hidden_rows.add(number)
                for cell in line if masks else ():
                    column = _column(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                    if show := masks.get(int(cell.get("s", 0))):
                        look.shown[number].append((column, show))
        yield sheet.attrib["name"], look


def _column(reference: str) -> int:
    """27 for AB12."""
    letters = reference.rstrip("0123456789").upper()[::-1]
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters)) - 1


def _ods(package: Package) -> Iterator[tuple[str, Look]]:
    look, number, columns = Look(merged=[]), 0, 0
    for element in package.elements("content.xml", "table", "table-column", "table-row"):
        hidden = element.get("visibility", "visible") != "visible"
        if element.tag == "table":
            yield element.get("name", ""), look
            look, number, columns = Look(merged=[]), 0, 0
        elif element.tag == "table-column":
            count = int(element.get("number-columns-repeated", 1))
            look.hide_columns(columns, count * hidden)
            columns += count
        else:
            rows = range(number, number := number + int(element.get("number-rows-repeated", 1)))
            column = 0
            for cell in element:
                places = range(
                    column, column := column + int(cell.get("number-columns-repeated", 1))
                )
                if "value-type" not in cell.attrib:
                    continue
                look.hidden_rows.update(rows if hidden else ())
                height = int(cell.get("number-rows-spanned", 1))
                if height > 1 and look.merged is not None:
                    right = places[0] + int(cell.get("number-columns-spanned", 1)) - 1
                    look.merged.append(((rows[0], places[0]), (rows[0] + height - 1, right)))
                if cell.get("value-type") == "float":
                    text = "".join(run for p in cell.iterfind("p") for run in p.itertext())
                    if _CODE.match(text) and re.sub(r"\D", "", text).lstrip("0") == cell.get(
                        "value"
                    ):
                        for row in rows:
                            look.shown[row] += [(at, partial(_instead, text)) for at in places]


def _instead(text: str, _value: str) -> str:
    return text


def _xls(data: bytes) -> Iterator[tuple[str, Look]]:
    xlrd = require("xlrd", "files")
    book = xlrd.open_workbook(
        file_contents=data,
        formatting_info=True,
        ragged_rows=True,
        ignore_workbook_corruption=True,
        logfile=io.StringIO(),
    )
    formats = {number: entry.format_str for number, entry in book.format_map.items()}
    masks = _masks(
        {n: code for n, code in formats.items() if code}, [x.format_key for x in book.xf_list]
    )
    for sheet in book.sheets():
        look = Look(
            {number for number, row in sheet.rowinfo_map.items() if row.hidden},
            {number for number, column in sheet.colinfo_map.items() if column.hidden},
        )
        for number in range(sheet.nrows) if masks else ():
            styles = enumerate(cell.xf_index for cell in sheet.row(number))
            look.shown[number] = [(at, masks[style]) for at, style in styles if style in masks]
        yield sheet.name, look


# The kinds of record in an .xlsb file. A short cell omits its column, which is the next one.
_ROW, _FORMAT, _STYLE, _COLUMNS, _SHEET, _CELL_STYLES = 0, 44, 47, 60, 156, 617
_CELLS, _SHORT_CELLS = range(1, 12), range(12, 19)


def _xlsb(package: Package, book: str) -> Iterator[tuple[str, Look]]:
    formats: dict[int, str] = {}
    styles: list[int] = []
    for part in package.related("styles", book):
        for kind, body in _records(package.read(part)):
            if kind == _FORMAT:
                formats[int.from_bytes(body[:2], "little")] = _string(body[2:])
            elif kind == _CELL_STYLES:  # Those before it are named styles, which no cell has.
                styles.clear()
            elif kind == _STYLE:
                styles.append(int.from_bytes(body[2:4], "little"))
    masks, links = _masks(formats, styles), package.relationships(book)
    for sheet in (body for kind, body in _records(package.read(book)) if kind == _SHEET):
        look, number, column, link = Look(), 0, 0, _string(sheet[8:])
        for kind, body in _records(package.read(links[link].part)) if link in links else ():
            if kind == _ROW:
                number, flags = struct.unpack_from("<I7xB", body)
                look.hidden_rows.update([number] if flags & 0x10 else ())
            elif kind == _COLUMNS:
                first, last, flags = struct.unpack_from("<II8xB", body)
                look.hide_columns(first, (last - first + 1) * (flags & 1))
            elif masks and (kind in _CELLS or kind in _SHORT_CELLS):
                lead = b"" if kind in _CELLS else struct.pack("<I", column + 1)
                column, style = struct.unpack_from("<IH", lead + body)
                look.shown[number] += [(column, masks[style])] if style in masks else []
        yield _string(sheet[12 + 2 * len(link) :]), look


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each starts with its kind and its length, written seven bits to a byte."""
    file = io.BytesIO(data)

    def number() -> int:
        byte = file.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * number()

    while file.tell() < len(data):
        yield number(), file.read(number())


def _string(data: bytes) -> str:
    return data[4 : 4 + 2 * int.from_bytes(data[:4], "little")].decode("utf-16-le", "replace")
