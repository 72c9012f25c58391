"""A study file as a whole."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from semlake.analysis.settings import AnalysisSettings
from semlake.extract.readers.vocabulary import read_vocabulary
from semlake.extract.stimuli.prompts import MEANING_FRAME
from semlake.flows.study.paradigms import READY_MADE, Paradigm
from semlake.flows.study.paradigms.association import FreeAssociation
from semlake.flows.study.paradigms.choice import ForcedChoice, ScoredChoice
from semlake.flows.study.paradigms.own import OwnParadigm
from semlake.flows.study.paradigms.texts import Texts
from semlake.flows.study.settings.interventions import InterventionSettings
from semlake.flows.study.settings.models import ModelSettings
from semlake.flows.study.settings.readings import ReadingSettings
from semlake.flows.study.settings.sources import (
    BertSettings,
    File,
    Frame,
    MatrixFile,
    ReferenceFile,
    SentenceSettings,
    TextSettings,
    VocabularySettings,
    locate,
)
from semlake.flows.study.settings.toml import read_toml, validate
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import folder_name
from semlake.lake.schemas.raw import REFERENCE_KINDS, TEXT_STRATEGIES
from semlake.lake.settings import ADDS, BY_CONTENT, NO_EFFECT, RECOMPUTES, Section, only_for

PRESETS = Path(__file__).parents[1] / "presets"
RESERVED_NAMES = (*READY_MADE, "consensus")
Strategy = Literal[
    "averaged", "meaning", "task_fc", "task_fa", "isolated", "cls", "last", "mean", "generated", "target"
]


def primary_language(code: str) -> str:
    """Returns `de` for `de`, `de-AT` and `de_CH` alike."""
    return re.split("[-_]", code.strip())[0].lower()


class StateSettings(Section):
    strategies: Annotated[list[Strategy], ADDS] = []
    """The ways of taking a hidden state. For words: `meaning` (in a question about the word), `averaged` (over real
    sentences), `task_fc` or `task_fa` (in the prompt of forced choice or free association) and `isolated` (alone). For
    texts: `cls` (the first token), `last`, `mean`, `target` (one named word) and `generated` (the tokens of the model's
    answer)."""
    layers: Annotated[list[NonNegativeInt], AfterValidator(lambda layers: sorted(set(layers)))] = []
    """The layers whose states are kept, where 0 is the embedding. By default, all."""
    start: str = Field("auto", min_length=1)
    """What comes before a plain text whose states are taken. `auto` puts the model's start token before all of a
    strategy's texts if a first position would otherwise be pooled. `none` adds nothing to what the tokenizer does, and
    pools outliers too. Any other value is a token to put before every text."""
    meaning_frame: Annotated[Frame, BY_CONTENT] = MEANING_FRAME
    """The text in which the strategy `meaning` takes the state of `{word}`."""

    @field_validator("start")
    @classmethod
    def _check_start(cls, start: str) -> str:
        if start != start.lower() and start.lower() in ("auto", "none"):
            raise ValueError(f"{start!r} would be taken for a token, so write it in lower case")
        return start


Repair = Literal[
    "reasoning_block",
    "control_token",
    "numbering_or_bullets",
    "separator",
    "quotes_or_markdown",
    "label_or_preamble",
    "letter_case",
    "non_ascii_or_multi_word",
    "lone_pick",
    "trailing_text",
]


class AnalysisFile(Section):
    """This part of a study file may change at any time. `analyze --config` needs no more."""

    count_with: Annotated[Literal["repaired", "strict"], RECOMPUTES] = "repaired"
    """Which answers are counted: `repaired` includes those that a rule could fix, and `strict` only those in the exact
    format."""
    language: Annotated[str, RECOMPUTES] = "en"
    """The language of the words and answers, as a code such as `de` or `tr`. The rules that repair answers then know
    its words, such as "und". Outside English, results are not split by WordNet's classes of nouns, and `[bert]` needs
    its own `id` and `frame`."""
    keep_case: Annotated[bool, RECOMPUTES] = False
    """Whether repaired answers keep their capital letters, so that `Essen` and `essen` are two responses.
    By default they are put in lower case, which the strict reading always does."""
    non_answers: Annotated[list[Annotated[str, Field(pattern=r"\w")]], RECOMPUTES] = []
    """Words or phrases that stand for no answer, such as "Keine Ahnung". Where free words are asked for, the repaired
    reading does not count them, in whatever letter case they come."""
    skip_repairs: Annotated[list[Repair], RECOMPUTES] = []
    """The [rules of repair](repairs.md#the-rules) that this study does not trust, such as `separator`. A word that only
    such a rule recovers is not counted."""
    question: Annotated[Annotated[str, Field(max_length=1000)] | None, RECOMPUTES] = None
    """What the study asks, in your words. The report opens with it, and by default with its main result's question."""
    main_figure: Annotated[str | None, RECOMPUTES] = None
    """The figure that the report opens with, such as `swap`. The findings of its section then come first."""
    compare_with: Annotated[Literal["paper", "operators", "narratives"] | None, RECOMPUTES] = None
    """The published study whose findings the report sets beside yours: `paper` (word associations), `operators` or
    `narratives`."""
    analysis: Annotated[AnalysisSettings, RECOMPUTES] = AnalysisSettings()
    """How the data is analysed."""

    @field_validator("main_figure")
    @classmethod
    def _is_a_figure(cls, name: str | None) -> str | None:
        if name is None:
            return None
        from semlake.analysis.report.topics import figures

        if name not in (known := figures()):
            raise ValueError(f"there is no figure {name!r}. The figures are {', '.join(sorted(known))}")
        return name

    @field_validator("analysis", mode="before")
    @classmethod
    def _read_files(cls, values: Any, info: ValidationInfo) -> Any:
        if isinstance(values, dict) and isinstance(values.get("test_words"), str):
            values["test_words"] = read_vocabulary(locate(values["test_words"], info))["word"].to_pylist()
        if isinstance(values, dict) and isinstance(values.get("wordnet"), str):
            values["wordnet"] = str(locate(values["wordnet"], info))
        return values


class StudyFile(AnalysisFile):
    name: Annotated[str, ADDS]
    """The study's name in the lake."""
    seed: Annotated[NonNegativeInt, only_for("trials")] = 0
    """The random seed behind the candidate lists, the sampled answers and the cues of interventions."""
    reask_on: Annotated[Literal["repaired", "strict"], only_for("retries")] = "repaired"
    """Which answers are asked for again: with `strict`, all that are not in the exact format, and with `repaired`, only
    those that no rule could fix."""
    compliance_floor: Annotated[float, NO_EFFECT] = Field(0, ge=0, le=1)
    """The least share of well-formed answers that a model must give in its first two shards of a paradigm. Below it,
    the model is stopped."""
    cues_per_shard: Annotated[PositiveInt | None, BY_CONTENT] = None
    """How many cues make a shard, the unit in which work is saved and resumed. By default, a hundredth of the
    vocabulary and at least 32."""
    models: Annotated[list[ModelSettings], ADDS] = Field(min_length=1)
    """The models to study. Each is a Hugging Face id, a folder, or a table of the settings under `[[models]]`."""
    vocabulary: Annotated[VocabularySettings | None, BY_CONTENT] = None
    """The words that the study asks about and takes the states of."""
    forced_choice: Annotated[ForcedChoice | None, ADDS] = None
    """Runs forced choice, in which the model picks from a list the words most related to a cue. An empty table takes
    the defaults."""
    free_association: Annotated[FreeAssociation | None, ADDS] = None
    """Runs free association, in which the model names the words that a cue brings to mind. An empty table takes the
    defaults."""
    scored_choice: Annotated[ScoredChoice | None, ADDS] = None
    """Runs scored choice, which reads from the model's probabilities which words of a list go best with a cue. An empty
    table takes the defaults."""
    own_paradigms: Annotated[dict[str, OwnParadigm], ADDS] = Field({}, alias="paradigms")
    """Your own paradigms by name: ratings, triplets, choices and open questions."""
    states: Annotated[StateSettings, ADDS] = StateSettings()
    """The hidden states to keep."""
    interventions: Annotated[dict[str, InterventionSettings], ADDS] = {}
    """Causal tests by name. Each changes a state while the model answers, and measures how the answers move."""
    sentences: Annotated[SentenceSettings | None, ADDS] = None
    """The corpus from which the strategy `averaged` takes real sentences for each word."""
    bert: Annotated[BertSettings | None, ADDS] = None
    """Also compares the states with the word vectors of the encoder BERT. An empty table takes the defaults."""
    vectors: Annotated[list[ReferenceFile], ADDS] = []
    """Files of word vectors, such as fastText's, to compare the states with."""
    norms: Annotated[list[ReferenceFile], ADDS] = []
    """Files of the associations that people gave, to compare the states with."""
    matrices: Annotated[list[MatrixFile], ADDS] = []
    """Similarity matrices of words or of texts, such as a brain region's, to compare the states with. Each is a square
    table with labels, or an `.npz` file with a matrix for each participant."""
    ratings: Annotated[list[ReferenceFile], ADDS] = []
    """Files of word pairs that people rated, to compare the states with."""
    properties: Annotated[list[ReferenceFile], ADDS] = []
    """Tables of numbers or classes by word, such as concreteness norms, to probe."""
    readings: Annotated[list[ReadingSettings], ADDS] = []
    """Files of people's reading times or brain potentials by word, to predict from the texts' surprisal."""
    texts: Annotated[TextSettings | None, ADDS] = None
    """The table of items: texts with labels, to ask about, to probe, or to measure surprisal on."""

    dbt_project: Annotated[File | None, NO_EFFECT] = None
    """The folder of a dbt project of your own, which each run then builds last."""

    @field_validator("states", mode="before")
    @classmethod
    def _says_which_states(cls, values: Any) -> Any:
        if values == {}:
            raise ValueError('the table is empty, so no states would be kept. Write strategies = ["meaning"], say')
        return values

    @property
    def paradigms(self) -> dict[str, Paradigm]:
        return {name: settings for name in READY_MADE if (settings := getattr(self, name))} | self.own_paradigms

    def changeable(self) -> dict[str, Any]:
        surprisal = self.texts.surprisal.changeable() if self.texts and self.texts.surprisal else {}
        readings = {each.name: each.changeable() for each in self.readings}
        return super().changeable() | surprisal | {"reading_settings": readings or None}

    @property
    def measures_texts(self) -> bool:
        """Says whether states or surprisal are taken of the texts, which each item then needs."""
        return bool(self.texts and (self.texts.surprisal or {*TEXT_STRATEGIES} & {*self.states.strategies}))

    @property
    def reference_files(self) -> list[tuple[str, ReferenceFile]]:
        return [(kind, file) for kind in REFERENCE_KINDS for file in getattr(self, kind)]

    def twin_of(self, twin: ModelSettings) -> ModelSettings | None:
        """Returns the trained model that an untrained one is a control for."""
        same = [model for model in self.models if model.weights == "trained" and model.id == twin.id]
        found = min(same, key=lambda model: (model.revision != twin.revision, bool(model.adapter)), default=None)
        return found if twin.weights == "random" else None

    def patched_option(self, name: str) -> tuple[str, str]:
        """Returns the paradigm and the option that a patch measures."""
        measure = self.interventions[name].measure or ""
        known = {
            f"{paradigm}.{option}": (paradigm, option)
            for paradigm, each in self.own_paradigms.items()
            for option in each.spellings
        }
        if measure not in known:
            raise ValueError(
                f"interventions.{name}.measure is {measure!r}, and a patch measures one option of a paradigm with "
                f'items = "texts" and answer = "choice". The study has: {", ".join(known) or "none"}. '
                'It can also measure the surprisal of one region of the texts, as in "surprisal.verb"'
            )
        return known[measure]

    def takes_part(self, model: ModelSettings, paradigm: Paradigm, condition: str) -> bool:
        applied = paradigm.wordings[condition].intervention
        return model.is_among(paradigm.models) and (
            not applied or model.is_among(self.interventions[applied.name].models)
        )

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        labels = [model.label for model in self.models]
        references = [file.name for _, file in self.reference_files] + ["bert"] * bool(self.bert)
        conditions = [name for paradigm in self.paradigms.values() for name in paradigm.conditions]
        for name in (self.name, *labels, *references, *conditions, *self.own_paradigms, *self.interventions):
            folder_name(name)
        # Some file systems ignore letter case.
        for what, names in {
            "model label": labels,
            "paradigm or reference name": [*RESERVED_NAMES, *references, *self.own_paradigms],
            "intervention name": [*get_args(Strategy), "surprisal", *self.interventions],
        }.items():
            if twice := [name for name, n in Counter(map(str.casefold, names)).items() if n > 1]:
                raise ValueError(f"the {what} {twice[0]!r} is taken. Choose a different one for each")
        trained = [model.label for model in self.models if model.weights == "trained"]
        listed = [
            (name, each.models) for tables in (self.paradigms, self.interventions) for name, each in tables.items()
        ]
        for name, models in listed:
            if unknown := set(models) - set(trained):
                raise ValueError(
                    f"{name}.models names {min(unknown)!r}, and the trained models' labels are {', '.join(trained)}"
                )
        for model in self.models:
            if model.weights == "random" and not (self.twin_of(model) and self.states.strategies):
                raise ValueError(
                    f"{model.label} has random weights, so it needs [states] and a trained model with the same `id`"
                )
        return self

    @model_validator(mode="after")
    def _check_interventions(self) -> Self:
        strategies = self.states.strategies
        for name, each in self.interventions.items():
            strategy = each.strategy or next(iter(strategies), "meaning")
            if strategy in TEXT_STRATEGIES and each.kind == "swap":
                raise ValueError(
                    f"the swap {name!r} exchanges the states of words, and its strategy {strategy} is of texts"
                )
            stored = {strategy, *["generated"] * (strategy in TEXT_STRATEGIES and bool(each.strengths))}
            if each.measured_region:
                if not (self.texts and self.texts.surprisal):
                    raise ValueError(f"interventions.{name} measures surprisal, so [texts] needs surprisal = true")
            elif each.kind == "patch":
                self.patched_option(name)
            elif needed := min(stored - {*strategies}, default=None):
                raise ValueError(f"the intervention {name!r} needs {needed!r} among the [states] strategies")
            for model in (
                model for model in self.models if model.is_among(each.models) and not model.runs_on.is_own_engine
            ):
                raise ValueError(
                    f"the {model.backend} back end of {model.label} cannot change a model's states. "
                    f"List the other models as interventions.{name}.models"
                )
        for name, paradigm in self.paradigms.items():
            for applied in filter(None, (each.intervention for each in paradigm.conditions.values())):
                if applied.name not in self.interventions:
                    raise ValueError(
                        f"a condition of {name} applies {applied.name!r}, "
                        f"and there is no [interventions.{applied.name}]"
                    )
                if self.interventions[applied.name].kind == "patch":
                    raise ValueError(f"a condition of {name} applies {applied.name!r}, and a patch is no condition")
                if self.interventions[applied.name].kind == "swap" and "cue" not in paradigm.slots:
                    raise ValueError(f"the trials of {name} have no cue whose state could be swapped")
        return self

    @model_validator(mode="after")
    def _check_nothing_is_ignored(self) -> Self:
        for model in self.models:
            paradigms = {name: each for name, each in self.paradigms.items() if model.is_among(each.models)}
            intervened = [name for name, each in self.interventions.items() if model.is_among(each.models)]
            if model.system_prompt and not (paradigms or intervened or self.texts):
                raise ValueError(
                    f"{model.label} has a system_prompt and gets no prompt. The states of words are taken without it, "
                    "so write it into states.meaning_frame"
                )
            if not model.thinking:
                continue
            if plain := [name for name, each in paradigms.items() if not each.is_chat]:
                raise ValueError(
                    f"{model.label} can think only in a chat, and {plain[0]} is plain text. "
                    'Give that paradigm style = "chat", or list the other models as its `models`'
                )
            if intervened:
                raise ValueError(
                    f"{model.label} cannot think under an intervention. "
                    f"List the other models as interventions.{intervened[0]}.models"
                )
            if not paradigms or "generated" in self.states.strategies:
                raise ValueError(f"`thinking` is for the paradigms of {model.label}, and states are taken without it")
        return self

    @model_validator(mode="after")
    def _check_parts_fit(self) -> Self:
        strategies = self.states.strategies
        of_texts: list[str] = [name for name in strategies if name in TEXT_STRATEGIES]
        of_words = [name for name in strategies if name not in TEXT_STRATEGIES]
        has_own_words = any(each.file or each.reference for each in self.own_paradigms.values())
        of_texts += ["surprisal"] * bool(self.texts and self.texts.surprisal)
        of_texts += [name for name, each in self.own_paradigms.items() if each.item_kind is Texts]
        if "target" in strategies and self.texts and not self.texts.target:
            raise ValueError("the strategy target needs `target` under [texts], the column that names each text's word")
        if self.readings and "surprisal" not in of_texts:
            raise ValueError("[[readings]] needs a [texts] table with the texts that were read, and `surprisal = true`")
        without_words = ("readings", "matrices") if self.texts else ("readings",)
        needs: dict[str, list[str]] = {
            "vocabulary": [
                *(name for name in self.paradigms if name not in of_texts),
                *of_words,
                *["bert"] * bool(self.bert),
                *(kind for kind, _ in self.reference_files if kind not in without_words),
            ],
            "texts": of_texts,
            "sentences": [name for name in strategies if name == "averaged"],
        }
        for table, users in needs.items():
            if users and not getattr(self, table) and not (table == "vocabulary" and has_own_words):
                raise ValueError(f"{users[0]} needs a [{table}] table")
        if not self.paradigms and not strategies and not of_texts:
            raise ValueError("the study has nothing to run. Add a paradigm, or [states] strategies")
        if self.texts and not of_texts:
            raise ValueError(
                '[texts] needs a paradigm with items = "texts", `surprisal = true`, or one of the strategies '
                f"{', '.join(TEXT_STRATEGIES)} in [states]"
            )
        if any(file.columns for file in self.vectors):
            raise ValueError("a file of word vectors has no `columns` to name")
        is_english = primary_language(self.language) == "en"
        if self.bert and not is_english and not {"id", "frame"} <= self.bert.model_fields_set:
            raise ValueError(f"[bert] needs an `id` and a `frame` for the language {self.language!r}")
        return self


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def find_study_file(study: str | os.PathLike[str]) -> Path:
    if str(study) in preset_names():
        return PRESETS / f"{study}.toml"
    if not (path := Path(study).expanduser()).is_file():
        raise SemlakeError(f"{study} is neither a study file nor a preset ({', '.join(preset_names())}).")
    return path


def load_study_file(study: str | os.PathLike[str]) -> StudyFile:
    path = find_study_file(study)
    return validate(StudyFile, read_toml(path), path)


def load_analysis_file(path: Path) -> dict[str, Any]:
    """Returns the changeable settings that a whole study file, or a file with only those, gives."""
    values = read_toml(path)
    if "models" in values:
        return validate(StudyFile, values, path).changeable()
    values.pop("name", None)
    return {name: value for name, value in validate(AnalysisFile, values, path).changeable().items() if name in values}
