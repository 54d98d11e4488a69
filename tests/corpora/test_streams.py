import gzip
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpora.errors import InputError, UsageError
from corpora.streams import STANDARD_INPUT, Stream, open_stream

WESTERN = "Señor Müller’s café – “naïve” €5\nsecond line\n"


def text_of(path, encoding=None):
    with open_stream(path, encoding) as stream:
        return stream.text()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_usual_encodings_and_line_ends_give_the_same_text(write, encoding, newline):
    assert text_of(write("a.txt", WESTERN.replace("\n", newline).encode(encoding))) == WESTERN


@pytest.mark.parametrize("text", ["é", "Größe", "¿Qué año?", "5 m² à 20 °C"])
def test_a_guess_from_a_few_words_is_named_and_can_be_overruled(write, caplog, text):
    path = write("a.txt", text.encode("cp1252"))
    assert text_of(path, "Windows-1252") == text
    assert caplog.text == ""
    text_of(path)
    assert "a.txt is not UTF-8, so it was read as" in caplog.text
    assert "--encoding" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_files_stay_unicode_when_an_encoding_is_given(write, encoding):
    assert text_of(write("a.txt", WESTERN.encode(encoding)), "cp1251") == WESTERN


@pytest.mark.parametrize("name", ["klingon", "base64", "rot13", "unicode_escape", "a\0"])
def test_an_unknown_encoding_is_a_usage_error(write, name):
    with pytest.raises(UsageError, match="not a known text encoding"):
        text_of(write("a.txt", "words"), name)


@pytest.mark.parametrize(
    ("encoding", "gap"),
    [
        *product(["utf-8", "utf-16", "utf-16-le", "utf-16-be"], ["", "a", " and\n"]),
        ("gb18030", "\n"),
    ],
)
def test_a_long_file_is_not_misjudged_by_where_its_sample_ends(write, encoding, gap):
    if encoding.startswith("utf-16-"):  # Without a mark, UTF-16 is known by its Latin letters.
        text = gap + "Your parcel left the café today. " * 9000
    else:
        text = gap + ("您的包裹已经从北京的仓库发出，预计明天上午可以送到。" + gap) * 9000
    assert text_of(write("a.txt", text.encode(encoding))) == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Посылка задерживается на складе, курьер позвонит вам завтра утром."),
        ("cp932", "東京の倉庫から荷物を発送しました。明日の午前中に到着する予定です。"),
        ("gb18030", "您的包裹已经从北京的仓库发出，预计明天上午可以送到，请保持电话畅通。"),
        ("cp1250", "Przesyłka została wysłana i będzie doręczona w ciągu dwóch dni, może później."),
        ("cp1254", "Siparişiniz dağıtıma çıktı; kargo görevlisi yarın öğleden önce İzmir'e gelir."),
        ("cp1252", "Die Größe des Pakets für Herrn Müller wird später geprüft – schöne Grüße."),
        ("mac_roman", "Le café de Müller est fermé, mais la crêperie à côté reste ouverte."),
    ],
)
def test_other_code_pages_are_recognised_with_a_note(write, caplog, encoding, text):
    assert text_of(write("a.txt", text.encode(encoding))) == text
    assert "is not UTF-8" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(write, encoding):
    text = "plain line\n" * 95_000 + WESTERN
    assert text_of(write("a.txt", text.encode(encoding))) == text


@pytest.mark.parametrize(("lines", "given"), [(100_000, None), (1, "utf-8")])
def test_a_stray_byte_in_utf8_is_replaced_with_a_note(write, caplog, lines, given):
    text = "東京 née\n" * lines
    assert text_of(write("a.txt", text.encode() + b"caf\xe9!"), given) == text + "caf\ufffd!"
    assert "a.txt has bytes that are not utf-8" in caplog.text


@given(st.text("ab é東\r\n", max_size=40), st.integers(4, 9))
def test_lines_do_not_depend_on_where_blocks_end(text, size):
    data = text.encode("utf-8-sig")
    blocks = iter([data[at : at + size] for at in range(0, len(data), size)])
    assert list(Stream(STANDARD_INPUT, blocks).lines()) == text.splitlines()


def test_gzip_is_known_by_content(write):
    assert text_of(write("a.txt", gzip.compress(b"packed"))) == "packed"


def test_cut_off_gzip_is_an_error(write):
    with pytest.raises(InputError, match=r"a\.txt\.gz: the gzip data is damaged or cut off"):
        text_of(write("a.txt.gz", gzip.compress(b"packed words " * 99)[:-9]))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="nothing: no such file"):
        text_of(tmp_path / "nothing")
    with pytest.raises(InputError, match="is a folder"):
        text_of(tmp_path)
