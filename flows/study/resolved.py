"""A study file with its words, texts and commits resolved: all that a worker needs."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import tomli_w

from semlake.extract.backends.adapters import refuse_bare_adapter, resolve_adapter
from semlake.extract.backends.hub import own_dtype, resolve_commit
from semlake.extract.backends.protocol import ModelSpec, Needs
from semlake.extract.paradigms.trials import Series
from semlake.extract.readers.limits import check_limit
from semlake.extract.readers.ratings import read_ratings
from semlake.extract.readers.texts import find_targets
from semlake.flows.runtime.progress import say
from semlake.flows.study.dates import dated
from semlake.flows.study.downloads import DownloadError, local_file
from semlake.flows.study.paradigms.base import Paradigm
from semlake.flows.study.paradigms.items import Items, Listed
from semlake.flows.study.paradigms.reading import Subject
from semlake.flows.study.patches import PatchDesign, patch_design
from semlake.flows.study.recorded import with_recorded
from semlake.flows.study.settings.file import PRESETS, StudyFile, find_study_file
from semlake.flows.study.settings.models import ModelSettings
from semlake.flows.study.settings.sources import VocabularySettings
from semlake.flows.study.settings.toml import MAX_STUDY_FILE_BYTES, parse_toml, read_text, validate
from semlake.flows.study.sizes import check_size
from semlake.flows.study.sources import items_identity, load_texts, load_vocabulary
from semlake.lake import upgrade
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.identity import show
from semlake.lake.sealed import Document, digest
from semlake.lake.store import Store

MIN_CUES_PER_SHARD = 32
Warn = Callable[[str], None]
StudySource = str | os.PathLike[str] | Mapping[str, Any]
"""A study is given as a preset's name, a TOML file, or what such a file would hold."""


@dataclass(frozen=True)
class Study:
    settings: StudyFile
    file: Document
    """This holds the study file's `text`, and whether it `is_preset`."""
    lake: str
    vocabulary: list[Document]
    items: pa.Table | None
    revisions: dict[str, Document]
    """What each model's `id` and `revision` came to stands under `models.LABEL` or `bert`."""
    listed: dict[str, Listed]
    """Each paradigm can take its items from a file."""
    served: dict[str, Document]
    """A hosted model's answers in the lake name a `server_model` and a `provider`, which are kept here by label."""
    kept_token_limits: list[Document]
    """For these models and paradigms, the default limit on an answer does not grow."""

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def store(self) -> Store:
        return Store(self.lake)

    @cached_property
    def words(self) -> tuple[str, ...]:
        return tuple(row["word"] for row in self.vocabulary)

    @cached_property
    def words_identity(self) -> Document:
        return {"vocabulary": f"{len(self.words)} words, digest {digest(self.words)[:16]}"}

    @cached_property
    def texts_identity(self) -> Document:
        return items_identity(self.items)

    @cached_property
    def paradigm_items(self) -> dict[str, Items]:
        return {
            name: paradigm.make_items(name, self.words, self.settings.seed, self.listed[name])
            for name, paradigm in self.settings.paradigms.items()
        }

    @cached_property
    def patches(self) -> dict[str, PatchDesign]:
        names = (name for name, each in self.settings.interventions.items() if each.kind == "patch")
        return {name: patch_design(self.settings, name, self.paradigm_items, self.items) for name in names}

    @cached_property
    def targets(self) -> dict[str, tuple[int, int]]:
        """Returns the characters of each text's target, by item. A text that has no target is not among them."""
        texts = self.settings.texts
        return find_targets(self.items, texts.target, texts.target_offset) if texts and texts.target else {}

    @property
    def cues_per_shard(self) -> int:
        return self.settings.cues_per_shard or max(MIN_CUES_PER_SHARD, len(self.words) // 100)

    def spec(self, model: ModelSettings) -> ModelSpec:
        revision = self.revisions[f"models.{model.written_label}"]
        return model.spec(revision["commit"], revision.get("adapter_commit"))

    def served_as(self, model: ModelSettings) -> tuple[str | None, str | None]:
        """Returns the model that the server has named under this label, and its provider on any date."""
        dates = (each for each in self.served.values() if each["written_label"] == model.written_label)
        provider = next(filter(None, (each["provider"] for each in dates)), None)
        return self.served.get(model.label, {}).get("server_model"), provider

    def model_identity(self, model: ModelSettings, *work: str) -> Document:
        """A folder is known by the digest of its files, so that it may move. A model's dates share one identity."""
        prefix, spec = f"models.{model.written_label}", self.spec(model)
        named = {} if str(spec.commit).startswith("folder-") else {f"{prefix}.id": model.id}
        weights = {f"{prefix}.revision": spec.commit, f"{prefix}.adapter": spec.adapter_commit}
        return {**model.identity(prefix, *work), **weights, **named}

    def subjects(self, model: ModelSettings) -> list[tuple[Paradigm, Subject]]:
        """Returns each paradigm that the model takes part in, under each condition."""
        found = []
        for name, paradigm in self.settings.paradigms.items():
            for condition in paradigm.wordings:
                if self.settings.takes_part(model, paradigm, condition):
                    series, items = Series(self.name, model.label, name, condition), self.paradigm_items[name]
                    found.append((paradigm, Subject(series, model, items, paradigm.templates(condition))))
        return found

    def needs(self, model: ModelSettings) -> Needs:
        return self._needs_by_label[model.label]

    @cached_property
    def _needs_by_label(self) -> dict[str, Needs]:
        """Every shard asks, and the answer depends on all of a model's conditions."""
        return {model.label: self._needs(model) for model in self.settings.models}

    def _needs(self, model: ModelSettings) -> Needs:
        staged = [paradigm.stages(subject) for paradigm, subject in self.subjects(model)]
        stages = [stage for own in staged for stage in own]
        return Needs(
            chat=any(stage.decoding.chat for stage in stages),
            plain_text=any(not stage.decoding.chat for stage in stages),
            sampling=any(stage.decoding.temperature > 0 for stage in stages),
            constraint=any(stage.is_constrained for stage in stages),
            scores=not all(staged),
            stop=max((stage.decoding.stop for stage in stages), key=len, default=()),
            temperature=max((stage.decoding.temperature for stage in stages), default=0),
            top_p=min((stage.decoding.top_p for stage in stages), default=1),
            fewest_tokens=min((stage.decoding.max_new_tokens for stage in stages), default=None),
        )


def resolve(study_file: StudySource, store: Store, offline: Warn | None) -> tuple[Study, Contents]:
    """With `offline`, what cannot be downloaded is reported to it and stood in for, to size the study."""
    file, path = _read(study_file, store)
    settings = validate(StudyFile, values := parse_toml(str(file["text"]), path), path)
    held = Contents.load(store, settings.name, must_exist=False)
    # Data of an earlier release does not record the settings that it was kept under.
    chosen = held.description.upgrade.chosen if held.description.upgrade else {}
    values, taken = with_recorded(values, settings, chosen | held.identity)
    if taken:
        settings = validate(StudyFile, values, path)
        shown = (f"{name} = {show(value)}" for name, value in taken.items())
        say(f"The study file leaves these unset, so they keep the values of the study's data: {', '.join(shown)}.")
    items = load_texts(settings)
    if settings.texts and items is None and not len(items := store.read("items", study=settings.name)):
        raise SemlakeError(
            f"The study {settings.name!r} has no texts. Name a `file` under [texts], or run `semlake import texts`."
        )
    ratings = partial(_ratings, settings, held)
    listed = {name: paradigm.listed(ratings, items) for name, paradigm in settings.paradigms.items()}
    of_words = (listed[name] for name, paradigm in settings.paradigms.items() if paradigm.item_kind.is_of_words)
    if not settings.vocabulary and (words := dict.fromkeys(word for each in of_words for row in each for word in row)):
        settings = settings.model_copy(update={"vocabulary": VocabularySettings(words=list(words))})
    vocabulary = _vocabulary(settings.vocabulary, held, offline) if settings.vocabulary else []
    cues_per_shard = settings.cues_per_shard or held.identity.get("cues_per_shard")
    settings = settings.model_copy(update={"cues_per_shard": cues_per_shard})
    kept = held.description.kept_token_limits
    study = Study(settings, file, store.address, vocabulary, items, {}, listed, _served(held), kept)
    # The size comes first, since the models may have to be looked up on the network.
    check_size(
        settings, study.paradigm_items, study.patches, study.cues_per_shard, max(len(vocabulary), len(items or ()))
    )
    return _with_models(study, held, offline), held


def _with_models(study: Study, held: Contents, offline: Warn | None) -> Study:
    """Settles each model's commit, precision and date."""
    settings, revisions, models = study.settings, {}, []
    for model in settings.models:
        setting = f"models.{model.label}"
        if model.runs_on.is_served:
            revisions[setting] = {"id": model.id, "revision": model.revision, "commit": model.revision}
        else:
            revisions[setting] = found = _revision(held, setting, model.id, model.revision, offline)
            if model.adapter:
                found |= _adapter_revision(found, model.adapter)
            else:
                found = revisions[setting] = {name: each for name, each in found.items() if "adapter" not in name}
            if model.dtype == "auto" and found["commit"]:
                found["dtype"] = found.get("dtype") or own_dtype(model.spec(found["commit"]))
                model = model.model_copy(update={"dtype": found["dtype"]})
        models.append(dated(model, held))
    if settings.bert:
        revisions["bert"] = _revision(held, "bert", settings.bert.id, settings.bert.revision, offline)
    return replace(study, settings=settings.model_copy(update={"models": models}), revisions=revisions)


def _served(held: Contents) -> dict[str, Document]:
    found = {}
    for shard in held.every_stored("attempts", "repeats"):
        if shard.notes.is_served and (label := shard.key["model"]) not in found and not held.why_withheld(shard):
            described = held.description.models.get(label)
            names = upgrade.served_models(shard) if upgrade.is_older(shard) else []
            found[label] = {
                "written_label": (described and described.written_label) or label,
                "server_model": held.identity.get(f"models.{label}.server_model") or next(iter(names), None),
                "provider": shard.notes.provider,
            }
    return found


def _adapter_revision(before: Document, adapter: str) -> Document:
    """An adapter on the hub keeps the commit that its first run found."""
    is_pinned = before.get("adapter") == adapter and not Path(adapter).is_dir()
    return {"adapter": adapter, "adapter_commit": before["adapter_commit"] if is_pinned else resolve_adapter(adapter)}


def _read(study: StudySource, store: Store) -> tuple[Document, Path]:
    """Returns what the lake keeps of the study file, and where its relative paths begin."""
    if isinstance(study, Mapping):
        try:
            plain = json.dumps(dict(study), default=_plain_value, ensure_ascii=False)
            check_limit(len(plain), MAX_STUDY_FILE_BYTES, "bytes", "The study")
            text = tomli_w.dumps(json.loads(plain))
        except TypeError as error:
            raise SemlakeError(f"The study has a value that a study file cannot hold, such as None: {error}.") from None
        return {"text": text, "is_preset": False}, Path("The study")
    path = find_study_file(study)
    is_preset = path.parent == PRESETS
    return {"text": _preset_text(path, store) if is_preset else read_text(path), "is_preset": is_preset}, path


def _plain_value(value: Any) -> Any:
    """Converts paths, and NumPy's and pandas's values, to what JSON can hold."""
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _preset_text(path: Path, store: Store) -> str:
    """A preset may improve between releases. A study that it began goes on as it was recorded."""
    text, described = read_text(path), store.find_study(path.stem)
    if not described or not described.revisions or not (file := described.file):
        return text
    if not file["is_preset"] or parse_toml(file["text"], path) == parse_toml(text, path):
        return text
    say(
        f"This lake's study {path.stem!r} began with an earlier version of the preset, and goes on as it was "
        f"recorded. For today's version, use another --lake, or first run `semlake remove {path.stem}`."
    )
    return file["text"]


def _revision(held: Contents, setting: str, model_id: str, revision: str | None, offline: Warn | None) -> Document:
    """Once resolved, a revision is read from the lake, so later runs need no network."""
    asked: Document = {"id": model_id, "revision": revision}
    before = held.description.revisions.get(setting, asked)
    known = held.identity.get(f"{setting}.revision") or before.get("commit")
    if known and not known.startswith("folder-") and asked.items() <= before.items() and not Path(model_id).is_dir():
        return {**before, "commit": known}
    try:
        found = {**asked, "commit": resolve_commit(model_id, revision)}
        # The same files keep what was settled for them, such as the precision that `auto` stood for.
        return before | found if before.get("commit") == found["commit"] else found
    except SemlakeError as error:
        refuse_bare_adapter(model_id)
        if offline is None:
            raise
        offline(str(error))
        return {**asked, "commit": known}


def _ratings(settings: StudyFile, held: Contents, name: str) -> pa.Table:
    if file := next((file for file in settings.ratings if file.name == name), None):
        return read_ratings(file.input_file(local_file(file)))
    if not (shards := [shard for shard in held.every_stored("ratings") if shard.key["reference"] == name]):
        raise SemlakeError(f"A paradigm takes its pairs from {name!r}, and the study has no ratings of that name.")
    # Trial ids follow the order of the pairs, so one file keeps its own order.
    return held.references("ratings").get(name, shards[0].read()) if len(shards) > 1 else shards[0].read()


def _vocabulary(settings: VocabularySettings, held: Contents, offline: Warn | None) -> list[Document]:
    if settings.url and held.description.vocabulary_source == settings.recorded():
        return held.vocabulary
    try:
        vocabulary = load_vocabulary(settings)
    except DownloadError as error:
        if offline is None or not settings.size:
            raise
        offline(str(error))
        return [{"word": f"word{number}"} for number in range(1, settings.size + 1)]
    if lost := set(held.imported_words) - {row["word"] for row in vocabulary}:
        raise SemlakeError(
            f"The study has imported data on {len(lost)} words that its vocabulary lacks, such as {min(lost)!r}."
        )
    return vocabulary
