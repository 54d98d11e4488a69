"""The Typer app: every command, under its heading in the help."""

import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from retriever.commands import build, change, inspect, pin, publish, search, serve
from retriever.commands.evaluate import evaluate
from retriever.commands.language_model import judge, write_queries

_PASSWORD = re.compile(r"(?i)(://[^:/\s]*:)\S*(?=@)|(password\s*=\s*)\S+")


def _without_types(parameters: list[Any]) -> list[Any]:
    """The help would show <bool> beside a flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:
        """Typer quotes an argument that it does not expect, which may be a database's address."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                error.message = _PASSWORD.sub(r"\1\2***", message)  # type: ignore[attr-defined]
            raise


def _with_groups_spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it, with each group's options in place of that group."""
    groups: dict[str, Any] = {}
    parameters = []
    for name, own in signature(command).parameters.items():
        if is_dataclass(own.annotation):
            groups[name] = own.annotation
        members = signature(groups[name]).parameters.values() if name in groups else [own]
        parameters += [member.replace(kind=Parameter.KEYWORD_ONLY) for member in members]

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(member.name) for member in fields(group)))
        command(**given)

    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


app = typer.Typer(
    cls=_Group,
    name="hdilr",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Build": [build.index, build.learn, change.add, change.remove, change.sync],
    "Ask a language model": [write_queries, judge],
    "Search": [search.query, search.batch, search.rerank, search.suggest],
    "Pin and hide": [pin.pin, pin.hide, pin.unpin, pin.pins],
    "Serve": [serve.serve, inspect.log, serve.mcp, publish.cluster],
    "Inspect": [evaluate, inspect.info, inspect.check, inspect.backup, inspect.export],
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(cls=_Command, rich_help_panel=panel)(_with_groups_spread(command))
for target in publish.publish.registered_commands:
    target.cls = _Command
app.add_typer(publish.publish, name="publish", cls=_Group, rich_help_panel="Serve")


def _show_version(asked: bool) -> None:
    if asked:
        from retriever import __version__

        print(f"hdilr {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Search that learns what relevant means in your collection."""
