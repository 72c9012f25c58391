"""A setting that the study file leaves unset takes the value that the study's data records.

So a default can improve in a new release without stranding the studies that began under the old one.
"""

import copy
from collections.abc import Iterator
from typing import Any

from semlake.flows.study.paradigms import READY_MADE
from semlake.flows.study.settings.file import StudyFile
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.sealed import Document
from semlake.lake.settings import Section

WORK = ("trials", "prompts", "retries", "retest", "sweep", "masked", "target", "generated")
Place = tuple[str | int, ...]


def with_recorded(values: Document, settings: StudyFile, recorded: Document) -> tuple[Document, Document]:
    """Returns the study file's values with those filled in, and the ones that were, by their full names."""
    values, taken = copy.deepcopy(values), {}
    values["models"] = [{"id": model} if isinstance(model, str) else model for model in values["models"]]
    if values.get("texts", {}).get("surprisal") is True:
        values["texts"]["surprisal"] = {}
    for place, prefix, section, texts in _tables(settings):
        for full_name, default in (section.identity(prefix, *WORK) | texts).items():
            name = full_name.rpartition(".")[2]
            was_set = recorded.get(full_name, default) != default or recorded.get(f"{full_name}_is_set")
            if was_set and name not in section.model_fields_set:
                table: Any = values
                for part in place:
                    table = table[part] if isinstance(part, int) else table.setdefault(part, {})
                table[name] = taken[full_name] = recorded[full_name]
    return values, taken


def _tables(settings: StudyFile) -> Iterator[tuple[Place, str, Section, Document]]:
    """Yields each table's place in the file, its name in an identity, its settings, and its built-in texts."""
    yield (), "", settings, {}
    yield ("states",), "states", settings.states, {"states.meaning_frame": settings.states.meaning_frame}
    for name in ("texts", "sentences", "bert"):
        if section := getattr(settings, name):
            yield (name,), name, section, {}
    if settings.texts and settings.texts.surprisal:
        yield ("texts", "surprisal"), "texts.surprisal", settings.texts.surprisal, {}
    for number, model in enumerate(settings.models):
        yield ("models", number), f"models.{model.label}", model, {}
    for name, paradigm in settings.paradigms.items():
        texts = {f"{name}.{role}": text for role, text in paradigm.templates(DEFAULT_CONDITION).items()}
        yield ((name,), name, paradigm, texts) if name in READY_MADE else (("paradigms", name), name, paradigm, {})
    for name, intervention in settings.interventions.items():
        yield ("interventions", name), f"interventions.{name}", intervention, {}
