"""Complete a query as it is typed, with the collection's own words and titles."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from indexer.analysis.token_streams import TokenStreams
from indexer.analysis.tokens import Token, is_stop
from indexer.fields.columns import TITLES
from indexer.index.snapshot import Snapshot
from retriever.hits import Suggestion
from retriever.local.backend import LocalBackend
from retriever.query.completions import Completer
from retriever.query.preparation import prepare
from retriever.query.request import Request

LONGEST_TEXT = 200  # characters; nobody waits for a longer one to be completed
_WORDS = 40  # the commonest completions of a prefix that are looked at
_SAMPLE = 150  # passages whose titles and words are looked at


def suggest(backend: LocalBackend, text: str, k: int) -> list[Suggestion]:
    """Completions of the last word, and then titles. Each one finds a document."""
    if (found := _suggestions(backend, text, k)) or len(text) > LONGEST_TEXT:
        return found
    completer = Completer(backend.snapshot, backend.allowed)
    words = prepare(text, backend.model, backend.words(), Request(k), completer).words
    meant = words.suggested or words.corrected
    return _suggestions(backend, meant, k) if meant else []


def _suggestions(backend: LocalBackend, text: str, k: int) -> list[Suggestion]:
    snapshot = backend.snapshot
    located = snapshot.model.analyzer.located(text) if len(text) <= LONGEST_TEXT else []
    if not located:
        return []
    earlier, start, prefix = [found.token for found in located], len(text), ""
    if not text[located[-1].end :]:
        start, prefix = located[-1].start, earlier.pop().form
    required = [token for token in earlier if not is_stop(token.term)]

    rows = backend.allowed if backend.allowed is not None else np.ones(snapshot.rows, bool)
    strengths = np.zeros(snapshot.rows, np.float32)
    for token in required:
        strength = _strengths(backend, [token])
        rows, strengths = rows & (strength > 0), strengths + strength
    words = _commonest_words(backend, prefix) if prefix else {}
    strength = _strengths(backend, words.values())
    # After another word, the right completion may be too rare to be among the commonest.
    if not required or (prefix and len(words) < _WORDS):
        rows = rows & (strength > 0)
    boosts = snapshot.boost_totals.clip(0)
    sample = _best((strengths + strength) * (1 + boosts), rows)

    if required:
        groups = [streams.read(own) for streams, own, _ in backend.gather(sample).tokens()]
        forms = _words_after(groups, earlier[-1], prefix)
    else:
        forms = _held(backend, words, rows, k)
    # A form has its kana and ideographs folded, so those stay as they were typed.
    as_typed = {prefix: text[start:]} if prefix >= "ぁ" else {}
    completions = [Suggestion(text[:start].lstrip() + as_typed.get(form, form)) for form in forms]
    titles = _titles(snapshot, sample, boosts[sample], earlier, prefix)
    some = max(k // 2, k - len(titles))
    distinct = {found.casefold(): found for found in completions[:some] + titles + completions}
    distinct |= {title.casefold(): title for title in reversed(titles)}
    return list(distinct.values())[:k]


def _commonest_words(backend: LocalBackend, prefix: str) -> dict[str, Token]:
    """By their forms, commonest first. A stop word counts only once it is typed in full."""
    totals: Counter[str] = Counter()
    for lexicon in backend.words().lexicons():
        totals.update(dict(lexicon.starting_with(prefix, 2 * _WORDS)))
    words = {}
    for form in sorted(totals, key=lambda form: (form != prefix, -totals[form], form)):
        first, *others = backend.snapshot.model.analyzer.tokens(form) or [Token(form, "")]
        # A joined word, such as "mp3", is found by the extra that stands for all its parts.
        whole = [e for e, width in zip(first.extras, first.widths, strict=True) if width > 1]
        token = Token(form, whole[-1]) if others and whole else first
        if not is_stop(token.term) or (form == prefix and len(form) > 1):
            words[form] = token
        if len(words) == _WORDS:
            break
    return words


def _strengths(backend: LocalBackend, tokens: Iterable[Token]) -> np.ndarray:
    """For each row, how much it is about one of the tokens; 0 if it holds none."""
    snapshot, terms = backend.snapshot, [t for token in tokens for t in (token.term, *token.extras)]
    strengths = np.zeros(snapshot.rows, np.float32)
    for segment, span in snapshot.parts:
        rows, counts = segment.postings_of(terms)
        lengths = segment.lengths.take(rows) / np.float32(snapshot.average_length or 1)
        np.maximum.at(strengths[span], rows, counts / (counts + 1 + lengths))
    return strengths


def _best(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    rows = allowed.nonzero()[0]
    if len(rows) > _SAMPLE:
        rows = rows[np.argpartition(-scores.take(rows), _SAMPLE)[:_SAMPLE]]
    return rows


def _held(backend: LocalBackend, words: dict[str, Token], rows: np.ndarray, k: int) -> list[str]:
    """A lexicon still lists the words of removed documents."""
    forms: list[str] = []
    terms = set()
    for form, token in words.items():
        if len(forms) < k and token.term not in terms and not is_stop(token.term):
            terms.add(token.term)  # Another form of the same stem would find the same.
            if backend.allowed is None or (rows & (_strengths(backend, [token]) > 0)).any():
                forms.append(form)
    return forms


def _words_after(groups: Sequence[TokenStreams], previous: Token, prefix: str) -> list[str]:
    """The words with the prefix that follow `previous` in some passages, commonest first.

    If none does, a prefix is completed by any word of those passages.
    """
    following: Counter[tuple[str, str]] = Counter()
    anywhere: Counter[tuple[str, str]] = Counter()
    for streams in groups:
        is_next = np.zeros(len(streams.tokens) + 1, bool)
        is_next[1:] = streams.token_terms[streams.tokens] == streams.vocabulary.find(previous.term)
        is_next[streams.starts] = False  # Nothing follows the end of a field.
        following += _counted_words(streams, streams.tokens[is_next[:-1]], prefix)
        if prefix and not following:
            anywhere += _counted_words(streams, streams.tokens, prefix)
    by_term: dict[str, str] = {}
    for (form, term), _ in sorted((following or anywhere).items(), key=lambda w: (-w[1], w[0])):
        if term != previous.term:
            by_term.setdefault(term, form)
    return list(by_term.values())


def _counted_words(
    streams: TokenStreams, tokens: np.ndarray, prefix: str
) -> Counter[tuple[str, str]]:
    """Each form with the prefix and its term, but for stop words."""
    words: Counter[tuple[str, str]] = Counter()
    for token, count in np.transpose(np.unique(tokens, return_counts=True)).tolist():
        if (form := streams.forms[token]).startswith(prefix):
            term = streams.vocabulary[streams.token_terms[token]]
            if not is_stop(term):
                words[form, term] += count
    return words


def _titles(
    snapshot: Snapshot, rows: np.ndarray, boosts: np.ndarray, earlier: list[Token], prefix: str
) -> list[Suggestion]:
    """Those that hold all that was typed: first those that start with it, then the most boosted."""
    analyzer, wanted = snapshot.model.analyzer, {token.term for token in earlier}
    typed = "".join(token.form for token in earlier) + prefix
    titles = snapshot.columns.first_texts(TITLES, rows)
    ranked = []
    for title, boost, id in zip(titles, boosts.tolist(), snapshot.ids(rows), strict=True):
        tokens = analyzer.tokens(title)
        forms = [token.form for token in tokens]
        first_word = next((n for n, token in enumerate(tokens) if not is_stop(token.term)), 0)
        leads = any("".join(forms[start:]).startswith(typed) for start in (0, first_word))
        terms = {term for token in tokens for term in (token.term, *token.extras)}
        if leads or (wanted <= terms and any(form.startswith(prefix) for form in forms)):
            ranked.append((not leads, -boost, len(title), title, id))
    found: dict[str, Suggestion] = {}
    for *_, title, id in sorted(ranked):
        if title not in found:
            found[title] = Suggestion(title)
            found[title].id = id
    return list(found.values())
