"""From the user's settings to a blank model, which can analyse documents and has seen none."""

from dataclasses import replace

from corpora.errors import UsageError
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.layout import BODY, TITLE
from indexer.encoders import EncoderIdentity, load_encoder
from indexer.encoders.given import NONE_GIVEN, GivenModels, missing_encoder
from indexer.encoders.remote import chosen_address
from indexer.fields.metadata import field_name
from indexer.model.model import Model
from indexer.model.presets import PRESETS
from indexer.model.settings import Settings


def blank_model(
    settings: Settings,
    previous: Model | None = None,
    *,
    given: GivenModels = NONE_GIVEN,
    identity: EncoderIdentity | None = None,
) -> Model:
    """It keeps the `previous` model's stop words, encoder and reranker, where those still apply.

    `given` came with these settings, and `identity` stands for vectors that come with no encoder.
    """
    kept = _with_earlier(given, settings, previous) if previous else given
    if settings.encoder is None:
        identity = None
    elif identity is None:
        identity = _chosen_encoder(settings, previous if given.encoder is None else None, kept)
    preset = PRESETS[settings.method]
    weights = {**preset.field_weights, **_own_field_weights(settings)}
    if previous and identity and identity == previous.encoder_identity:
        preset = preset.trusting_as(vars(previous.config))
    if previous and previous.analyzer.folds_scripts:
        analyzer = previous.analyzer
    else:
        analyzer = Analyzer.for_language(settings.language, settings.stemmer)
    return Model(
        settings=settings,
        config=replace(preset, field_weights=weights),
        analyzer=analyzer,
        encoder_identity=identity,
        given=kept,
    )


def blank_for_vectors(settings: Settings, width: int, given: GivenModels) -> Model:
    """For documents whose vectors were made elsewhere, and come with no encoder."""
    if not PRESETS[settings.method].encoder_weight:
        raise UsageError(f"--vectors works with --method auto, not with {settings.method}")
    identity = EncoderIdentity(name="vectors made elsewhere", dimension=width)
    return blank_model(replace(settings, encoder=identity.name), given=given, identity=identity)


def same_encoder(first: Model, second: Model) -> bool:
    """Whether both give a passage the same vector."""
    ours, theirs = first.encoder_identity, second.encoder_identity
    return bool(ours and theirs and ours.makes_same_vectors(theirs))


def without_encoder(settings: Settings) -> Settings:
    return replace(settings, encoder=None, encoder_url=None, query_prompt=None, passage_prompt=None)


def _same_choice(first: Settings, second: Settings) -> bool:
    return (first.encoder_url, first.passage_prompt) == (second.encoder_url, second.passage_prompt)


def _with_earlier(given: GivenModels, settings: Settings, previous: Model) -> GivenModels:
    """What was given for a model, or for its address, holds until the settings name another."""
    values = {}
    for role in ("encoder", "reranker"):
        is_same = getattr(given, role) is None
        for name in (role, f"{role}_url"):
            is_same = is_same and getattr(settings, name) == getattr(previous.settings, name)
            own = getattr(given, name)
            values[name] = getattr(previous.given, name) if is_same and own is None else own
    is_unchanged = all(value is getattr(previous.given, name) for name, value in values.items())
    return previous.given if is_unchanged else GivenModels.of(*values.values())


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
    settings: Settings, previous: Model | None, given: GivenModels
) -> EncoderIdentity:
    if previous and previous.settings.encoder == settings.encoder:
        identity = previous.encoder_identity
        assert identity
        if _same_choice(previous.settings, settings):
            prompt = settings.query_prompt
            return identity if prompt is None else replace(identity, query_prompt=prompt)
        if not (previous.can_encode or settings.encoder_url):
            raise missing_encoder(identity)
    encoder = load_encoder(
        settings.encoder if given.encoder is None else given.encoder,
        address=chosen_address("encoder", given.encoder_url, settings.encoder_url),
        query_prompt=settings.query_prompt,
        passage_prompt=settings.passage_prompt,
    )
    # An address that was given for this process alone is not stored.
    return replace(encoder.identity, url=settings.encoder_url)
