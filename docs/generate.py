"""Writes settings.md and tables.md from the source. `make docs` runs it, and a test checks the result."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from semlake.analysis.steps import result_schemas
from semlake.flows.study.settings.file import StudyFile
from semlake.flows.study.settings.toml import fields, sections
from semlake.lake.descriptions import of_marts, of_schemas
from semlake.lake.schemas.design import DESIGN, LIVE
from semlake.lake.schemas.raw import RAW
from semlake.lake.settings import RECOMPUTES, Effect, effect_of

GENERATED = "<!-- Written by docs/generate.py. Change the source, then run `make docs`. -->"
LONGEST_DEFAULT = 60
EFFECTS = {"refused": "is refused", "adds": "adds work", "recomputes": "recomputes", "none": "has no effect"}


def settings_page() -> str:
    introduction = (
        "A study file is TOML. Paths in it are taken from its own folder. "
        "The column “A change” says what changing a setting does "
        "[once a study has data](own-study.md#changing-a-study)."
    )
    return "\n".join(
        ["# Study file settings", "", GENERATED, "", introduction, *_section("Top level", "", StudyFile), ""]
    )


def _section(title: str, path: str, settings: type[BaseModel], inherited: Effect | None = None) -> Iterator[str]:
    yield from ("", f"## {title}", "", "| Setting | Default | A change | Meaning |", "|---|---|---|---|")
    for name, field in fields(settings).items():
        meaning = " ".join((field.description or "").split())
        assert meaning, f"{settings.__name__}.{name} is not described"
        if get_origin(field.annotation) is Literal:
            meaning += f" One of {', '.join(f'`{value}`' for value in get_args(field.annotation))}."
        yield f"| `{name}` | {_default(field)} | {EFFECTS[(inherited or effect_of(field)).change]} | {meaning} |"
    for name, field in fields(settings).items():
        for inner in sections(field.annotation):
            kind = get_origin(field.annotation)
            inner_path = f"{path}{name}{'.NAME' if kind is dict else ''}"
            yield from _section(
                f"`[[{inner_path}]]`" if kind is list else f"`[{inner_path}]`",
                f"{inner_path}.",
                inner,
                RECOMPUTES if RECOMPUTES in (inherited, effect_of(field)) else None,
            )


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, "", [], {}) or isinstance(field.default, BaseModel):
        return ""
    return f"`{text}`" if len(text := json.dumps(field.default)) <= LONGEST_DEFAULT else ""


def tables_page() -> str:
    groups = {
        "What a study was run on": of_schemas(LIVE | DESIGN),
        "Trials, counts and audits": of_marts(),
        "Results": of_schemas(result_schemas()),
        "Raw files": {f"raw/{kind}": found for kind, found in of_schemas(RAW).items()},
    }
    lines = ["# Tables and columns", "", GENERATED, ""]
    lines.append(
        "Shares are fractions from 0 to 1. An undefined value is null, and `reason` says why. "
        "Raw files are not SQL tables."
    )
    for title, tables in groups.items():
        lines += ["", f"## {title}"]
        for name, (one_row, columns) in tables.items():
            lines += ["", f"### `{name}`", "", one_row, "", "| Column | Meaning |", "|---|---|"]
            lines += [f"| `{column}` | {meaning} |" for column, meaning in columns.items()]
    return "\n".join([*lines, ""])


PAGES = {"settings.md": settings_page, "tables.md": tables_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), encoding="utf-8")
