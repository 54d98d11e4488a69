"""Writing an evaluation's files."""

from pathlib import Path

from corpora.errors import InputError


def check(path: Path) -> None:
    """Refuse a place that cannot take a file, before any long work is done."""
    try:
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def write(path: Path, content: bytes) -> None:
    check(path)
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
