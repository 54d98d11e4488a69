"""Each signal against its definition, worked out from the texts with plain Python."""

import math
import random
import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora.formats.markdown import markdown_document
from indexer.analysis.tokens import is_stop
from retriever import Retriever
from retriever.query.plan import plan_query
from retriever.query.request import Request
from retriever.ranking.first_stage import first_stage
from retriever.ranking.head import head_of
from retriever.ranking.signals import signals_of
from retriever.ranking.word_matches import MOST_TOKENS
from retriever.ranking.word_signals import word_signals

WORDS = """the of it d pump pumps pumping valve valves valveseat seat 7 45 Wi-Fi wifi v2.3 насос
насосы 東京 京都 🚀 straße""".split()  # noqa: SIM905
IDEOGRAPHS = re.compile("[\u4e00-\u9fff]{2}")


def grams(form):
    padded = f" {form.ljust(2, '_')} "
    return [padded[start : start + 4] for start in range(len(padded) - 3)]


class Definitions:
    """The word signals of one query. A passage is a list of tokens for each field."""

    def __init__(self, head, passages):
        self.fields = list(head.model.config.field_weights.values())
        self.tokens = head.plan.query.tokens
        self.sequence = [token.term for token in self.tokens]
        self.planned = dict(zip(head.plan.terms, head.plan.weights.tolist(), strict=True))
        held = Counter(
            term
            for passage in passages
            for term in {t for field in passage for k in field for t in (k.term, *k.extras)}
        )
        self.idf = {w: math.log((len(passages) + 1) / (held[w] + 0.5)) for w in self.sequence}
        self.weights = {word: self.planned.get(word, idf) for word, idf in self.idf.items()}
        self.forms = {token.term: token.form for token in self.tokens if not is_stop(token.term)}
        self.content = list(self.forms or self.weights)
        self.average = sum(map(self.length, passages)) / len(passages)
        self.readings = [(word, word) for word in self.weights]
        for place, token in enumerate(self.tokens):
            for extra, width in zip(token.extras, token.widths, strict=True):
                self.readings += [(extra, word) for word in self.sequence[place : place + width]]
        self.readings = list(dict.fromkeys(self.readings))

    def count(self, passage, times):
        return sum(w * sum(map(times, f)) for w, f in zip(self.fields, passage, strict=True))

    def length(self, passage):
        return self.count(passage, lambda token: not is_stop(token.term))

    def saturated(self, passage, times):
        count = self.count(passage, times)
        return count / (count + 1.2 * (0.4 + 0.6 * self.length(passage) / self.average))

    def words_of(self, token):
        terms = token.term, *token.extras
        return [word for term in terms for reading, word in self.readings if reading == term]

    def raw_spelling(self, passage):
        total = 0
        for word, form in self.forms.items():
            for gram in grams(form):
                share = self.saturated(
                    passage, lambda k, g=gram: 0 if is_stop(k.term) else grams(k.form).count(g)
                )
                total += self.weights[word] * share / math.sqrt(len(grams(form)))
        for term in self.planned.keys() - self.weights.keys():
            is_compound = any(len(word) >= 5 and word in term for word in self.forms)
            if len(term) > 2 and not is_stop(term) and not is_compound:
                share = self.saturated(passage, lambda k, t=term: (k.term, *k.extras).count(t))
                total += self.planned[term] * share * math.sqrt(len(grams(term)))
        return total

    def held(self, passage):
        return [
            w for w in self.content if self.count(passage, lambda k, w=w: w in self.words_of(k))
        ]

    def pair_gain(self, passage, pair):
        """Two content words, in either order, with at most one other between them."""
        count = 0
        for weight, field in zip(self.fields, passage, strict=True):
            words = [next(iter(self.words_of(k)), None) for k in field if not is_stop(k.term)]
            near = [*pairwise(words), *zip(words, words[2:], strict=False)]
            count += weight * sum(set(two) == pair for two in near)
        return count / (count + 1.2 * (0.4 + 0.6 * self.length(passage) / self.average))

    def compared(self, passages, head):
        """The signals that set each passage against the others."""

        _, terms, factors = head.candidates
        hits = factors[(terms > 0) | (factors > 1e-4)]

        def by_idf(gains):
            holders = np.count_nonzero(gains)
            return np.array(gains) * math.log((max(len(hits), holders) + 1) / (holders + 0.5))

        words, pairs = np.zeros((2, len(passages)))
        for word in self.content:
            gains = [
                self.saturated(p, lambda k, w=word: self.words_of(k).count(w)) for p in passages
            ]
            words += self.weights[word] * by_idf(gains)
        for term in filter(IDEOGRAPHS.fullmatch, self.planned):
            gains = [self.saturated(p, lambda k, t=term: k.extras.count(t)) for p in passages]
            words += self.planned[term] * by_idf(gains)
        content = [word for word in self.sequence if word in self.content]
        for pair in {frozenset(two) for two in pairwise(content) if two[0] != two[1]}:
            pairs += by_idf([self.pair_gain(passage, pair) for passage in passages])
        held = [self.held(passage) for passage in passages]
        findable, counts = len(set().union(*held)), np.array(list(map(len, held)))
        is_complete = counts == len(self.content)
        detail = math.log1p(1 / head.formula.term_scale / math.log(2 * len(passages) + 2))
        scale = detail * max(hits.sum(), 0) / max(len(hits), 1)
        lengths = np.log([(self.length(p) + 1) / (self.average + 1) for p in passages])
        lengths *= head.candidates.scores() != 0
        spelling = np.array(list(map(self.raw_spelling, passages)))
        size = sum(0.5 if len(form) == 1 else 1 for form in self.forms.values())
        return {
            "spelling": spelling / (spelling.max() or 1) * 8 / (8 + size),
            "length": lengths,
            "coverage": np.log((2 + findable) / (2 + findable - counts)),
            "distinctive": scale * words / (words.max() or 1),
            "pairs": scale * pairs / math.sqrt(max(size, 1)),
            "every word": is_complete / max(is_complete.sum(), 1),
            "brevity": -detail * lengths,
        }

    def signals(self, passage):
        title, heading, name, body = (
            [(next(iter(self.words_of(token)), None), is_stop(token.term)) for token in field]
            for field in passage
        )
        weights, asked = self.weights, set(pairwise(self.sequence))
        content, whole = sum(weights[word] for word in self.content), sum(weights.values())
        stop_words = sum(
            weights[word] * self.saturated(passage, lambda k, w=word: self.words_of(k).count(w))
            for word in weights.keys() - self.content
        )

        def filled(field):
            sizes = [(0.3 if stop else 1, word) for word, stop in field]
            return sum(s for s, word in sizes if word) / (sum(s for s, _ in sizes) or 1)

        def pairs(field):
            return asked & set(pairwise(word for word, _ in field))

        firsts = [place for place, (word, _) in enumerate(body) if word in self.content]
        before = sum(not stop for _, stop in body[: firsts[0]]) if firsts else math.inf
        numbers = [word for word in self.held(passage) if self.forms.get(word, "").isdigit()]
        return {
            "stop words": stop_words / whole,
            "held": sum(min(weights[word], self.idf[word]) for word in self.held(passage)),
            "numbers": sum(weights[word] for word in numbers) / content,
            "title": 3 * filled(title),
            "file name": filled(name),
            "exact title": 3 * ([word for word, _ in title] == self.sequence),
            "exact heading": 2 * ([word for word, _ in heading] == self.sequence),
            "phrase": bool(asked) and pairs(body) == asked,
            "early": 1 / (1 + before / 5),
        }


def head_for(index, text):
    """Of every passage, with the words of the query as they were typed; and their documents."""
    with index.searching() as searcher:
        backend, request = replace(searcher.backend, exact=True), Request(k=1000, keep_all=True)
        plan = plan_query(backend.model, backend.model.analyze(text), backend.statistics)
        head = head_of(first_stage(backend, plan, request), slice(None))
        return head, head.evidence.documents()


@settings(max_examples=15)
@given(seed=st.integers(0, 10_000))
def test_word_signals_follow_their_definitions(seed):
    rng = random.Random(seed)
    words = rng.sample(WORDS, rng.randrange(3, 12))

    def text(least, most):
        return " ".join(rng.choices(words, k=rng.randint(least, most)))

    def page(number):
        source = f"# {text(1, 3)}\n\n## {text(1, 2)}\n\npump {text(0, 12)}\n"
        return markdown_document(source, f"{number}/{text(1, 2)}.md", "")

    # Under --split, even a short page has a heading. The added pages lie in another segment.
    index = Retriever.build([page(number) for number in range(12)], split=100)
    index.add([page(number) for number in range(12, 15)])
    layout, analyzer = index.model.layout, index.model.analyzer
    for query in [text(1, 5) for _ in range(5)] + [rng.choice(list(index.documents())).title]:
        head, documents = head_for(index, query)
        passages = [
            [analyzer.tokens(field) for field in layout.field_texts(document, section)]
            for document in documents
            for section in layout.cut(document)
        ]
        definitions = Definitions(head, passages)
        alone = list(map(definitions.signals, passages))
        expected = {name: [float(each[name]) for each in alone] for name in alone[0]}
        expected |= definitions.compared(passages, head)
        found = word_signals(head, head.candidates.factors)
        assert found.keys() == expected.keys()
        for name, column in found.items():
            np.testing.assert_allclose(
                column, expected[name], atol=1e-4, err_msg=f"{name} of {query!r}"
            )


def test_word_signals_read_only_the_start_of_a_long_query():
    index = Retriever.build(["red pump", "blue valve"])
    hits = index.search("pump " * MOST_TOKENS + "valve", explain=True)
    assert [hit.text for hit in hits] == ["red pump", "blue valve"]
    assert ["coverage" in hit.explanation for hit in hits] == [True, False]


def test_other_sections_are_those_beside_the_best_one():
    filler = "\n\n## Notes\n\n" + "filler " * 450

    def page(name, sections):
        parts = "".join(f"## Part {n}\n\nthe pump hums\n\n" for n in range(sections))
        return markdown_document(f"# Page\n\n{parts}{filler}", name, "")

    index = Retriever.build([page("x.md", 1), page("y.md", 3), page("z.md", 5)])
    head, documents = head_for(index, "pump")
    values = signals_of(head)["other sections"]
    found = {document.id: value for document, value in zip(documents, values, strict=True)}
    # The first section also holds the title's line, and so scores a little less.
    assert found == pytest.approx({"x.md": 0, "y.md": 0.5, "z.md": 1}, abs=0.03)
    assert [hit.id for hit in index.search("pump")] == ["z.md", "y.md", "x.md"]


def test_a_question_is_answered_by_the_page_that_has_what_it_asks_about_its_subject():
    """Elsewhere "maximum" is a common word, but among the pages on the subject it is rare."""
    about = "In Acme Forecast you can do task{} to the datasets of a project."
    pages = [{"title": "Acme Forecast datasets", "text": about.format(n)} for n in range(58)]
    pages += [{"text": f"The maximum size of part{n} is set by tool{n % 7}."} for n in range(80)]
    pages += [{"text": f"The usual size of bolt{n} is set by tool{n % 7}."} for n in range(320)]
    pages += [{"title": "Quotas", "text": "Acme Forecast projects have a maximum of 9 datasets."}]
    index, text = Retriever.build(pages), "What is the maximum of datasets in Acme Forecast?"
    first, second = index.search(text, 2, explain=True)
    assert first.title == "Quotas"
    assert first.explanation["terms"].score < second.explanation["terms"].score
