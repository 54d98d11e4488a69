"""How far an encoder is trusted, by a test on the collection's own text that needs no labels.

It must find the rest of a passage from its opening words. The words that the two share are left
out of the rest, since the index matches those anyway. A model that does not know the language or
the field has little else to go by.
"""

from dataclasses import replace
from itertools import islice

import numpy as np
import regex

from corpora.notes import log, progress
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.passages import Passages
from indexer.model.model import Model
from indexer.write.encoding import CHUNK, Fetch, passage_texts

_FEWEST, _MOST = 40, 2 * CHUNK  # passages that are tested
_LEAST_WORDS, _OPENING, _REST = 6, 10, 40  # words
# The mean lead, in deviations, of a model that only matches letters and of one that understands.
_LEADS, _TRUSTS = (0.7, 1.45), (0.1, 1.0)
# A word, and what follows it. Where a script has no spaces, a few letters stand for one.
_WORD = regex.compile(
    r"(?:\p{Han}{1,2}|(?:[\p{Hiragana}\p{Katakana}\p{Line_Break=SA}]\p{M}*){1,4}"
    r"|[\w--\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}]{1,40})\W{0,8}",
    regex.V1,
)


def with_trust(model: Model, passages: Passages, fetch: Fetch) -> Model:
    """Tested now, if it can be on more passages than before."""
    identity, config = model.encoder_identity, model.config
    if not (identity and model.can_encode) or identity.is_unknown:
        return model
    starts = passages.streams.starts[:: passages.streams.fields]
    rows = np.flatnonzero(np.diff(starts) >= _LEAST_WORDS)
    rows = np.sort(np.random.default_rng(model.settings.seed).permutation(rows)[:_MOST])
    if len(rows) <= config.encoder_tested:
        return model
    texts = passage_texts(passages.numbers[rows], passages.spans[rows], fetch)
    pairs = dict(filter(all, (_halves(text, model.analyzer) for text in texts)))
    if len(pairs) < _FEWEST:
        return model
    progress.info("Testing the encoder")
    trust = round(float(np.interp(mean_lead(model, pairs), _LEADS, _TRUSTS)), 2)
    if trust < 0.5:
        log.info(
            f"The encoder adds little to the words of these documents, so it gets {trust:.0%} of "
            "its usual weight. One that knows their language and field would help more."
        )
    return replace(model, config=replace(config, encoder_trust=trust, encoder_tested=len(rows)))


def mean_lead(model: Model, pairs: dict[str, str]) -> float:
    """How many deviations closer an opening is to its own rest than to the average one."""

    def encoded(texts: list[str], query: bool) -> np.ndarray:
        chunks = (texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK))
        return np.vstack([model.encode(chunk, query=query) for chunk in chunks])

    cosines = encoded(list(pairs), True) @ encoded(list(pairs.values()), False).T
    leads = (cosines.diagonal() - cosines.mean(axis=1)) / cosines.std(axis=1).clip(1e-6)
    return float(leads.mean())


def _halves(text: str, analyzer: Analyzer) -> tuple[str, str]:
    words = [found[0] for found in islice(_WORD.finditer(text), 4 * _REST)]
    size = min(_OPENING, len(words) // 2)
    opening = "".join(words[:size]).strip()
    used = set(analyzer.terms(opening))

    def is_new(word: str) -> bool:
        return not (terms := analyzer.terms(word)) or not used.issuperset(terms)

    return opening, "".join(islice(filter(is_new, words[size:]), _REST)).strip()
