"""The one way to get an encoder."""

import os
from dataclasses import replace
from typing import Any

from indexer.encoders.encoder import (
    Encoder,
    EncoderIdentity,
    ModelError,
    changed_encoder,
    check_dimension,
    check_probe,
    probe_of,
)
from indexer.encoders.function import FunctionEncoder, name_of
from indexer.encoders.model_files import (
    FLOAT_WEIGHTS,
    INT8_WEIGHTS,
    TORCH_WEIGHTS,
    ModelFiles,
    locate,
)
from indexer.encoders.model_settings import known_prompts, read_settings
from indexer.encoders.onnx import OnnxEncoder, PartialGraphError
from indexer.encoders.pytorch import TorchEncoder
from indexer.encoders.remote import Address, RemoteEncoder


def load_encoder(
    name: Any,
    *,
    address: Address | None = None,
    query_prompt: str | None = None,
    passage_prompt: str | None = None,
    expected: EncoderIdentity | None = None,
    quantized: bool = True,
) -> Encoder:
    """Load an encoder from a hub name, a folder or a name at an address, or wrap the user's code.

    A prompt that is None is the stored one, or else the model's own. `expected` is the identity
    that an index stored: its revision, weights and output are used, and an encoder with other
    files, another dimension or another vector for the probe text is refused. `quantized`
    prefers int8 weights where there are any.
    """
    if expected and not expected.is_unknown:
        query_prompt = expected.query_prompt if query_prompt is None else query_prompt
        passage_prompt = expected.passage_prompt if passage_prompt is None else passage_prompt
    if address or not isinstance(name, str | os.PathLike):
        label = name if isinstance(name, str) else name_of(name)
        if expected and expected.fingerprint:
            raise changed_encoder(
                label, "that one is a model's files, and needs no code or address"
            )
        dimension = expected.dimension if expected else None
        encoder: Encoder
        if address:
            prompts = _prompts(known_prompts(label), query_prompt, passage_prompt)
            encoder = RemoteEncoder(name, address, prompts, dimension)
        else:
            encoder = FunctionEncoder(name, query_prompt or "", passage_prompt or "", dimension)
        if expected and expected.probe:
            check_probe(label, encoder.identity.probe, expected.probe)
        return encoder

    name = os.fspath(name)
    if expected and expected.weights:
        choices: tuple[str, ...] = (expected.weights,)
    else:
        choices = (*(INT8_WEIGHTS if quantized else ()), *FLOAT_WEIGHTS, TORCH_WEIGHTS)
    given = query_prompt, passage_prompt
    try:
        encoder = _from_files(name, locate(name, choices, expected), given, expected)
    except PartialGraphError as error:
        try:
            files = locate(name, (TORCH_WEIGHTS,), expected)
        except ModelError:
            raise error from None
        encoder = _from_files(name, files, given, expected)
    if expected:
        check_dimension(name, encoder.dimension, expected.dimension)
        if expected.probe:
            check_probe(name, probe_of(encoder), expected.probe)
    return encoder


def _from_files(
    name: str,
    files: ModelFiles,
    given_prompts: tuple[str | None, str | None],
    expected: EncoderIdentity | None,
) -> Encoder:
    fingerprint, stored = files.fingerprint(), expected and expected.fingerprint
    if stored and stored != fingerprint and stored != files.fingerprint(as_format_2=True):
        raise changed_encoder(name, "its files have changed")
    settings = read_settings(name, files.folder)
    own = (settings.query_prompt, settings.passage_prompt)
    prompts = _prompts(own if any(own) else known_prompts(name, files.folder), *given_prompts)
    if files.weights == TORCH_WEIGHTS:
        return TorchEncoder(name, files, prompts, fingerprint)
    settings = replace(settings, query_prompt=prompts[0], passage_prompt=prompts[1])
    output = expected.output if expected else None
    encoder = OnnxEncoder(name, files, settings, fingerprint=fingerprint, output=output)
    if not expected:
        encoder.note_guesses()
    return encoder


def _prompts(own: tuple[str, str], query: str | None, passage: str | None) -> tuple[str, str]:
    return own[0] if query is None else query, own[1] if passage is None else passage
