"""Files and folders to documents."""

from collections.abc import Iterator

from corpora.errors import InputError, MissingExtraError
from corpora.fields import Fields
from corpora.folders import SourceFile
from corpora.notes import log
from corpora.recognition import read_documents
from corpora.records import Document
from corpora.skipped import Skipped
from corpora.streams import LineError, display_name, open_stream

_NAMED_FAULTS = 5


def read_file(
    file: SourceFile, fields: Fields, skipped: Skipped, encoding: str | None = None
) -> Iterator[Document]:
    """The documents in one file. `encoding` is that of text which is not UTF-8.

    Any fault in a file that the user named is an error. One that was only found in a folder goes
    into `skipped` if it holds nothing to read, and a broken record in it costs that record alone.
    A fault that hides the records after it is an error there too.
    """
    name, count = display_name(file.path), 0
    faults: list[str] = []
    try:
        with open_stream(file.path, encoding) as stream:
            stream.faults = None if file.named else faults
            for document in read_documents(stream, file.id, fields):
                count += 1
                yield document
        if faults and not count:
            raise InputError(faults[0])
    except (InputError, MissingExtraError) as error:
        if not (file.named or count or isinstance(error, LineError)):
            reason = str(error).removeprefix(name).lstrip(":, ")
            passing = isinstance(error, MissingExtraError) or isinstance(error.__cause__, OSError)
            skipped.add(file.path, reason, out_of_reach=passing)
            return
        if isinstance(error, MissingExtraError):
            raise MissingExtraError(f"{name}: {error}") from error
        if file.named:
            raise
        raise InputError(f"{error}. Mend the file, or leave it out with --exclude") from error
    for fault in faults[:_NAMED_FAULTS]:
        log.warning("%s. That record was left out.", fault)
    if more := len(faults[_NAMED_FAULTS:]):
        log.warning("%s has %d more broken records, which were left out.", name, more)
