"""The numbers and dates that `--boost` names. Each model has its own."""

from indexer.model.config import RankingConfig
from retriever.search.signals.group import SignalGroup


def boosted_fields(config: RankingConfig) -> SignalGroup:
    return SignalGroup(
        {boost.signal: boost.description for boost in config.boosts},
        lambda stage: [stage.backend.boost(b, stage.candidates.rows) for b in config.boosts],
    )
