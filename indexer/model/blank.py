"""From the user's settings to a blank model, which can analyse documents and has seen none."""

from dataclasses import replace

from indexer.analysis.analyzer import VERSION, Analyzer
from indexer.analysis.layout import BODY, TITLE
from indexer.encoders import EncoderIdentity, load_encoder
from indexer.metadata import field_name
from indexer.model.model import Model
from indexer.model.presets import PRESETS
from indexer.settings import Settings


def blank_model(settings: Settings, previous: Model | None = None) -> Model:
    """It keeps the `previous` model's stop words and encoder, where those still apply."""
    preset = PRESETS[settings.method]
    weights = {**preset.field_weights, **_own_field_weights(settings)}
    if previous and previous.analyzer.version == VERSION:
        analyzer = previous.analyzer
    else:
        analyzer = Analyzer.for_language(settings.language, settings.stemmer)
    return Model(
        settings=settings,
        config=replace(preset, field_weights=weights),
        analyzer=analyzer,
        encoder_identity=_encoder_identity(settings, previous),
    )


def same_encoder(first: Settings, second: Settings) -> bool:
    """Whether both give a passage the same vector."""
    return (first.encoder, first.passage_prompt) == (second.encoder, second.passage_prompt)


def _own_field_weights(settings: Settings) -> dict[str, float]:
    """Several text fields are kept apart. A lone one is the body, by whatever name."""
    texts = [field_name(name) for name in settings.text_field]
    aliases = {"text": BODY} if "text" not in texts else {}
    aliases |= dict.fromkeys(texts, BODY) if len(texts) == 1 else {}
    aliases |= {field_name(settings.title_field): TITLE} if settings.title_field else {}
    weights = {name: 1.0 for name in texts if name not in aliases}
    for name, weight in settings.weight:
        weights[aliases.get(field_name(name), field_name(name))] = weight
    return weights


def _encoder_identity(settings: Settings, previous: Model | None) -> EncoderIdentity | None:
    if settings.encoder is None:
        return None
    if previous and same_encoder(previous.settings, settings):
        assert previous.encoder
        identity = previous.encoder_identity or previous.encoder.identity
        prompt = settings.query_prompt
        return identity if prompt is None else replace(identity, query_prompt=prompt)
    prompts = {"query_prompt": settings.query_prompt, "passage_prompt": settings.passage_prompt}
    return load_encoder(settings.encoder, **prompts).identity  # type: ignore[arg-type]
