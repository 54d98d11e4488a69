"""The languages that an index can be analysed in, and their stop words."""

from collections.abc import Iterable

from corpora.errors import UsageError

NAMES = {
    "ar": "arabic", "ca": "catalan", "cs": "czech", "da": "danish", "de": "german",
    "el": "greek", "en": "english", "eo": "esperanto", "es": "spanish", "et": "estonian",
    "eu": "basque", "fa": "persian", "fi": "finnish", "fr": "french", "ga": "irish",
    "hi": "hindi", "hu": "hungarian", "hy": "armenian", "id": "indonesian", "it": "italian",
    "ja": "japanese", "ko": "korean", "lt": "lithuanian", "ne": "nepali", "nl": "dutch",
    "no": "norwegian", "pl": "polish", "pt": "portuguese", "ro": "romanian", "ru": "russian",
    "sr": "serbian", "sv": "swedish", "ta": "tamil", "th": "thai", "tr": "turkish",
    "uk": "ukrainian", "vi": "vietnamese", "yi": "yiddish", "zh": "chinese",
}  # fmt: skip


def code(language: str) -> str:
    """The two-letter code for "de", "de-AT" or "German"."""
    wanted = language.strip().lower().replace("_", "-").partition("-")[0]
    for short, name in NAMES.items():
        if wanted in (short, name):
            return short
    raise UsageError(f"unknown language {language!r}; choose from {', '.join(NAMES)}")


def stop_words(code: str) -> Iterable[str]:
    if code == "en":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return ENGLISH_STOP_WORDS
    import stop_words as lists

    name = NAMES[code]
    return lists.get_stop_words(name) if name in lists.AVAILABLE_LANGUAGES else ()
