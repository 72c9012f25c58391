"""The study's texts as the items of a paradigm, whose prompt and options take any of their columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.paradigms.trials import Trial
from semlake.extract.stimuli.templates import fill_row, slots_of
from semlake.flows.study.paradigms.items import Items, Listed
from semlake.lake.errors import SemlakeError
from semlake.lake.items import item_columns


def list_texts(texts: pa.Table, slots: Sequence[str], n_asked: int) -> Listed:
    """Returns each item's id, and its value for each of the slots."""
    columns = item_columns(texts)
    if unknown := [slot for slot in slots if slot not in (*columns, "n")]:
        known = ", ".join(name for name, values in columns.items() if values.null_count < len(values))
        raise SemlakeError(f"The slot {{{unknown[0]}}} has no column. The texts have: {known}.")
    columns.setdefault("n", pa.repeat(str(n_asked), len(texts)))
    values = (pc.utf8_trim_whitespace(columns[slot]).fill_null("").to_pylist() for slot in slots)
    return tuple(zip(texts["item"].to_pylist(), *values, strict=True))


@dataclass(frozen=True, eq=False)
class Texts(Items):
    """A cue is one of the listed rows."""

    name, slots, answers, settings = "texts", (), ("choice", "number", "words"), ("options",)
    is_of_words, cues_per_word = False, 16

    text_slots: tuple[str, ...]
    prompt_slots: tuple[str, ...]
    spellings: Mapping[str, Sequence[str]]
    """These are the templates of each option, by its name."""

    def __post_init__(self) -> None:
        if not self.cues:
            raise SemlakeError(f"The slots of {self.paradigm} are empty in every row of the texts.")
        for trial in self._trials_by_options:
            offered = list(zip(trial.option_names or (), trial.candidates or (), strict=True))
            where = f"The item {trial.item!r} of {self.paradigm}"
            if empty := {*self.spellings} - {name for name, _ in offered}:
                raise SemlakeError(f"{where} has no text for the option {min(empty)!r}.")
            for name, spelling in offered:
                if other := next((each for each, own in offered if own == spelling and each != name), None):
                    raise SemlakeError(f"{where} has {spelling!r} both as the option {name!r} and as {other!r}.")

    @cached_property
    def cues(self) -> tuple[Any, ...]:
        places = [place for place, slot in enumerate(self.text_slots, start=1) if slot != "n"]
        return tuple(row for row in self.listed if any(row[place] for place in places))

    @cached_property
    def _trials_by_options(self) -> list[Trial]:
        """Returns a trial for each different set of options."""
        slots = slots_of(*(each for own in self.spellings.values() for each in own))
        places = [1 + self.text_slots.index(slot) for slot in slots]
        firsts = {tuple(row[place] for place in places): row for row in reversed(self.cues)}
        return self.trials(list(firsts.values())[::-1], range(1))

    @cached_property
    def answer_words(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each for trial in self._trials_by_options for each in trial.candidates or ()))

    def trials(self, cues: Sequence[Any], runs: range) -> list[Trial]:
        found = []
        for item, *cells in cues:
            values = dict(zip(self.text_slots, cells, strict=True))
            offered = dict.fromkeys(
                (name, spelling)
                for name, templates in self.spellings.items()
                for template in templates
                if (spelling := fill_row(template, values).text.strip())
            )
            names, spellings = zip(*offered, strict=True) if offered else (None, None)
            shown = {slot: values[slot] for slot in self.prompt_slots}
            found += [Trial(None, run, 0, spellings, (), item, names, shown) for run in runs]
        return found

    def warnings(self) -> Iterator[str]:
        if n_blank := len(self.listed) - len(self.cues):
            yield f"{self.paradigm} leaves out {n_blank} of the {len(self.listed)} texts, whose slots are all empty."
