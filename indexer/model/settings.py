"""The choices that shape an index. They are stored with it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from corpora.columns import plain
from corpora.errors import UsageError
from indexer.fields.metadata import field_name
from indexer.model.presets import PRESETS

BASES = ("lsa", "class-means")
LARGEST_RANK = 2048
FIELD_WEIGHTS = (0.1, 100)  # the least and the most
MOST_FIELDS = 32
_RANGES = {"rank": (1, LARGEST_RANK), "split": (10, 50_000), "seed": (0, 2**32 - 1)}
_LISTS = ("text_field", "boost", "include", "exclude", "skip_field", "list_field", "synonyms")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None means that the value is chosen from the data."""

    method: str = "auto"
    labels: str | None = None
    rank: int | None = None
    basis: str | None = None
    gamma: float | str | None = None
    seed: int = 0
    encoder: str | None = None
    encoder_url: str | None = None
    reranker: str | None = None
    reranker_url: str | None = None
    compress: bool | None = None
    language: str = "en"
    stemmer: str | None = None
    split: int | None = None
    id_field: str | None = None
    title_field: str | None = None
    text_field: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    no_ignore: bool = False
    skip_field: tuple[str, ...] = ()
    list_field: tuple[str, ...] = ()
    encoding: str | None = None
    query_prompt: str | None = None
    passage_prompt: str | None = None
    weight: tuple[tuple[str, float], ...] = ()  # given as {field: weight}
    boost: tuple[str, ...] = ()  # fields, each after a minus sign if less is better
    synonyms: tuple[str, ...] = ()  # a rule each, in Solr's format

    def __post_init__(self) -> None:
        self._normalise()
        _check_choice("method", self.method, tuple(PRESETS))
        if self.basis is not None:
            _check_choice("basis", self.basis, BASES)
        if self.basis == "class-means" and self.labels is None:
            raise UsageError("--basis class-means needs classes; add --labels FIELD")
        self._check_models()
        if self.boost:
            _check_boosts(self.boost, self.method)
        used = [self.id_field, self.title_field, self.labels, *self.text_field, *self.boost]
        used += dict(self.weight)
        for name in self.skip_field:
            if plain(name) in map(plain, filter(None, used)):
                raise UsageError(f"--skip-field {name} drops a field that another option uses")

    def _normalise(self) -> None:
        """Check each value by itself, and give it the type that is stored."""
        for name, value in vars(self).items():
            if name in _LISTS:
                value = _strings(name, value)
            elif name == "weight":
                value = _field_weights(value)
            elif value is None:
                continue
            elif name in _RANGES:
                value = whole_number(name, value, *_RANGES[name])
            elif name in ("compress", "no_ignore"):
                if value not in (True, False):
                    raise UsageError(f"{name} takes True or False, not {value!r}")
                value = bool(value)
            elif name == "gamma":
                value = value if value == "cv" else _positive(name, value)
            elif name == "encoder":
                value = str(value)
            elif not isinstance(value, str):
                raise UsageError(f"{name} takes a string, not {type(value).__name__}")
            elif name in ("encoder_url", "reranker", "reranker_url"):
                value = value or None  # An empty one drops what was stored.
            object.__setattr__(self, name, value)

    def _check_models(self) -> None:
        for name in ("query_prompt", "passage_prompt"):
            if getattr(self, name) is not None and self.encoder is None:
                raise UsageError(f"--{name.replace('_', '-')} is for an encoder; add --encoder")
        if self.encoder is not None and not PRESETS[self.method].encoder_weight:
            raise UsageError(f"--encoder works with --method auto, not with {self.method}")
        for role in ("encoder", "reranker"):
            if getattr(self, f"{role}_url") and getattr(self, role) is None:
                raise UsageError(f"--{role}-url needs the model's name there; add --{role} NAME")
        if self.reranker and not PRESETS[self.method].last_stage_depth:
            raise UsageError(f"--reranker works with --method auto, not with {self.method}")

    def updated(self, options: dict[str, Any]) -> "Settings":
        """These settings with every option that is not None."""
        known = [field.name for field in fields(self)]
        for name in options.keys() - known:
            raise UsageError(f"unknown option {name!r}; the options are {', '.join(known)}")
        return Settings(**vars(self) | {k: v for k, v in options.items() if v is not None})


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if type(value) is int and least <= value <= most:  # Every query comes here, so it is quick.
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= value <= most:  # type: ignore[operator]
        raise UsageError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def _strings(name: str, value: Any) -> tuple[str, ...]:
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(item, str) for item in items):
        raise UsageError(f"{name} takes a string or a list of strings, not {value!r}")
    return items


def _field_weights(given: Any) -> tuple[tuple[str, float], ...]:
    try:
        weights = {name.strip(): weight for name, weight in dict(given).items()}
    except (TypeError, ValueError, AttributeError):
        raise UsageError(f'weight takes a dict, such as {{"title": 3}}, not {given!r}') from None
    least, most = FIELD_WEIGHTS
    for name, weight in weights.items():
        is_number = isinstance(weight, Real) and not isinstance(weight, bool)
        if not (is_number and least <= weight <= most):
            raise UsageError(
                f"the weight of {name!r} must be a number from {least} to {most}, not {weight!r}"
            )
    if len(weights) > MOST_FIELDS:
        raise UsageError(f"{len(weights)} fields have a weight; the limit is {MOST_FIELDS}")
    return tuple((name, float(weight)) for name, weight in weights.items())


def _check_boosts(boosts: tuple[str, ...], method: str) -> None:
    if not PRESETS[method].boost_weight:
        raise UsageError(f"--boost works with --method auto, not with {method}")
    names = {field_name(boost.removeprefix("-")) for boost in boosts} - {""}
    if len(names) < len(boosts) or len(names) > MOST_FIELDS:
        raise UsageError(f"--boost takes up to {MOST_FIELDS} different fields, not {list(boosts)}")


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")


def _positive(name: str, value: Any) -> float:
    try:
        if 0 < float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise UsageError(f"{name} must be a number above 0, or cv to cross-validate it, not {value!r}")
