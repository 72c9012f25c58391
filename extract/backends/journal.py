"""Answers that were paid for, kept on disk until their shard is committed."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from semlake.extract.backends.protocol import Answer, Decoding, Progress, Request, ignore_progress
from semlake.extract.backends.replies import storable
from semlake.lake.sealed import digest


@dataclass(frozen=True)
class Journaled:
    """It asks a server only for what its file, a line an answer, does not have yet."""

    backend: Any
    path: Path
    served_as: str | None = None
    """The model that the server named for this label's answers in the lake."""
    provider: str | None = None
    """The provider that a router named for them, on any date."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)

    def generate(
        self, requests: Sequence[Request], decoding: Decoding, progress: Progress = ignore_progress
    ) -> list[Answer]:
        keys, known = [digest([asdict(request), asdict(decoding)])[:32] for request in requests], self._read()
        first = next((answer.served for answer in known.values() if answer.served), {})
        model = self.served_as or first.get("server_model")
        self.backend.expect_model(model, self.provider or first.get("provider"))
        known = {key: each for key, each in known.items() if (each.served or {}).get("server_model", model) == model}
        missing = [row for row, key in enumerate(keys) if key not in known]
        progress(len(requests) - len(missing))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:

            def keep(place: int, answer: Answer) -> None:
                known[keys[missing[place]]] = answer
                # The line break comes first, to end a line that a kill has cut short.
                print("\n" + json.dumps([keys[missing[place]], asdict(answer)]), end="", file=file, flush=True)

            self.backend.generate([requests[row] for row in missing], decoding, progress, keep)
        return [known[key] for key in keys]

    def _read(self) -> dict[str, Answer]:
        known = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError, TypeError):
                key, fields = json.loads(line)
                known[key] = storable(Answer(**fields))
        return known
