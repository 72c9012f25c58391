"""The job that records how surprising one model finds each text, and its target."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from semlake.extract.backends.protocol import Progress
from semlake.flows.jobs.items import ItemsJob, start_token_text
from semlake.flows.jobs.texts import TextItems
from semlake.flows.runtime import host


@dataclass(frozen=True)
class SurprisalJob(ItemsJob):
    kind = "surprisals"

    @cached_property
    def items(self) -> TextItems:
        return TextItems(self.study, self.model, self.part)

    def run(self, progress: Progress) -> None:
        from semlake.extract.states.texts import surprisals

        with host.local_model(self.study.spec(self.model)) as backend:
            texts, start = self.items.encode(backend.model.tokenizer, backend.model.config)
            found = zip(self.items.names, surprisals(backend, texts, progress), strict=True)
            table = pa.Table.from_pylist([{"model": self.model.label, "item": name, **each} for name, each in found])
            notes = backend.how_it_ran | {"start_token": start_token_text(backend.model.tokenizer, start)}
        self.study.store.write(self.kind, self.key, table, self.identity, **notes)
