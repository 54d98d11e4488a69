"""One error for each thing that a caller can act on."""


class HdilrError(Exception):
    """The base of every error that hdilr raises on purpose."""


class InputError(HdilrError, ValueError):
    """The data is bad. The message names the file, line or value."""


class UsageError(HdilrError, ValueError):
    """The call is wrong: an option is missing, out of range or at odds with another."""


class MissingExtraError(HdilrError, ImportError):
    """An optional dependency is not installed. The message gives the install command."""


class StorageError(HdilrError):
    """The index is missing, damaged, of a newer format, or could not be written."""


class BusyError(StorageError):
    """Another writer holds the index."""
