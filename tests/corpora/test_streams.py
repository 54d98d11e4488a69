import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpora.errors import InputError
from corpora.streams import STANDARD_INPUT, Stream, open_stream

WESTERN = "Señor Müller’s café – “naïve” €5\nsecond line\n"


def text_of(path):
    with open_stream(path) as stream:
        return stream.text()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_usual_encodings_and_line_ends_give_the_same_text(write, encoding, newline):
    assert text_of(write("a.txt", WESTERN.replace("\n", newline).encode(encoding))) == WESTERN


@pytest.mark.parametrize(
    "text",
    ["café", "é", "Größe", "£5", "não há ação", "¿Qué año?", "5 m² à 20 °C", "cœur", "Škoda"],
)
def test_short_windows_1252_is_not_taken_for_something_else(write, text):
    assert text_of(write("a.txt", text.encode("cp1252"))) == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Посылка задерживается на складе, курьер позвонит вам завтра утром."),
        ("cp932", "東京の倉庫から荷物を発送しました。明日の午前中に到着する予定です。"),
        ("gb18030", "您的包裹已经从北京的仓库发出，预计明天上午可以送到，请保持电话畅通。"),
        ("cp1250", "Przesyłka została wysłana i będzie doręczona w ciągu dwóch dni, może później."),
        ("mac_roman", "Le café de Müller est fermé, mais la crêperie à côté reste ouverte."),
    ],
)
def test_other_code_pages_are_recognised_with_a_note(write, caplog, encoding, text):
    assert text_of(write("a.txt", text.encode(encoding))) == text
    assert "is not UTF-8" in caplog.text


def test_the_first_accent_may_come_late(write):
    text = "plain line\n" * 100_000 + "café\n"
    assert text_of(write("a.txt", text.encode("cp1252"))) == text


def test_a_stray_byte_does_not_spoil_utf8(write):
    assert text_of(write("a.txt", "東京 née ".encode() + b"caf\xe9")) == "東京 née café"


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
