"""How a pretrained model wants its texts prepared and pooled, read from its settings files."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from indexer.encoders.encoder import ModelError

# Each takes one text's token vectors, (tokens, dimension). They are in the order in which
# sentence-transformers joins them.
POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=0) / np.sqrt(len(tokens)),
    "weightedmean": lambda tokens: np.average(tokens, axis=0, weights=np.arange(len(tokens)) + 1),
    "lasttoken": lambda tokens: tokens[-1],
}
_POOLING_FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "weightedmean": "weightedmean_tokens",
}
_USUAL_MAX_TOKENS = 512
_TWO_RESERVED_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")
_E5 = re.compile(r"(^|[-_])e5($|[-_])(?!.*instruct)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    poolings: tuple[str, ...]
    pooling_is_stated: bool
    pool_prompt: bool  # whether the prompt's tokens count in the pooled vector
    max_tokens: int
    length_is_stated: bool
    lowercase: bool
    other_layers: tuple[str, ...]  # layers after the pooling, which only the graph can apply
    query_prompt: str
    passage_prompt: str


def read_settings(name: str, folder: Path) -> ModelSettings:
    try:
        return _read_settings(name, folder)
    except (AttributeError, KeyError, TypeError) as error:
        raise ModelError(
            f"the encoder {name} has a settings file of an unknown shape ({error})"
        ) from error


def known_prompts(name: str, folder: Path | None = None) -> tuple[str, str]:
    """The query and passage prompts of models that need them but do not declare them."""
    network = _read_json(folder / "config.json") if folder else {}
    names = (name, str(network.get("_name_or_path", "")))
    if any(_E5.search(Path(known).name) for known in names):
        return "query: ", "passage: "
    return "", ""


def is_static(folder: Path) -> bool:
    """Whether the model is a table of token vectors, and no network."""
    return "StaticEmbedding" in str(_read_json(folder / "modules.json"))


def is_cross_encoder(folder: Path) -> bool:
    """Any other network would load too, and get a last layer of random weights."""
    kinds = str(_read_json(folder / "config.json").get("architectures"))
    saved_as = _read_json(folder / "config_sentence_transformers.json").get("model_type")
    return "ForSequenceClassification" in kinds or saved_as == "CrossEncoder"


def _read_settings(name: str, folder: Path) -> ModelSettings:
    modules = {
        module["type"].rpartition(".")[2]: module["path"]
        for module in _read_json(folder / "modules.json")
    }
    pooling = _read_json(folder / modules.get("Pooling", "1_Pooling") / "config.json")
    modes = pooling.get("pooling_mode") or [
        mode for mode in POOLINGS if pooling.get(f"pooling_mode_{_POOLING_FLAGS.get(mode, mode)}")
    ]
    modes = [modes] if isinstance(modes, str) else modes
    if unknown := [mode for mode in modes if mode not in POOLINGS]:
        raise ModelError(f"the encoder {name} has an unknown pooling, {unknown[0]!r}")

    transformer = _read_json(folder / "sentence_bert_config.json")
    trained_length = transformer.get("max_seq_length")
    model = _read_json(folder / "config_sentence_transformers.json")
    # Newer versions of sentence-transformers save that length as the tokenizer's own limit.
    tokenizer = _read_json(folder / "tokenizer_config.json")
    is_in_tokenizer = bool(transformer) and 0 < tokenizer.get("model_max_length", 0) < 1e9
    prompts = model.get("prompts") or {}
    default = prompts.get(model.get("default_prompt_name")) or ""
    return ModelSettings(
        poolings=tuple(modes or ["mean"]),
        pooling_is_stated=bool(modes),
        pool_prompt=pooling.get("include_prompt", True),
        max_tokens=trained_length or longest_input(folder),
        length_is_stated=bool(trained_length) or is_in_tokenizer,
        lowercase=transformer.get("do_lower_case", False),
        other_layers=tuple(sorted(set(modules) - {"Transformer", "Pooling", "Normalize"})),
        query_prompt=prompts.get("query") or default,
        passage_prompt=next(
            (prompts[key] for key in ("document", "passage", "corpus") if prompts.get(key)), default
        ),
    )


def longest_input(folder: Path) -> int:
    """The most tokens that the network takes, which may be more than it was trained on."""
    network = _read_json(folder / "config.json")
    positions = network.get("max_position_embeddings")
    if positions and network.get("model_type") in _TWO_RESERVED_POSITIONS:
        positions -= 2
    limits = (_read_json(folder / "tokenizer_config.json").get("model_max_length"), positions)
    # A tokenizer with no limit states 1e30.
    stated = [int(limit) for limit in limits if limit and 0 < limit < 1e9]
    return min(stated, default=_USUAL_MAX_TOKENS)


def _read_json(path: Path) -> Any:
    """A settings file's content. An absent file sets nothing."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise ModelError(f"{path} is not valid JSON: {error}") from error
