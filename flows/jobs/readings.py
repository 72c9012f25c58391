"""The job that stores people's reading times."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from semlake.analysis.inputs.readings import named_columns
from semlake.extract.backends.protocol import Progress
from semlake.extract.readers.readings import Keys, read_readings
from semlake.flows.jobs.references import FileJob
from semlake.flows.study.downloads import local_file
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.readings import ReadingSettings
from semlake.lake.sealed import Document


@dataclass(frozen=True)
class ReadingsJob(FileJob):
    """It keeps every column of numbers, so that other measures or another baseline only recompute."""

    unit = "files"

    source: ReadingSettings

    @property
    def size(self) -> int:
        return 1

    @property
    def keys(self) -> Keys:
        source, texts = self.source, self.study.settings.texts
        assert texts
        return Keys(tuple(source.id or texts.id), source.position, source.word, source.participant)

    @property
    def identity(self) -> Document:
        keys = vars(self.keys) | {"id": list(self.keys.of_text)}
        named = {f"references.{self.part}.{name}": value for name, value in keys.items()}
        return super().identity | named | self.study.texts_identity

    @cached_property
    def table(self) -> pa.Table:
        assert self.study.items
        texts = {row["item"]: row["text"] for row in self.study.items.select(["item", "text"]).to_pylist()}
        file = self.source.input_file(local_file(self.source))
        return read_readings(file, self.keys, texts, named_columns(self.source.changeable()))

    def run(self, progress: Progress) -> None:
        self.study.store.write(self.kind, self.key, self.table, self.identity)
        progress(self.size)


def readings_jobs(study: Study) -> list[ReadingsJob]:
    return [ReadingsJob(study, None, each.name, "readings", each) for each in study.settings.readings]
