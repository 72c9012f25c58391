"""Reads TOML files into settings, with one plain message for what is wrong."""

import re
import tomllib
import typing
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from semlake.extract.readers.files import existing_file, explained_failures
from semlake.extract.readers.limits import check_limit
from semlake.lake.errors import SemlakeError
from semlake.lake.sql import near

Settings = TypeVar("Settings", bound=BaseModel)
MAX_STUDY_FILE_BYTES = 2_000_000
"""A larger file would take seconds to parse, before any of its settings could be refused."""


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def read_text(path: Path) -> str:
    path = existing_file(path)
    check_limit(path.stat().st_size, MAX_STUDY_FILE_BYTES, "bytes", path)
    with explained_failures(path):
        return path.read_text(encoding="utf-8-sig")


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = " It has curly quotes, where TOML needs straight ones." if set("“”") & set(text) else ""
        if at := re.search(r"at line (\d+)", str(error)):
            line = text.split("\n")[int(at[1]) - 1]
            hint += f" The line is {line[:100]!r}."  # repr shows what an editor hides, such as a no-break space
        raise SemlakeError(f"{path} is not valid TOML: {error}.{hint}") from None
    except (ValueError, RecursionError):
        raise SemlakeError(f"{path} has a number that is too long, or values that are nested too deeply.") from None


def validate(kind: type[Settings], values: dict[str, Any], path: Path) -> Settings:
    try:
        return kind.model_validate(values, context={"folder": path.expanduser().absolute().parent})
    except ValidationError as error:
        faults = error.errors()
        # A misspelt setting is also a missing one, and the spelling is the cause.
        faults = [fault for fault in faults if fault["type"] == "extra_forbidden"] or faults
        raise SemlakeError(f"{path}: " + " ".join(_explain(kind, fault) for fault in faults[:5])) from None


def sections(annotation: Any) -> list[type[BaseModel]]:
    """Returns the tables that a setting of this type holds."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [found for argument in typing.get_args(annotation) for found in sections(argument)]


def fields(section: type[BaseModel]) -> dict[str, FieldInfo]:
    """Returns a table's settings by their names in a study file."""
    return {field.alias or name: field for name, field in section.model_fields.items()}


def _explain(kind: type[BaseModel], fault: Any) -> str:
    name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).lstrip(".")
    if fault["type"] == "missing":
        return f"The setting {name} is missing."
    if fault["type"] != "extra_forbidden":
        message = fault["msg"].removeprefix("Value error, ")
        return f"{name}: {message}." if name else f"{message}."
    root, misspelt = kind, fault["loc"][-1]
    for part in fault["loc"][:-1]:
        if part in fields(kind):
            kind = sections(fields(kind)[part].annotation)[0]
    if misspelt in fields(root):
        return f"There is no setting {name}. Put {misspelt} at the top, above the first [table]."
    if offer := near(misspelt, fields(kind)):
        return f"There is no setting {name}.{offer}"
    return f"There is no setting {name}. The settings there are: {', '.join(fields(kind))}."
