"""The stated limits on input. They lie well above real use; docs/formats.md lists them."""

from corpora.errors import InputError

MIB = 2**20

# Characters in whatever is held whole: a file that is one document, a line, a cell, a record.
TEXT_LENGTH = 128 * MIB
# Bytes in a file that is read whole, such as a PDF, most of which are pictures.
FILE_SIZE = 512 * MIB
# Packed data may grow to UNPACKED_SIZE bytes freely, and beyond that at UNPACKED_RATIO to one.
UNPACKED_SIZE = 64 * MIB
UNPACKED_RATIO = 100
# Levels of lists and objects in a record.
JSON_NESTING = 100
# Tags in an HTML page or an XML part, and how many may be open at once.
TAGS = 4_000_000
TAG_NESTING = 10_000
# Characters in a Markdown file's front matter.
FRONT_MATTER_LENGTH = 100_000
# Characters in a value that can be filtered, sorted or counted. A longer one is prose.
VALUE_LENGTH = 1000
# The processor time and the memory for a file that is read whole: a base, and a share by its size.
SECONDS, SECONDS_PER_MIB = 15, 5
MEMORY, MEMORY_PER_BYTE = 1024 * MIB, 100


class LimitError(InputError):
    """The input is past one of the stated limits."""


def reading_seconds(size: int) -> float:
    return SECONDS + SECONDS_PER_MIB * size / MIB


def reading_memory(size: int) -> int:
    return MEMORY + MEMORY_PER_BYTE * size


def check_length(length: int, place: str, what: str) -> None:
    if length > TEXT_LENGTH:
        raise LimitError(
            f"{place}: {what} is longer than the limit of {TEXT_LENGTH:,} characters; split it"
        )


def check_size(size: int, place: str) -> None:
    if size > FILE_SIZE:
        raise LimitError(
            f"{place}: the file is larger than the limit of {FILE_SIZE // MIB} MiB; split it"
        )


def check_unpacked(unpacked: int, packed: int, place: str) -> None:
    if unpacked > max(UNPACKED_SIZE, UNPACKED_RATIO * packed):
        raise LimitError(
            f"{place}: unpacks to more than {UNPACKED_SIZE // MIB} MiB and {UNPACKED_RATIO} times "
            "its size, which is the limit; if it is sound, unpack it or save it as text first"
        )


def check_tags(count: int, depth: int, place: str) -> None:
    if count > TAGS:
        raise LimitError(f"{place}: more tags than the limit of {TAGS:,}; split the file")
    if depth > TAG_NESTING:
        raise LimitError(f"{place}: tags are nested deeper than the limit of {TAG_NESTING:,}")


def too_deep(place: str) -> LimitError:
    return LimitError(f"{place}: values are nested deeper than the limit of {JSON_NESTING}")
