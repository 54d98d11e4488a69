"""Find the compounds that hold a word, in languages that write them without a space."""

from indexer.analysis.tokens import Token
from retriever.query.dictionary import Dictionary

SHORTEST_PART = 3  # letters, of the word and of what a compound adds to it
MOST_COMPOUNDS = 10  # that end with a word, and as many that start with it

# A compound is inflected at its end, so its last part is also sought with these endings.
_ENDINGS = {
    "da": ("e", "en", "er", "et", "erne"),
    "de": ("e", "en", "er", "es", "n", "s"),
    "el": (),
    "eo": ("j", "n", "jn"),
    "et": ("d", "de", "t"),
    "eu": ("a", "ak"),
    "fi": ("a", "n", "t"),
    "hu": ("k", "t", "ok", "ek"),
    "hy": (),
    "nl": ("en", "s"),
    "no": ("en", "ene", "er", "et"),
    "sv": ("ar", "en", "er", "et", "n"),
    "ta": (),
    "yi": (),
}


def makes_compounds(language: str) -> bool:
    return language in _ENDINGS


def compounds_ending_with(token: Token, dictionary: Dictionary) -> list[str]:
    """The kinds of a thing: "Hausratversicherung" for "Versicherung" or "Versicherungen"."""
    found = []
    for form in _inflections(token, dictionary):
        words = dictionary.ending_with(form, MOST_COMPOUNDS)
        words = [word for word in words if len(word.form) >= len(form) + SHORTEST_PART]
        if words and dictionary.token(form).term == token.term:
            found += words
    return [word.form for word in sorted(found, key=lambda word: -word.frequency)[:MOST_COMPOUNDS]]


def compounds_starting_with(token: Token, dictionary: Dictionary) -> list[str]:
    """What belongs to a thing: "Versicherungsvertrag" for "Versicherung"."""
    if len(token.form) < SHORTEST_PART:
        return []
    found = dictionary.starting_with(token.form, MOST_COMPOUNDS)
    return [word.form for word in found if len(word.form) >= len(token.form) + SHORTEST_PART]


def _inflections(token: Token, dictionary: Dictionary) -> list[str]:
    """The word, and the word without its ending or, if it has none, with each usual one."""
    form, endings = token.form, _ENDINGS[dictionary.analyzer.language]
    shorter = [form.removesuffix(ending) for ending in endings if form.endswith(ending)]
    others = [other for other in shorter if dictionary.token(other).term == token.term]
    if not others or form.endswith("e"):  # which may be the word's own, as in "Schule"
        others += [form + ending for ending in endings]
    return [each for each in (form, *others) if len(each) >= SHORTEST_PART]
