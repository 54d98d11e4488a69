"""The formats that are not read, and what to do with a file of each."""

NOT_READ = "not text, nor a format that hdilr reads"

_ADVICE = {
    "doc dot rtf pages wpd wps fodt": "a document format that is not read; save it as .docx or PDF",
    "ppt pps pot": "a slide format that is not read; save it as .pptx or PDF",
    "numbers fods": "a spreadsheet format that is not read; save it as .xlsx or CSV",
    "mobi azw azw3 djvu chm xps oxps eps ps": "a format that is not read; convert it to PDF",
    "msg pst ost": "Outlook's own format; export the mail as .eml or mbox",
    "sqlite sqlite3 db mdb accdb dbf": "a database; export its table as CSV or JSONL",
    "feather arrow orc avro rds pkl h5": "a data format that is not read; save it as Parquet",
    "zip tar tgz bz2 xz zst 7z rar": "an archive; unpack it first",
    "png jpg jpeg gif bmp tif tiff webp heic": "a picture; any text in it needs OCR first",
    "mp3 mp4 m4a m4v wav flac ogg avi mov mkv webm": "sound or video; index a transcript of it",
}
_BY_SUFFIX = {f".{suffix}": advice for names, advice in _ADVICE.items() for suffix in names.split()}
_BY_MAGIC = {b"PK\x03\x04": ".zip", b"{\\rtf": ".rtf", b"SQLite format 3": ".db"}


def advice_for(suffix: str, magic: bytes = b"") -> str | None:
    """Why a file with this suffix, or else these first bytes, is not read; None if not known."""
    by_content = next((kind for start, kind in _BY_MAGIC.items() if magic.startswith(start)), "")
    return _BY_SUFFIX.get(suffix) or _BY_SUFFIX.get(by_content)
