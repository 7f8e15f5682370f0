"""A flag for every setting, derived from the config."""

import argparse
import dataclasses
import json
import typing
from collections.abc import Callable, Container
from typing import Any, Literal

from rl_dropout.config.tree import SECTIONS, SETTINGS


def _json_object(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(
            f"""{text!r} is not JSON ({error}). Write it like '{{"size": 14, "on": false}}'"""
        ) from None


def _number(text: str) -> Any:
    """Also 1e6 and 200_000. The setting itself refuses what is no number."""
    parsers: tuple[Callable[[str], Any], ...] = (int, float, str)
    for parse in parsers:
        try:
            return parse(text)
        except ValueError:
            continue


def add_setting_flags(parser: argparse.ArgumentParser, without: Container[str] = ()) -> None:
    groups = {"": parser.add_argument_group("run")} | {
        name: parser.add_argument_group(name, kind.__doc__) for name, kind in SECTIONS.items()
    }
    for name, (section, field) in SETTINGS.items():
        if name not in without:
            add_flag(groups[section], field)


def add_flag(group: argparse._ActionsContainer, field: dataclasses.Field[Any]) -> None:
    kind = field.metadata["flag_type"] or field.type
    origin = typing.get_origin(kind)
    options: dict[str, Any] = {"metavar": "ID" if field.name == "env" else "NAME"}
    if kind is bool:
        options = {"action": argparse.BooleanOptionalAction}
    elif kind in (int, float):
        options = {"type": _number, "metavar": "N" if kind is int else "X"}
    elif origin is tuple:
        options = {"type": _number, "metavar": "N", "nargs": "+"}
    elif origin is dict:
        options = {"type": _json_object, "metavar": "JSON"}
    elif origin is Literal:
        options = {"metavar": "|".join(typing.get_args(kind))}
    has_default = field.default not in (dataclasses.MISSING, "", (), None)
    group.add_argument(
        f"--{field.name.replace('_', '-')}",
        default=argparse.SUPPRESS,
        help=field.metadata["help"] + (f" [{field.default}]" if has_default else ""),
        **options,
    )


def given_settings(parsed: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(parsed).items() if name in SETTINGS}
