"""Jobs that all models share: texts, sentences, and the references from outside."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from semlake.analysis.report.wording import count
from semlake.analysis.stats.strings import shortened
from semlake.extract.backends.protocol import ModelSpec, Progress
from semlake.extract.backends.tokenizer import unspellable
from semlake.extract.digests import Content
from semlake.extract.readers.files import InputFile, existing_file
from semlake.extract.readers.matrices import read_matrices
from semlake.extract.readers.norms import read_norms
from semlake.extract.readers.properties import read_properties
from semlake.extract.readers.ratings import read_ratings
from semlake.extract.readers.sentences import corpus_dataset, corpus_files, find_sentences
from semlake.extract.readers.vectors import read_vectors
from semlake.extract.states.contexts import framed
from semlake.flows.example import first_text
from semlake.flows.jobs.base import Inspected, Job
from semlake.flows.prose import by_key, code, describes, listed, origin, quoted, settings_of
from semlake.flows.runtime import host
from semlake.flows.runtime.progress import warn
from semlake.flows.study.downloads import local_file
from semlake.flows.study.matrices import check_labels
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.sources import BertSettings, MatrixFile, ReferenceFile, SentenceSettings
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.observations import complete, merged_reference
from semlake.lake.schemas.raw import REFERENCE_KINDS
from semlake.lake.sealed import Document, digest
from semlake.lake.shards import Shard
from semlake.lake.spelling import places_among


def file_identity(kind: str, name: str, file: InputFile) -> Document:
    return {f"references.{name}": Content.of(f"{kind}, {file_options(file)}digest ", 16, [existing_file(file.path)])}


def file_options(file: InputFile | ReferenceFile | SentenceSettings) -> str:
    """Other options make other data of the same bytes. Without any, an identity reads as in earlier lakes."""
    given = {name: getattr(file, name, None) for name in ("encoding", "columns")}
    return "".join(f"{name} {json.dumps(value, sort_keys=True)}, " for name, value in given.items() if value)


def read_reference(kind: str, path: InputFile) -> pa.Table:
    """Returns the observations in a file of ratings, norms or properties."""
    if kind == "ratings":
        return read_ratings(path)
    return read_norms(path) if kind == "norms" else read_properties(path)


def covered(kind: str, table: pa.Table, words: Sequence[str]) -> int:
    """Returns how many of the words a reference has."""
    columns = {"norms": ["cue"], "ratings": ["word1", "word2"]}.get(kind, ["word"])
    among = [word for column in columns for word in table[column].unique().to_pylist()]
    return sum(place >= 0 for place in places_among(words, among))


def warn_of_no_words(file: object, words: Sequence[str]) -> None:
    warn(
        f"{file} has none of the study's {len(words):,} words, such as {words[0]!r}, so the two have nothing "
        "in common to compare. Check its language, its encoding and which columns hold the words."
    )


def reference_key(study: str, kind: str, name: str, words: Sequence[str]) -> dict[str, str]:
    """Only a study's words are kept of a vector file, so a vocabulary that grows makes a new shard."""
    return {
        "study": study,
        "reference": name,
        "shard": digest(sorted(words))[:16] if kind == "vectors" else "all",
    }


@dataclass(frozen=True)
class SharedJob(Job):
    unit = "words"

    @property
    def key(self) -> dict[str, str]:
        if self.kind in REFERENCE_KINDS:
            return reference_key(self.study.name, self.kind, self.part, self.study.words)
        return {"study": self.study.name, "shard": "all"}

    @property
    def size(self) -> int:
        return len(self.study.words)


@dataclass(frozen=True)
class TextsJob(SharedJob):
    kind, is_for_every_share = "items", True
    unit = "texts"

    def is_for(self, stage: str) -> bool:
        """Answers about texts cannot be analysed without them, so `collect` stores them too."""
        is_asked = any(each.items == "texts" for each in self.study.settings.own_paradigms.values())
        return stage == self.stage or (stage == "collect" and is_asked)

    @property
    def size(self) -> int:
        return len(self.study.items or ())

    @property
    def identity(self) -> Document:
        return self.study.texts_identity

    def run(self, progress: Progress) -> None:
        self.study.store.write(self.kind, self.key, self.study.items, self.identity)
        progress(self.size)


@dataclass(frozen=True)
class SentenceJob(SharedJob):
    kind, is_for_every_share = "sentences", True
    unit = "sentences"

    @property
    def settings(self) -> SentenceSettings:
        assert self.study.settings.sentences
        return self.study.settings.sentences

    @property
    def size(self) -> int:
        return len(self.study.words) * self.settings.per_word

    @cached_property
    def identity(self) -> Document:
        files = Content.of(f"{file_options(self.settings)}digest ", 16, list(map(existing_file, self.settings.files)))
        return {**self.study.words_identity, **self.settings.identity("sentences"), "sentences.files": files}

    def run(self, progress: Progress) -> None:
        source = self.settings
        if source.dataset:
            documents = corpus_dataset(source.dataset, source.config, source.split, source.revision, source.field)
        else:
            documents = corpus_files(map(source.input_file, source.files), source.field)
        limits = source.model_dump(include={"per_word", "min_words", "max_words", "max_documents"})
        sentences = find_sentences(documents, self.study.words, **limits, progress=progress)
        if not len(sentences):
            raise SemlakeError("The corpus under [sentences] has no sentence for any of the words.")
        self.study.store.write(self.kind, self.key, sentences, self.identity)


@dataclass(frozen=True)
class FileJob(SharedJob):
    file_kind: str
    source: ReferenceFile

    @property
    def kind(self) -> str:
        return self.file_kind

    @property
    def identity(self) -> Document:
        if self.source.url:
            known_by = self.source.sha256 or self.source.url
            return {f"references.{self.part}": f"{self.kind}, {file_options(self.source)}{known_by}"}
        return file_identity(self.kind, self.part, self.source.input_file(local_file(self.source)))

    @cached_property
    def table(self) -> pa.Table:
        file = self.source.input_file(local_file(self.source))
        if self.kind == "vectors":
            return read_vectors(file, self.study.words)
        rows = read_reference(self.kind, file)
        # Norms and properties are stored as sums and means, which name nobody. Norms are respelled when they are read.
        known = self.study.words if self.kind == "properties" else None
        return rows if self.kind == "ratings" else merged_reference(self.kind, [rows], known)

    def run(self, progress: Progress) -> None:
        if not covered(self.kind, self.table, self.study.words):
            warn_of_no_words(self.source.file or self.source.url, self.study.words)
        rows = self.table if self.kind == "vectors" else complete(self.kind, self.table)
        self.study.store.write(self.kind, self.key, rows, self.identity, sought=self.study.words)
        progress(self.size)


@dataclass(frozen=True)
class MatrixJob(FileJob):
    source: MatrixFile
    unit = "matrices"

    @property
    def size(self) -> int:
        return 1

    @property
    def identity(self) -> Document:
        return super().identity | {f"references.{self.part}.kind": self.source.kind}

    @cached_property
    def table(self) -> pa.Table:
        table = read_matrices(self.source.input_file(local_file(self.source)), self.source.kind)
        for said in check_labels(table["label"].unique().to_pylist(), self.study, self.source.file or self.source.url):
            warn(said)
        return table

    def run(self, progress: Progress) -> None:
        self.study.store.write(self.kind, self.key, self.table, self.identity)
        progress(self.size)


@dataclass(frozen=True)
class BertJob(SharedJob):
    kind = "vectors"

    @property
    def settings(self) -> BertSettings:
        assert self.study.settings.bert
        return self.study.settings.bert

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(self.settings.id, self.study.revisions["bert"]["commit"])

    @property
    def identity(self) -> Document:
        return {
            **self.study.words_identity,
            **self.settings.identity("bert"),
            "bert.revision": self.spec.commit,
            "references.bert": "the [bert] table",
        }

    def check(self, model: Inspected) -> Iterator[str]:
        if lost := unspellable(model.tokenizer, self.study.words):
            if len(lost) == len(self.study.words):
                raise SemlakeError(f"{self.settings.id} can spell none of the words. Name another `id` under [bert].")
            yield f"The bert reference leaves out {len(lost)} words that it cannot spell: {', '.join(lost[:10])}."

    def run(self, progress: Progress) -> None:
        from semlake.extract.states.words import word_states

        with host.local_model(self.spec) as backend:
            lost = set(unspellable(backend.model.tokenizer, self.study.words))
            words = [word for word in self.study.words if word not in lost]
            contexts = framed(self.settings.frame, words)
            last_layer = [backend.model.config.num_hidden_layers]
            vectors = np.concatenate(list(word_states(backend.model, contexts, last_layer, progress)))[:, 0]
        table = pa.table({"word": words, "vector": list(vectors)})
        self.study.store.write(self.kind, self.key, table, self.identity, sought=self.study.words)


def shared_jobs(study: Study) -> Iterator[Job]:
    settings = study.settings
    if study.items:
        yield TextsJob(study, None, "texts")
    if "averaged" in settings.states.strategies:
        yield SentenceJob(study, None, "sentences")
    for kind, file in settings.reference_files:
        if isinstance(file, MatrixFile):
            yield MatrixJob(study, None, file.name, kind, file)
        elif kind != "readings":
            yield FileJob(study, None, file.name, kind, file)
    if settings.bert:
        yield BertJob(study, None, "bert")


@describes("Materials", "items")
def describe_texts(study: Contents, shards: list[Shard]) -> Iterator[str]:
    first = first_text(study)
    example = f" The first was {quoted(shortened(first['text'], 300))}." if first else ""
    yield f"There were {count(shards[0].notes.rows, 'text')}{origin(study, 'texts')}.{example}"


@describes("Materials", "sentences")
def describe_sentences(study: Contents, shards: list[Shard]) -> Iterator[str]:
    if any(each.key["strategy"] == "averaged" for each in study.shards[ACTIVATIONS]):
        own = settings_of(study, "sentences")
        names = ("max_documents", *("dataset", "config", "split", "revision") * bool(own.get("dataset")))
        yield (
            f"A corpus gave {count(shards[0].notes.rows, 'sentence')}: for each word, up to the first "
            f"{own['per_word']:,} that had it and were {own['min_words']} to {own['max_words']} words long."
            + listed({name: own[name] for name in names if own.get(name)})
        )


@describes("Materials", *REFERENCE_KINDS)
def describe_references(study: Contents, shards: list[Shard]) -> Iterator[str]:
    kinds = {each.key["reference"]: kind for kind in REFERENCE_KINDS for each in study.shards[kind]}
    for name, (shard, *_) in by_key(shards, "reference").items():
        known_by = code(shard.identity.get(f"references.{name}", "unrecorded").removeprefix(f"{kinds[name]}, "))
        if frame := shard.identity.get("bert.frame"):
            yield (
                f"In the reference `bert`, a word's vector was the mean over its tokens in the text {quoted(frame)}, "
                f"at the last layer of {code(study.description.revisions['bert']['id'])} at "
                f"{code(shard.identity['bert.revision'])}."
            )
        elif said := shard.identity.get(f"references.{name}.kind"):
            n = len(shard.read()["matrix"].unique())
            yield (
                f"The reference {code(name)} was {f'{n:,} participants’ matrices' if n > 1 else 'a matrix'} of "
                f"{said} between {shard.notes.rows // n:,} labels{', with the sign turned' * (said != 'similarity')}, "
                f"from a file ({known_by})."
            )
        else:
            fitted = (study.description.reading_settings or {}).get(name, {})
            used = {key: value for key, value in fitted.items() if value is not None}
            yield f"The {kinds[name]} {code(name)} came from a file ({known_by}).{listed(used)}"
