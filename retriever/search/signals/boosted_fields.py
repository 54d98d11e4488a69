"""The numbers and dates that `--boost` names. Each model has its own."""

from indexer.model.boosts import Boost
from retriever.search.signals.group import SignalGroup


def boosted_fields(boosts: tuple[Boost, ...]) -> SignalGroup:
    return SignalGroup(
        {boost.signal: boost.description for boost in boosts},
        lambda stage: [stage.backend.boost(b, stage.candidates.rows) for b in boosts],
    )
