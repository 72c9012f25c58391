"""From the texts' columns and the study's settings to designs, folds and permutations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from pydantic import Field, NonNegativeInt, PositiveInt

from semlake.analysis.inputs.properties import Properties
from semlake.analysis.inputs.samples import Basis, Sample, Shown, bases
from semlake.analysis.inputs.subsets import BySettings
from semlake.analysis.layers import States, remembered
from semlake.analysis.stats.design import Design, make_design
from semlake.analysis.stats.permutations import probe_permutations
from semlake.analysis.stats.splits import Fold, groupings, make_folds
from semlake.analysis.step import Input, Step
from semlake.lake.errors import SemlakeError
from semlake.lake.items import item_columns
from semlake.lake.sealed import Document
from semlake.lake.settings import Column, Section

OPERATOR_SPLITS = {("content",): "loco", ("paraphrase",): "lopo", ("content", "paraphrase"): "both"}
TOKEN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+|\S")
"""A token is a word or a sign. Scripts without spaces go by their characters."""


class ProbeSettings(BySettings):
    label: Column
    """What the probe predicts from a layer: a column of the texts, a property of the words, or a paradigm that rates
    words."""
    continuous: bool = False
    """Whether the label is a number, which a ridge regression then predicts, and not a class."""
    held_out: list[Column] = Field([], max_length=3)
    """Columns that group the texts, such as their topic. For each, the probe is tested on groups that it was not
    trained on. With several, one more test holds out all of them at once."""
    nested: list[Column] = []
    """The `held_out` columns whose groups each belong to one class. Paraphrase 1 of one instruction, for example, has
    nothing to do with paraphrase 1 of another."""
    classifiers: list[Literal["centroid", "logistic"]] = Field(["centroid", "logistic"], min_length=1)
    """The kinds of probe. `centroid` picks the class whose mean state is nearest, and `logistic` is a class-balanced
    logistic regression."""
    features: list[Literal["deltas", "states"]] = Field(["deltas"], min_length=1)
    """What a probe reads of a generated answer: `deltas`, the steps from each token's state to the next, or `states`,
    their mean. Other strategies always use `states`."""
    rank: list[PositiveInt] = []
    """Also fit probes that may use only this many directions between the classes' mean states, to see how few are
    needed."""
    permutations: NonNegativeInt = 199
    """How often the labels are shuffled for the probes' p-values."""
    tested: list[Literal["centroid", "logistic"]] = ["centroid", "logistic"]
    """The kinds of probe that get a p-value. With thousands of texts, that takes hours for `logistic`."""
    max_folds: int = Field(20, ge=2)
    """The most times that a probe is fitted for one `held_out` column. If the column has more groups, several are held
    out together."""


class Split(NamedTuple):
    folds: list[Fold]
    labellings: np.ndarray
    """The first of these [labelling, item] is the true one. The tested split also has its permutations."""
    groupings: list[np.ndarray]
    """Its intervals leave these out in turn."""


@dataclass(frozen=True, eq=False)
class ProbePlan:
    kept: np.ndarray
    """These are the places of the items that it uses."""
    design: Design
    splits: dict[str, Split]

    @property
    def strictest(self) -> str:
        """This split is the one that is tested against permuted labels, or else the one that holds out the most."""
        return next((name for name, split in self.splits.items() if len(split.labellings) > 1), [*self.splits][-1])


class Labels:
    """It holds the columns of some texts or words, by their lower-case names."""

    def __init__(self, columns: Mapping[str, Sequence[Any]], shown: Shown | None = None) -> None:
        self.columns: dict[str, Any] = {name: np.array(values, dtype=object) for name, values in columns.items()}
        each_its_own = range(len(next(iter(columns.values()), ())))
        self.shown = shown or Shown(each_its_own, each_its_own)

    @classmethod
    def of_texts(cls, items: pa.Table, strategies: Iterable[str] = ()) -> "Labels":
        """Takes the texts that are not blank, before there are states. Their targets are not known yet."""
        items = items.filter(pc.match_substring_regex(items["text"], r"[^\s\pZ]").fill_null(True))
        if not len(items):
            raise SemlakeError("Every text is blank, so there is nothing to analyse.")
        return cls(_columns(items), None if "target" in strategies else _shown(items, [None] * len(items)))

    def labelled(self, *labels: str) -> np.ndarray:
        """Returns the mask of the items that have a value in each of these columns."""
        return np.array([None not in row for row in zip(*(self.columns[label] for label in labels), strict=True)])

    def numbers(self, label: str) -> np.ndarray:
        """A missing number is NaN."""
        try:
            values = np.array(self.columns[label], dtype=float)
        except ValueError as error:
            raise SemlakeError(f"The label {label!r} is to be continuous, and is not all numbers: {error}.") from None
        return np.where(np.isfinite(values), values, np.nan)

    def values(self, label: str, usable: np.ndarray | bool) -> dict[int, Any]:
        """Returns the label of each usable item that has one, by its place."""
        return {row: self.columns[label][row] for row in np.flatnonzero(usable & self.labelled(label)).tolist()}

    def varying(self, columns: Sequence[str], sample: Sample) -> list[str]:
        """Within a subset, a column with one value is no group column."""
        return [name for name in columns if sample.is_whole or len({*self.columns[name][sample.rows]}) > 1]

    def probe_bases(
        self, probes: ProbeSettings, usable: np.ndarray | bool = True, *, is_strict: bool = False
    ) -> dict[str | None, Basis[ProbePlan]]:
        labels, plan = self.values(probes.label, usable), partial(self._probe_plan, probes)
        return bases(labels, self.shown, self.columns, probes.by, plan, is_strict=is_strict)

    def _probe_plan(self, probes: ProbeSettings, sample: Sample) -> ProbePlan:
        groups = self.varying(probes.held_out, sample)
        design = self.design(probes.label, groups, probes.nested, sample.rows)
        held_out = [(), *((column,) for column in groups), tuple(groups)]
        splits = {
            self._name(columns): Split(
                make_folds(design, columns, max_folds=probes.max_folds),
                design.label.codes[None],
                groupings(design, columns),
            )
            for columns in dict.fromkeys(held_out)
        }
        if probes.permutations and probes.tested:
            test = probe_permutations(design, probes.permutations, max_folds=probes.max_folds)
            splits[self._name(test.held_out)] = Split(test.folds, test.labellings, groupings(design, test.held_out))
        return ProbePlan(sample.rows, design, splits)

    def design(self, label: str, groups: Sequence[str], nested: Sequence[str], kept: np.ndarray) -> Design:
        columns = {column: self.columns[column][kept] for column in groups}
        return make_design(self.columns[label][kept], columns, [name for name in nested if name in groups], name=label)

    def _name(self, held_out: Sequence[str]) -> str:
        columns = tuple(sorted(held_out))
        named = OPERATOR_SPLITS.get(columns) if "operator" in self.columns else None
        return named or "+".join(columns) or "stratified"


def _columns(items: pa.Table) -> dict[str, Any]:
    return {name: column.to_numpy(zero_copy_only=False) for name, column in item_columns(items).items()}


def _shown(items: pa.Table, targets: Sequence[Any], *, has_instruction: bool = True) -> Shown:
    """An item with no text equals no other."""
    stripped = pc.utf8_trim_whitespace(items["text"]).to_pylist()
    texts = [place if text is None else text for place, text in enumerate(stripped)]
    instructions = pc.utf8_trim_whitespace(items["instruction"]).to_pylist() if has_instruction else texts
    return Shown(list(zip(texts, instructions, targets, strict=True)), texts)


class Labelled(Input):
    """It knows the labels, the texts and the answers behind each model's states. A word is a text of its own."""

    reads = ("items", "encodings", "states", Properties)

    @remembered
    def labels(self, states: States) -> Labels:
        if not states.is_of_words:
            return self._of_texts(states)
        known, places = self.read(Properties).of(states.model), [*map(states.items.places.get, states.stored.items)]
        return Labels({name: [None if at is None else values[at] for at in places] for name, values in known.items()})

    def sizes(self, states: States) -> dict[str, np.ndarray]:
        """Returns what a probe must beat: `length`, and where they are known `n_tokens` and a word's `frequency`."""
        found = {
            "n_tokens": self._encoded(states, "n_tokens") or states.shard.notes.n_tokens,
            "length": [len(row["text"] or "") for row in self._rows(states)],
        }
        if states.is_of_words and (known := self.labels(states).columns.get("frequency")) is not None:
            frequency = np.array(known, dtype=float)
            if np.isfinite(frequency).any():
                found["frequency"] = np.log1p(np.nan_to_num(frequency, nan=np.nanmin(frequency))).tolist()
        return {name: np.array(values, dtype=float) for name, values in found.items() if values is not None}

    def answers(self, states: States) -> list[list[int]] | None:
        return self._encoded(states, "output_ids") if states.stored.has_tokens else None

    def bags(self, states: States) -> list[list[int]] | list[list[str]]:
        """Returns what each text shows with no layer: the tokens that were generated, or else its own words."""
        shown = ("text",) if states.key["is_masked"] else ("text", "instruction")
        texts = (" ".join(row[part] or "" for part in shown) for row in self._rows(states))
        return self.answers(states) or [TOKEN.findall(text.lower()) for text in texts]

    def usable(self, states: States) -> np.ndarray:
        """A step needs two tokens. Every kind of feature uses the same texts, so that they can be compared."""
        answers = self.answers(states)
        return np.array([len(each) >= 2 for each in answers] if answers else [True] * len(states.stored.items))

    def _of_texts(self, states: States) -> Labels:
        items = self.read("items")[0].read()
        rows = items.take(pc.index_in(pa.array(states.stored.items), items["item"]))
        columns, targets = _columns(rows), list[Any]([None] * len(rows))
        named = (each.shard.identity for each in (states, *self.read("states")))
        setting: Document = next((each for each in named if each.get("texts.target") in columns), {})
        words = [word and word.casefold() for word in columns[setting["texts.target"]]] if setting else None
        if states.strategy == "target" and words:
            targets = list(zip(words, columns.get(setting.get("texts.target_offset", ""), targets), strict=True))
        elif states.strategy == "target":  # Of imported states, only they themselves tell one target from another.
            targets = [hash(state.tobytes()) for state in states.stored.layer(states.stored.layers[-1])]
        # A generated answer follows from its instruction, also where that is hidden afterwards.
        has_instruction = not states.key["is_masked"] or states.strategy == "generated"
        return Labels(columns, _shown(rows, targets, has_instruction=has_instruction)._replace(targets=words))

    def _rows(self, states: States) -> list[Document]:
        texts = {} if states.is_of_words else {row["item"]: row for row in self.read("items")[0].read().to_pylist()}
        return [texts.get(item, {"text": item}) for item in states.stored.items]

    @remembered
    def _encoded(self, states: States, column: str) -> list[Any] | None:
        wanted = {"model": states.model, "strategy": states.strategy}.items()
        for table in (shard.read() for shard in self.read("encodings") if wanted <= shard.key.items()):
            by_item = dict(zip(table["item"].to_pylist(), table[column].to_pylist(), strict=True))
            return [by_item[item] for item in states.stored.items]
        return None


class ProbeStep(Step):
    """`[analysis.probes]` sets it. It takes the states of texts or of words, whichever have the label."""

    reads: ClassVar[tuple[Any, ...]] = ("states", Labelled)
    is_continuous: ClassVar[bool] = False

    class Settings(Section):
        probes: ProbeSettings | None = None
        """Trains a small predictor, a probe, to read a label of the texts or a property of the words from each
        layer."""

    @property
    def probes(self) -> ProbeSettings:
        return self.settings.probes

    def wants(self, states: States) -> bool:
        is_set = self.probes is not None and self.probes.continuous == self.is_continuous
        return is_set and self.probes.label in self.read(Labelled).labels(states).columns

    def layers(self, states: States) -> Sequence[int]:
        return states.stored.layers

    def kinds(self, states: States) -> list[Document]:
        """Returns the columns that name each kind of features that is probed in these states."""
        key = {"is_masked": False, **states.key, "label": self.probes.label}
        kinds = dict.fromkeys(self.probes.features) if states.stored.has_tokens else ["states"]
        return [key | {"features": kind} for kind in kinds]

    def bases(self, states: States) -> dict[str | None, Basis[ProbePlan]]:
        """They are for a label that has classes."""
        source = self.read(Labelled)
        return states.remember(ProbePlan, lambda: source.labels(states).probe_bases(self.probes, source.usable(states)))


def strictest(plans: Sequence[ProbePlan]) -> str:
    """Returns the strictest split that all the plans have."""
    common = shared_splits(plans)
    return next((plan.strictest for plan in plans if plan.strictest in common), common[-1])


def shared_splits(plans: Sequence[ProbePlan]) -> list[str]:
    return [name for name in plans[0].splits if all(name in plan.splits for plan in plans)]
