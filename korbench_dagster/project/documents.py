"""From YAML to checked settings, with messages that name the key and the fix."""

import codecs
import dataclasses
import re
import typing
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.settings import Settings

T = TypeVar("T", bound=Settings)


class _Loader(yaml.SafeLoader):
    """Keeps keys as written (a model may be called `no` or `1.10`), and refuses one that is repeated."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise KorbenchError(
                    f"line {key.start_mark.line + 1}: a key must be plain text. Put it in quotes."
                )
            if key.value in seen:
                raise KorbenchError(
                    f"line {key.start_mark.line + 1}: '{key.value}' appears twice. Rename or remove one."
                )
            seen.add(key.value)
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep=True) for key, value in node.value}


def parse_yaml(content: bytes) -> Any:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_wide else ("utf-8-sig", "cp949"):
        with suppress(UnicodeDecodeError):
            text = content.decode(encoding)
            break
    else:
        raise KorbenchError("the file is not UTF-8. Save it as UTF-8.")
    try:
        document = yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}: " if mark else ""
        raise KorbenchError(
            f"{where}this is not valid YAML: {getattr(error, 'problem', None) or error}. "
            "Check the indentation "
            "(spaces, not tabs), and put quotes around values that hold : * or {."
        ) from None
    return document


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@cache
def _hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def validate(kind: type[T], entry: dict[str, Any], where: str) -> T:
    hints = _hints(typing.cast(type, kind))
    for key, value in entry.items():  # YAML reads `yes` and `on` as true, which pydantic would take for 1.
        kinds = str(hints.get(key, "bool"))
        values = value if isinstance(value, list) else [value]
        if any(isinstance(part, bool) for part in values) and not re.search("bool|Any", kinds):
            path = ".".join(filter(None, [where, key]))
            raise KorbenchError(f"{path} cannot be true or false. Give a number, or put text in quotes.")
    # `shots: 5` and `subsets: history` can only mean a list of one.
    listed = {
        key: [value] if isinstance(value, str | int) and _is_only_a_list(hints.get(key)) else value
        for key, value in entry.items()
    }
    try:
        settings: T = _adapter(typing.cast(type, kind)).validate_python(listed)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(kind, where, problem) for problem in error.errors())
        raise KorbenchError("\n".join(problems)) from None
    return settings


def _is_only_a_list(hint: Any) -> bool:
    options = [hint] if typing.get_origin(hint) is tuple else typing.get_args(hint)
    return {typing.get_origin(option) for option in options if option is not type(None)} == {tuple}


def _describe(kind: type, where: str, problem: Any) -> str:
    """Values are not repeated, unless from a fixed set: a misplaced one may be a secret."""
    location = [str(part) for part in problem["loc"]]
    path = ".".join(filter(None, [where, *location]))
    if problem["type"] == "unexpected_keyword_argument":
        return f"{path}: unknown key '{location[-1]}'. {suggest(location[-1], _keys_at(kind, location[:-1]))}"
    if problem["type"] == "missing":
        return f"{path} is required. Add it."
    if problem["type"] == "literal_error":
        valid = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        return (
            f"{path}: '{problem['input']}' is not one of its values. {suggest(str(problem['input']), valid)}"
        )
    message = (
        problem["msg"]
        .removeprefix("Value error, ")
        .replace("Input should", "it must")
        .replace("tuple", "list")
    )
    return f"{path}: {message.rstrip('.')}."


def _keys_at(kind: type, location: list[str]) -> list[str]:
    for name in location:
        hint = typing.get_type_hints(kind).get(name)
        kind = next(
            (k for k in (hint, *typing.get_args(hint)) if isinstance(k, type) and issubclass(k, Settings)),
            kind,
        )
    return [item.name for item in dataclasses.fields(kind)]
