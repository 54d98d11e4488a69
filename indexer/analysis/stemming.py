"""The stemmers, and which of them suit a language."""

from collections.abc import Callable

import Stemmer

from corpora.errors import UsageError
from indexer.analysis import languages

STEMMERS = ("porter", "nltk-porter", "snowball", "none")


def choose_stemmer(language: str, wanted: str | None) -> str:
    """The name of the stemmer that is wanted or, if none is, of the language's usual one."""
    usual = "snowball" if languages.NAMES[language] in Stemmer.algorithms() else "none"
    stemmer = wanted or ("porter" if language == "en" else usual)
    if stemmer not in STEMMERS:
        raise UsageError(f"unknown stemmer {stemmer!r}; choose from {', '.join(STEMMERS)}")
    if language != "en" and stemmer not in (usual, "none"):
        raise UsageError(f"the {stemmer} stemmer does not know {language!r}; use {usual}")
    return stemmer


def load_stemmer(stemmer: str, language: str) -> Callable[[str], str]:
    if stemmer == "none":
        return str
    if stemmer == "nltk-porter":
        from nltk.stem.porter import PorterStemmer

        return PorterStemmer(PorterStemmer.ORIGINAL_ALGORITHM).stem
    algorithm = "porter" if stemmer == "porter" else languages.NAMES[language]
    return Stemmer.Stemmer(algorithm, 0).stemWord  # its own cache is not safe across threads
