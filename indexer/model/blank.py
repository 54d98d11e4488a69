"""From the user's settings to a blank model, which can analyse documents and has seen none."""

from dataclasses import replace

from corpora.errors import UsageError
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.layout import BODY, TITLE
from indexer.encoders import EncoderIdentity, load_encoder
from indexer.encoders.given import GivenEncoder, missing_encoder
from indexer.fields.metadata import field_name
from indexer.model.model import Model
from indexer.model.presets import PRESETS
from indexer.model.settings import Settings


def blank_model(
    settings: Settings,
    previous: Model | None = None,
    *,
    encoder: GivenEncoder | None = None,
    identity: EncoderIdentity | None = None,
) -> Model:
    """It keeps the `previous` model's stop words and encoder, where those still apply.

    `encoder` is the user's own code, and `identity` stands for vectors that come with no encoder.
    """
    if settings.encoder is None:
        encoder = identity = None
    elif identity is None:
        identity, encoder = _chosen_encoder(settings, previous, encoder)
    preset = PRESETS[settings.method]
    weights = {**preset.field_weights, **_own_field_weights(settings)}
    if previous and previous.analyzer.folds_scripts:
        analyzer = previous.analyzer
    else:
        analyzer = Analyzer.for_language(settings.language, settings.stemmer)
    return Model(
        settings=settings,
        config=replace(preset, field_weights=weights),
        analyzer=analyzer,
        encoder_identity=identity,
        given_encoder=encoder,
    )


def blank_for_vectors(settings: Settings, width: int) -> Model:
    """For documents whose vectors were made elsewhere, and come with no encoder."""
    if not PRESETS[settings.method].encoder_weight:
        raise UsageError(f"--vectors works with --method auto, not with {settings.method}")
    identity = EncoderIdentity(name="vectors made elsewhere", dimension=width)
    return blank_model(replace(settings, encoder=identity.name), identity=identity)


def same_encoder(first: Model, second: Model) -> bool:
    """Whether both give a passage the same vector."""
    ours, theirs = first.encoder_identity, second.encoder_identity
    return bool(ours and theirs and ours.makes_same_vectors(theirs))


def without_encoder(settings: Settings) -> Settings:
    return replace(settings, encoder=None, query_prompt=None, passage_prompt=None)


def _same_choice(first: Settings, second: Settings) -> bool:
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


def _chosen_encoder(
    settings: Settings, previous: Model | None, given: GivenEncoder | None
) -> tuple[EncoderIdentity, GivenEncoder | None]:
    if previous and given is None and previous.settings.encoder == settings.encoder:
        given, identity = previous.given_encoder, previous.encoder_identity
        assert identity
        if _same_choice(previous.settings, settings):
            prompt = settings.query_prompt
            return identity if prompt is None else replace(identity, query_prompt=prompt), given
        if not previous.can_encode:
            raise missing_encoder(identity)
    encoder = load_encoder(
        given.source if given else settings.encoder,
        query_prompt=settings.query_prompt,
        passage_prompt=settings.passage_prompt,
    )
    return encoder.identity, given
