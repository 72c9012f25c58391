"""Imports trials, triplets, ratings, properties and norms, of which a study may get any number of files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.paradigms.trials import Series
from semlake.extract.readers.files import InputFile
from semlake.extract.readers.layouts import listed
from semlake.extract.readers.observations import table_files
from semlake.extract.readers.ratings import read_ratings
from semlake.extract.readers.sets import read_triplets
from semlake.extract.readers.sheet import tally_of
from semlake.extract.readers.trials import read_trials
from semlake.flows.importing.target import NEVER_REPLACED, Imported, Target, counted, refuse_taken_name, what_was_read
from semlake.flows.jobs.base import origin
from semlake.flows.jobs.references import covered, file_identity, file_options, read_reference
from semlake.flows.planning.plan import find_upgrades
from semlake.flows.prose import by_key, code, describes
from semlake.flows.study.paradigms import READY_MADE
from semlake.flows.tables.imported import answer_lengths
from semlake.lake import imports, upgrade
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.observations import (
    FORMS,
    Merged,
    about_people,
    complete,
    has_people,
    is_anonymous,
    merged,
    merged_reference,
    respelled,
)
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard
from semlake.lake.store import Store


def import_trials(store: Store, source: InputFile, series: Series, n_asked: int | None, facts: Document) -> Imported:
    trials, paradigm = read_trials(source, series.paradigm), READY_MADE[series.paradigm].model_validate({})
    is_text = trials["parsed"].null_count > 0
    imported = _import_attempts(
        store, source, trials, series, n_asked or (paradigm.n_asked if is_text else None), paradigm.kind, facts
    )
    if n_asked and (n_beyond := int(np.maximum(answer_lengths(trials) - n_asked, 0).sum())):
        note = f" Since --asked is {n_asked}, the counts leave out {counted(n_beyond, 'later word')}."
    elif is_text and not n_asked:
        note = f" The first {paradigm.n_asked} words of each answer count. For another number, pass --asked."
    else:
        note = ""
    return imported._replace(read=imported.read + note)


def import_triplets(store: Store, source: InputFile, series: Series) -> Imported:
    kind = {"items": "triplets", "answer_kind": "pick"}
    return _import_attempts(store, source, read_triplets(source), series, 1, kind, {})


def _import_attempts(
    store: Store,
    source: InputFile,
    trials: pa.Table,
    series: Series,
    n_asked: int | None,
    kind: Document,
    facts: Document,
) -> Imported:
    tally, identity = tally_of(trials), origin(series.model, series.paradigm, "imported")
    if trials["parsed"].null_count:
        identity[f"models.{series.model}.{series.paradigm}.asked"] = n_asked
    for name, value in (vars(series) | {"n_asked": n_asked, "attempt": 1, "stage": "imported"}).items():
        trials = trials.append_column(name, pa.repeat(value, len(trials)))
    new = _Arrival(store, "attempts", vars(series), source, trials)
    conflict = f"has {series.paradigm} trials of {series.model} that were collected, or imported with another --asked"
    target = Target(new.held, "attempts", new.series, identity, conflict)
    new.refuse_misfits(f"{series.paradigm} trials of {series.model}")
    own = respelled("attempts", complete("attempts", trials), new.held.spellings)[0]
    if is_of_triplets := kind["items"] == "triplets":
        _refuse_twins(source, own["candidates"])
    words = pc.unique(pc.list_flatten(own["candidates"]) if is_of_triplets else own["cue"]).to_pylist()
    new.store_in(target, "trials", identity, words, facts, paradigm=kind)
    # Without a vocabulary of its own, the study has the words of every file of this series, and few were read.
    known = new.held.words if new.held.description.vocabulary_source or not new.earlier else []
    n_people = len(new.people)
    noun = f"{series.paradigm.removesuffix('s')} trial{'s' * (new.n_new != 1)}"
    return Imported(
        f"{new.gain} {noun} of {series.model}"
        + f", from {counted(n_people, 'participant')}" * bool(n_people and new.n_new),
        what_was_read(source, tally, known, len(set(known) & set(words))) + new.remarks,
    )


def _refuse_twins(source: InputFile, triplets: pa.ChunkedArray) -> None:
    if twins := next((words for words in triplets.to_pylist() if len(set(words)) < len(words)), None):
        raise SemlakeError(
            f"{source}: two words of the triplet {', '.join(twins)} differ only in letter case. "
            "Put both in the vocabulary."
        )


def import_reference(store: Store, source: InputFile, study: str, kind: str, name: str, wide: bool = False) -> Imported:
    rows = read_ratings(source, wide=True) if wide else read_reference(kind, source)
    new = _Arrival(store, kind, {"study": study, "reference": name}, source, rows)
    held, setting = new.held, f"references.{name}"
    refuse_taken_name(held, name)
    if imports.names_one_of(name, new.people):
        raise SemlakeError(
            f"The name {name!r} has a participant's id in it, which an export or a withdrawal could not take out. Give "
            "a --name that says what was rated, and the same one for all participants."
        )
    # A study file, or an import of an earlier release, knew a reference by its file's bytes.
    as_file = file_identity(kind, name, source) if source.path.is_file() and setting in held.identity else {}
    is_that_file = bool(as_file) and (as_file[setting] == held.identity[setting] or setting in _upgraded(held, as_file))
    joins = any(map(held.is_import, new.earlier))
    identity = as_file if is_that_file else {setting: held.identity[setting] if joins else f"{kind}, imported"}
    target = Target(held, kind, new.series, identity, f"has another file as {name!r}")
    own = merged_reference(kind, new.files, held.spellings)
    if is_that_file and any(shard.key["shard"] == "all" for shard in new.earlier):
        target.fill(kind, None)
        what, remarks = f"{len(own):,} rows of {kind}", ""
    else:
        new.refuse_misfits(f"{kind} named {name!r}")
        if kind == "properties" and new.people and not new.earlier:
            _refuse_same_task(held, source, rows)
        new.store_in(target, kind, identity)
        what = f"{new.gain} observations in the {kind} {name!r}" if new.earlier else f"{len(own):,} rows of {kind}"
        remarks = new.remarks
        if kind == "properties" and (constant := about_people(rows)):
            remarks += f" Left out {listed(sorted(constant))}, as long as no participant's number in it varies."
    return Imported(what, what_was_read(source, tally_of(rows), held.words, covered(kind, own, held.words)) + remarks)


def _upgraded(held: Contents, identity: Document) -> set[str]:
    return {setting for setting, (_, now) in find_upgrades(held, identity).items() if now == identity.get(setting)}


def _refuse_same_task(held: Contents, source: InputFile, own: pa.Table) -> None:
    """A file is named after itself by default, so a file for each participant would never be averaged."""
    properties = set(own["property"].to_pylist())
    for name, shard in {shard.key["reference"]: shard for shard in held.shards["properties"]}.items():
        if has_people(rows := imports.rows_of("properties", shard)) and set(rows["property"].to_pylist()) == properties:
            raise SemlakeError(
                f"{source} has the same properties as {name!r}. To add its participants to those, pass "
                f"--name {name}. To keep them apart, rename its columns."
            )


@dataclass(frozen=True)
class _Arrival:
    """An arrival is what one command has read, set against what its series or reference has already."""

    store: Store
    kind: str
    series: dict[str, str]
    source: InputFile
    rows: pa.Table

    @cached_property
    def files(self) -> list[pa.Table]:
        rows, starts = complete(self.kind, self.rows), np.unique(self.rows["file"].to_numpy(), return_index=True)[1]
        return [rows[start:end] for start, end in zip(starts, [*starts[1:], len(rows)], strict=True)]

    @cached_property
    def people(self) -> list[str]:
        return pc.unique(self.rows["participant"]).drop_null().to_pylist()

    @cached_property
    def held(self) -> Contents:
        """It lacks the series' other participants, so that an import does not slow down as they grow in number."""
        keep = imports.may_hold(self.store.layout.shard(self.kind, self.series), self.people)
        return Contents.load(self.store, self.series["study"], must_exist=False, keep=keep)

    @cached_property
    def earlier(self) -> list[Shard]:
        shards = (shard for shard in self.held.stored[self.kind] if self.series.items() <= shard.key.items())
        return list(filter(self.held.is_named, shards))

    @cached_property
    def _stored(self) -> list[pa.Table]:
        return [imports.rows_of(self.kind, shard) for shard in self.earlier]

    @cached_property
    def _overlapping(self) -> list[pa.Table]:
        people = pc.unique(self.rows["participant"])
        return [own for rows in self._stored if len(own := rows.filter(pc.is_in(rows["participant"], people)))]

    @cached_property
    def _before(self) -> Merged | None:
        return merged(self.kind, self._overlapping, self.held.spellings) if self._overlapping else None

    @cached_property
    def _after(self) -> Merged:
        return merged(self.kind, [*self._overlapping, *self.files], self.held.spellings)

    @property
    def n_new(self) -> int:
        return len(self._after.rows) - (len(self._before.rows) if self._before else 0)

    @property
    def gain(self) -> str:
        return f"{self.n_new:,} more" if self.earlier else f"{self.n_new:,}"

    @property
    def remarks(self) -> str:
        said, n_known = "", len(self.rows) - self.n_new
        if n_known:
            said += f" Left out {counted(n_known, 'observation')} that another file or an earlier import has already."
        if self.n_new and (self.earlier or len(self.files) > 1) and is_anonymous(self.kind, self.files[0]).any():
            said += " With no participants, rows that two different files share count twice."
        if changes := self._after.respelled:
            examples = ", ".join(f"{old!r} as {new!r}" for old, new in list(changes.items())[:3])
            said += f" Read {counted(len(changes), 'word')} in another letter case, such as {examples}."
        return said

    def refuse_misfits(self, name: str) -> None:
        """Refuses answers of another kind than the series has, and those that contradict what it has."""
        arrived = {_kind_of_answers(self.kind, rows) for rows in self.files}
        if len(arrived) > 1:
            raise SemlakeError(f"{self.source} has {' and also '.join(sorted(arrived))}. Import them under two names.")
        if (stored := {_kind_of_answers(self.kind, rows) for rows in self._stored}) and not arrived <= stored:
            raise SemlakeError(
                f"The study's {name} are {min(stored)}, and {self.source} has {min(arrived)}. {NEVER_REPLACED}"
            )
        # An earlier release let files disagree, and those stay as they are.
        n_versions = sum(len(each) - 1 for each in self._before.disputes) if self._before else 0
        if sum(len(each) - 1 for each in self._after.disputes) > n_versions:
            raise self._disagreement(name)

    def _disagreement(self, name: str) -> SemlakeError:
        disputes = [each for each in self._after.disputes if any(row["file"] >= len(self._overlapping) for row in each)]
        versions, form = sorted((disputes or self._after.disputes)[0], key=lambda row: row["file"]), FORMS[self.kind]
        where = (
            "are in the study already" if versions[0]["file"] < len(self._overlapping) else "are in two of its files"
        )
        what = _shown(versions[0], ("participant", "run", "trial_id", *form.item))
        found = (
            f"{len(disputes):,} observations of {self.source} {where}, with other answers. The first is {what}, "
            f"with {_shown(versions[0], form.answer)} and with {_shown(versions[-1], form.answer)}."
        )
        if self.people:
            return SemlakeError(
                f"{found} If a participant answered again, number the repeats apart in a column `trial` or `run`. "
                f"If these are other people, give them other ids. {NEVER_REPLACED}"
            )
        if self.kind == "attempts":
            return SemlakeError(
                f"{found} If they are other trials, give them another `run` or `trial_id`. {NEVER_REPLACED}"
            )
        return SemlakeError(
            f"The study already has another file as {self.series['reference']!r}: {found} {NEVER_REPLACED}"
        )

    def store_in(
        self,
        target: Target,
        what: str,
        identity: Document,
        words: Sequence[str] = (),
        facts: Document | None = None,
        **notes: Document,
    ) -> None:
        """A file is stored whole, also if it brings nothing new, so that no shard depends on another."""
        stored = {shard.key["shard"] for shard in self.earlier}
        named = {imports.shard_name(self.kind, rows): rows for rows in self.files}
        missing = {name: rows for name, rows in named.items() if name not in stored}
        files = table_files(self.source) if self.held.description.lost else []
        earlier_names = [name for file in files for name in upgrade.import_names(file.path, file_options(file))]

        def write() -> None:
            for name, rows in missing.items():
                key = self.series | {"shard": name}
                imports.write(self.store, self.kind, key, rows, identity, is_imported=True, **notes)

        target.fill(what, write if missing else None, words, facts, [*named, *earlier_names])


def _kind_of_answers(kind: str, rows: pa.Table) -> str:
    if kind != "attempts":
        what = "single answers" if has_people(rows) or is_anonymous(kind, rows).any() else "totals or means"
    elif rows["parsed"].null_count:
        what = "written answers"
    elif rows["candidates"].null_count:
        what = "words" if rows["run"].null_count else "words in numbered runs"
    else:
        what = "picks from triplets" if rows["cue"].null_count else "picks from lists"
    return f"{what} {'with' if has_people(rows) else 'without'} participants"


def _shown(row: Document, names: Sequence[str]) -> str:
    return ", ".join(f"{name} {row[name]!r:.80}" for name in names if row.get(name) is not None)


@describes("Behaviour", "attempts", imported=True, place=1)
def describe_imported_trials(study: Contents, shards: list[Shard]) -> Iterator[str]:
    yield "### Imported answers"
    for part in dict.fromkeys(each.part for each in shards):
        under = f" under the condition {code(part.condition or '')}" * (part.condition != DEFAULT_CONDITION)
        n_asked = study.used_identity.get(f"models.{part.model}.{part.part}.asked")
        yield (
            f"The {counted(study.n_trials(part), 'trial')} of {code(part.model or '')} in {code(part.part)}{under} "
            "came from an import." + f" Up to {n_asked} words of each answer counted." * bool(n_asked)
        )


@describes("Materials", "ratings", "properties", "norms", imported=True)
def describe_imported_references(study: Contents, shards: list[Shard]) -> Iterator[str]:
    for kind in ("ratings", "properties", "norms"):
        for name, rows in study.references(kind).items():
            if name in by_key(shards, "reference"):
                values = rows.select([each for each in rows.column_names if each not in ("participant", "details")])
                known_by = f"{counted(len(rows), 'row')}, digest {code(imports.rows_digest(values))}"
                yield f"The {kind} {code(name)} were imported ({known_by})."
