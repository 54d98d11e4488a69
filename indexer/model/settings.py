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
        for name in ("labels", "language", "stemmer", "id_field", "title_field", "encoding"):
            if not isinstance(value := getattr(self, name), str | None):
                raise UsageError(f"{name} takes a name, as a string, not {type(value).__name__}")
        if self.compress not in (None, True, False):
            raise UsageError(f"compress takes True or False, not {self.compress!r}")
        if self.compress is not None:
            object.__setattr__(self, "compress", bool(self.compress))
        _check_choice("method", self.method, tuple(PRESETS))
        if self.basis is not None:
            _check_choice("basis", self.basis, BASES)
        for name, least, most in (
            ("rank", 1, LARGEST_RANK),
            ("split", 10, 50_000),
            ("seed", 0, 2**32 - 1),
        ):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least, most))
        if self.gamma not in (None, "cv"):
            object.__setattr__(self, "gamma", _positive("gamma", self.gamma))
        for name in (
            "text_field",
            "boost",
            "include",
            "exclude",
            "skip_field",
            "list_field",
            "synonyms",
        ):
            object.__setattr__(self, name, _strings(name, getattr(self, name)))
        for name in ("query_prompt", "passage_prompt"):
            if not isinstance(value := getattr(self, name), str | None):
                raise UsageError(f"{name} takes a string, not {type(value).__name__}")
            if value is not None and self.encoder is None:
                raise UsageError(f"--{name.replace('_', '-')} is for an encoder; add --encoder")
        object.__setattr__(self, "weight", _field_weights(self.weight))
        if self.encoder is not None:
            object.__setattr__(self, "encoder", str(self.encoder))
            if not PRESETS[self.method].encoder_weight:
                raise UsageError(f"--encoder works with --method auto, not with {self.method}")
        self._check_models()
        if self.boost:
            _check_boosts(self.boost, self.method)
        if self.no_ignore not in (True, False):
            raise UsageError(f"no_ignore takes True or False, not {self.no_ignore!r}")
        object.__setattr__(self, "no_ignore", bool(self.no_ignore))
        used = [self.id_field, self.title_field, self.labels, *self.text_field, *self.boost]
        used += dict(self.weight)
        for name in self.skip_field:
            if plain(name) in map(plain, filter(None, used)):
                raise UsageError(f"--skip-field {name} drops a field that another option uses")
        if self.basis == "class-means" and self.labels is None:
            raise UsageError("--basis class-means needs classes; add --labels FIELD")

    def _check_models(self) -> None:
        for name in ("encoder_url", "reranker", "reranker_url"):
            if not isinstance(value := getattr(self, name), str | None):
                raise UsageError(f"{name} takes a string, not {type(value).__name__}")
            object.__setattr__(self, name, value or None)  # An empty one drops what was stored.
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
