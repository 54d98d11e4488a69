"""The one way to get an encoder."""

import os
from dataclasses import replace
from typing import Any

from indexer.encoders.encoder import (
    Encoder,
    EncoderIdentity,
    changed_encoder,
    check_dimension,
    check_probe,
    probe_of,
)
from indexer.encoders.function import FunctionEncoder, name_of
from indexer.encoders.model_files import FLOAT_WEIGHTS, INT8_WEIGHTS, locate
from indexer.encoders.model_settings import known_prompts, read_settings
from indexer.encoders.onnx import OnnxEncoder


def load_encoder(
    name: Any,
    *,
    query_prompt: str | None = None,
    passage_prompt: str | None = None,
    expected: EncoderIdentity | None = None,
    quantized: bool = True,
) -> Encoder:
    """Load an encoder from a hub name or a folder, or wrap the user's function or object.

    A prompt that is None is the stored one, or else the model's own. `expected` is the identity
    that an index stored: its revision, weights and output are used, and an encoder with other
    files, another dimension or another vector for the probe text is refused. `quantized`
    prefers int8 weights where there are any.
    """
    if expected and not expected.is_unknown:
        query_prompt = expected.query_prompt if query_prompt is None else query_prompt
        passage_prompt = expected.passage_prompt if passage_prompt is None else passage_prompt
    if not isinstance(name, str | os.PathLike):
        if expected and expected.fingerprint:
            raise changed_encoder(
                name_of(name), "that one is a model's files, and needs no encoder="
            )
        dimension = expected.dimension if expected else None
        function = FunctionEncoder(name, query_prompt or "", passage_prompt or "", dimension)
        if expected and expected.probe:
            check_probe(name_of(name), function.identity.probe, expected.probe)
        return function

    name = os.fspath(name)
    if expected and expected.weights:
        choices: tuple[str, ...] = (expected.weights,)
    else:
        choices = INT8_WEIGHTS + FLOAT_WEIGHTS if quantized else FLOAT_WEIGHTS
    files = locate(name, choices, expected)
    fingerprint = files.fingerprint()
    if expected and expected.fingerprint and fingerprint != expected.fingerprint:
        raise changed_encoder(name, "its files have changed")

    settings = read_settings(name, files.folder)
    prompts = (settings.query_prompt, settings.passage_prompt)
    if not any(prompts):
        prompts = known_prompts(name, files.folder)
    settings = replace(
        settings,
        query_prompt=prompts[0] if query_prompt is None else query_prompt,
        passage_prompt=prompts[1] if passage_prompt is None else passage_prompt,
    )
    encoder = OnnxEncoder(
        name,
        files,
        settings,
        fingerprint=fingerprint,
        output=expected.output if expected else None,
    )
    if expected:
        check_dimension(name, encoder.dimension, expected.dimension)
        if expected.probe:
            check_probe(name, probe_of(encoder), expected.probe)
    else:
        encoder.note_guesses()
    return encoder
