"""Make the spellings of one word equal, in two steps with the stemmer between them."""

import unicodedata
from functools import cache
from typing import Any

import regex

# Scripts in which spaces do not mark words. They are indexed as pairs of characters.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

# What can stand inside a word without being a letter of it: soft hyphens, joiners, direction marks
# and variation selectors, and the Armenian and Hebrew signs that are written within words.
# The zero-width space is left out, because it separates words.
SILENT = r"[[\p{Default_Ignorable_Code_Point}\u055b\u055c\u055e\u05f3\u05f4]--\u200b]"

_SILENT = regex.compile(rf"(?V1)[{SILENT}·]")
_OPTIONAL = regex.compile(
    r"""(?V1x)
    [\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed]  # Arabic vowels, and the tatweel
    | [[\u0591-\u05c7\u0730-\u074a]&&\p{Mn}]               # Hebrew and Syriac points
    | [\u093c\u0951\u0952]                                 # the Devanagari nukta, and Vedic tones
    | (?<=\p{Cyrillic})[\u0300\u0301]                      # stress marks
    | \s                                                   # from a ligature of whole words
    | (?<=i)\u0307                                         # what is left of a Turkish İ
    """
)
_OTHER_DIGIT = regex.compile(r"(?V1)[\p{Nd}--0-9]")
_STRESSED = str.maketrans("ѐѝ⁄", "еи/")

# Marks on other scripts make other letters (й, が), so they stay.
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}+")
_PLAIN = str.maketrans(
    dict(zip("øłđðħıёґ", "olddhiег", strict=True))
    | {"æ": "ae", "œ": "oe", "þ": "th"}
    | dict(zip("أإآٱىیکةۀँ", "ااااييكههं", strict=True))  # Arabic, Persian and Hindi variants
    | {"װ": "וו", "ױ": "וי", "ײ": "יי"}  # Yiddish ligatures
)
# Hindi writes a nasal before a consonant as a half letter, or as a dot: हिन्दी and हिंदी.
_HALF_NASAL = "(?:ङ्(?=[क-घ])|ञ्(?=[च-झ])|ण्(?=[ट-ढ])|न्(?=[क-घच-झट-ढत-धशस])|म्(?=[प-भ]))"


def folded_nasals(word: str) -> str:
    return regex.sub(_HALF_NASAL, "\u0902", word) if "\u094d" in word else word


def folded_character(character: str) -> str:
    """Katakana as hiragana, and a traditional ideograph as a simplified one.

    Each is folded by itself, so that a word has the same terms in any context.
    """
    if "ァ" <= character <= "ヶ" or character in "ヽヾ":
        return chr(ord(character) - 0x60)
    if not ("\u3400" <= character <= "\u9fff" or character >= "\U00020000"):
        return character
    return _simplifier().convert(_simplifier().convert(character))[0]  # A few go by a variant.


@cache
def _simplifier() -> Any:
    from opencc import OpenCC

    return OpenCC("t2s")


def normalize(word: str) -> str:
    """The word in lower case and its ordinary characters, without optional marks. Accents stay."""
    if word.isascii():
        return word.lower()
    word = unicodedata.normalize("NFKC", _SILENT.sub("", word)).casefold()
    word = _OPTIONAL.sub("", unicodedata.normalize("NFC", word)).translate(_STRESSED)
    return _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], digit[0])), word)


def strip_accents(word: str) -> str:
    """A normalized word as it is typed on a keyboard that lacks its language's accents."""
    if word.isascii():
        return word
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)
