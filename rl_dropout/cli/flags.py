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
        if name in without:
            continue
        origin = typing.get_origin(field.type)
        options: dict[str, Any] = {"metavar": "ID" if name == "env" else "NAME"}
        if field.type is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif field.type in (int, float):
            options = {"type": _number, "metavar": "N" if field.type is int else "X"}
        elif origin is tuple:
            options = {"type": _number, "metavar": "N", "nargs": "+"}
        elif origin is dict:
            options = {"type": _json_object, "metavar": "JSON"}
        elif origin is Literal:
            options = {"metavar": "|".join(typing.get_args(field.type))}
        has_default = field.default not in (dataclasses.MISSING, "")
        groups[section].add_argument(
            f"--{name.replace('_', '-')}",
            default=argparse.SUPPRESS,
            help=field.metadata["help"] + (f" [{field.default}]" if has_default else ""),
            **options,
        )


def given_settings(parsed: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(parsed).items() if name in SETTINGS}
