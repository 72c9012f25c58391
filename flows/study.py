"""A study file with its words, texts and model commits resolved: all that a worker needs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from semlake.extract.backends.protocol import Decoding, ModelSpec, Needs
from semlake.extract.paradigms.forced_choice import ForcedChoice
from semlake.extract.paradigms.free_association import FreeAssociation
from semlake.extract.paradigms.protocol import Paradigm
from semlake.extract.paradigms.scored_choice import ScoredChoice
from semlake.extract.paradigms.trials import CandidateLists
from semlake.extract.stimuli import prompts
from semlake.flows.settings.models import ModelSettings
from semlake.flows.settings.paradigms import (
    ChoiceSettings,
    ForcedChoiceSettings,
    FreeAssociationSettings,
)
from semlake.flows.settings.study import StudyFile
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import Document, digest
from semlake.lake.store import Store

MIN_CUES_PER_SHARD = 32


@dataclass(frozen=True)
class Study:
    settings: StudyFile
    lake: Path
    vocabulary: list[Document]
    items: pa.Table | None
    commits: dict[str, str | None]
    """By model label."""
    bert_commit: str | None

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

    @property
    def cues_per_shard(self) -> int:
        return self.settings.cues_per_shard or max(MIN_CUES_PER_SHARD, len(self.words) // 100)

    def spec(self, model: ModelSettings) -> ModelSpec:
        return model.spec(self.commits[model.label])

    def model_identity(self, model: ModelSettings, *also: str) -> Document:
        """A folder is known by the digest of its files, so that it may move."""
        values = model.model_dump(mode="json", include={"dtype", "fix_mistral_regex", *also})
        values["revision"] = self.commits[model.label]
        if not str(values["revision"]).startswith("folder-"):
            values["id"] = model.id
        return {f"models.{model.label}.{name}": value for name, value in values.items()}

    def paradigm(self, name: str, condition: str, model: ModelSettings) -> Paradigm:
        settings = self.settings.paradigms[name]
        wording = settings.wordings[condition]
        if isinstance(settings, FreeAssociationSettings):
            sampling = _decoding(settings, model, temperature=settings.temperature, top_p=settings.top_p)
            return FreeAssociation(settings.n_asked, wording.prompt, sampling)
        assert isinstance(settings, ChoiceSettings)
        lists = CandidateLists(self.words, settings.candidates, self.settings.seed)
        if (smallest := (len(self.words) - 1) // lists.per_run) <= settings.picks:
            raise SemlakeError(
                f"{name}: lists of {smallest} candidates leave no choice of {settings.picks} picks. Raise `candidates`."
            )
        if not isinstance(settings, ForcedChoiceSettings):
            return ScoredChoice(lists, settings.picks, wording.prompt)
        return ForcedChoice(
            lists,
            settings.picks,
            wording.prompt,
            wording.corrective_prompt or settings.corrective_prompt or prompts.CORRECTIVE[settings.style],
            _decoding(settings, model),
            settings.greedy_retries,
            settings.sampled_retries,
            model.retry_temperature or settings.retry_temperature,
            model.retry_top_p or settings.retry_top_p,
            settings.constrain,
        )

    def needs(self, model: ModelSettings) -> Needs:
        stages = [
            stage
            for name, settings in self.settings.paradigms.items()
            for condition in settings.wordings
            for stage in self.paradigm(name, condition, model).stages
        ]
        return Needs(
            chat=any(stage.decoding.chat for stage in stages),
            plain_text=any(not stage.decoding.chat for stage in stages),
            sampling=any(stage.decoding.temperature > 0 for stage in stages),
            constraint=any(stage.is_constrained for stage in stages),
            scores=self.settings.scored_choice is not None,
        )


def _decoding(
    settings: ForcedChoiceSettings | FreeAssociationSettings, model: ModelSettings, **sampling: float
) -> Decoding:
    is_chat = settings.style == "chat"
    stop = (*model.stop, *([] if is_chat else ["\n"]))
    return Decoding(is_chat, settings.max_new_tokens, stop=stop, **sampling)
