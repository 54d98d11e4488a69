"""From a query as it was typed to the query that is planned, and the condition on its hits."""

from typing import NamedTuple

import numpy as np

from indexer.analysis.layout import BODY, TITLE, WRITTEN
from indexer.fields.metadata import field_name
from indexer.model.analyzed_query import AnalyzedQuery, analyze_tokens
from indexer.model.model import Model
from retriever.query.dictionary import Dictionary, WordSource
from retriever.query.interpretation import interpret
from retriever.query.parser import is_plain, parse
from retriever.query.request import Request
from retriever.query.rewriting import Rewriter, Rewritten
from retriever.query.tree import Query


class PreparedQuery(NamedTuple):
    typed: str
    words: Rewritten
    condition: Query | None = None

    @property
    def encoder_text(self) -> str:
        """An encoder may know a word that the collection lacks, so it reads the typed one too."""
        return " ".join((self.words.text, *self.words.replaced))

    def analyzed(self, model: Model, encoding: np.ndarray | None = None) -> AnalyzedQuery:
        """Its `text` stays as it was typed, since that is what feedback is given on."""
        if encoding is None:
            encoding = model.encode([self.encoder_text], query=True)[0]
        text, _, _, discounts, alternatives, tokens = self.words
        query = analyze_tokens(model, tokens or model.analyzer.tokens(text), encoding, self.typed)
        if discounts or alternatives:
            return query._replace(discounts=discounts, alternatives=alternatives)
        return query


def prepare(text: str, model: Model, source: WordSource, request: Request) -> PreparedQuery:
    tree = parse(text, field_names(model)) if request.syntax else None
    rewriter = Rewriter(model, Dictionary(model.analyzer, source), corrects=request.typos)
    if tree is not None and not is_plain(tree):
        return PreparedQuery(text, *interpret(text, tree, rewriter))
    return PreparedQuery(text, rewriter.rewrite(text))


def field_names(model: Model) -> dict[str, str]:
    """The searched fields, by each name that a query may call them."""
    settings = model.settings
    names = {name: name for name in model.config.field_weights if name != WRITTEN}
    for name in ("text", *settings.text_field):
        names.setdefault(field_name(name), BODY)
    if settings.title_field:
        names.setdefault(field_name(settings.title_field), TITLE)
    return names
