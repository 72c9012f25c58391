"""All that semlake knows of lakes that earlier releases wrote.

Their records and descriptions are converted as they are read. They are never rewritten, since a record's bytes give
the data's digest and its path in a bucket. Each shard speaks for itself, since one lake may hold all three formats.

Some of their data was made by rules that have since been corrected. Such a shard is *withheld*: it opens as it was
stored, enters no new result, and is made again by the next run, unless it holds answers that were paid for.
"""

import hashlib
import json
import math
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import regex

from semlake.lake.layout import ACTIVATIONS, FORMAT
from semlake.lake.records import Description, Model, PlanPart
from semlake.lake.schemas.raw import (
    DEFAULT_CONDITION,
    ITEMS,
    LONGEST_DEFAULT_WINDOW,
    MASKED,
    SWAPPED_POSITION,
    TEXT_STRATEGIES,
)
from semlake.lake.sealed import Document, checksum, digest
from semlake.lake.spelling import takes_space

if TYPE_CHECKING:
    from semlake.lake.shards import Shard

Shards = Mapping[str, Sequence["Shard"]]
"""A study's shards by kind."""

IMPLIED: dict[str, Document] = {
    r"(texts)\.separator": {"style": "plain", "frame": None},
    r"(models\..+)\.dtype": {"weights": "trained", "seed": 0, "adapter": None},
    r"(models\..+)\.backend": {"extra_fields": {}, "thinking": 0},
    r"(.+\.conditions\..+)\.prompt": {"intervention": None},
    r"(interventions\..+)\.arms": {"positions": ["cue"]},
}
"""Settings that an earlier format lacked, with the values that it worked by, under a setting of the same table."""
NEW_IN_FORMAT_3 = (".adapter", ".thinking", ".max_new_tokens_is_set")
FORMAT_1_PARADIGMS: dict[str, Document] = {
    "forced_choice": {"items": "lists", "answer_kind": "choice"},
    "free_association": {"items": "words", "answer_kind": "words"},
    "scored_choice": {"items": "lists", "answer_kind": "choice"},
}
DEFAULT_TOKEN_LIMITS = {"forced_choice": 10, "free_association": 25}
FORMAT_2_SURPRISAL = {"start": "auto", "leading_space": False, "end": False, "window": None, "stride": None}
SAMPLE_BYTES, N_SAMPLES = 1 << 16, 1024


def record(document: Document) -> Document:
    """Returns a shard's record as today's format would have it. Its note `format` says which one wrote it."""
    key, identity, notes = document["key"], document["identity"], document["notes"]
    if "format" in notes:
        return document
    if key.get("strategy") == "surprisal":  # it recorded the settings of the states, which it does not depend on
        identity = {name: value for name, value in identity.items() if not name.startswith("states.")}
    implied = {name: value for known in identity for name, value in _implied_by(known).items()}
    is_format_1 = not notes.keys() & {"paradigm", "path", "words"}
    origin = identity.get(f"models.{key.get('model')}.{key.get('paradigm') or key.get('strategy')}", "")
    added: Document = {
        "format": 1 if is_format_1 else 2,
        "is_imported": origin.startswith("imported"),
        "is_served": any(name.endswith(".backend") and value == "http" for name, value in identity.items()),
    }
    if origin.startswith("imported, sha256"):
        added["weights"] = origin
    if "paradigm" in key:
        added["paradigm"] = FORMAT_1_PARADIGMS.get(key["paradigm"], {}) | notes.get("paradigm", {})
    return {**document, "identity": implied | identity, "notes": notes | added}


def description(document: Document) -> Document:
    """Returns a study's description as today's format would have it."""
    if "format" in document:
        return document
    models = {label: {**each, "is_served": each.get("backend") == "http"} for label, each in document["models"].items()}
    written = {label: model.get("written_label", label) for label, model in models.items()}
    # A default token limit now grows with the words. It stays for a hosted model, so that its dates still compare
    # and the answers of an unfinished shard are found again.
    kept = [
        {"model": written[label], "paradigm": row["part"]}
        for row in document["plan"]
        if (label := row["model"]) in models and models[label]["is_served"]
    ]
    named = document.get("named") and [
        {**each, "model": written.get(each.get("model"), each.get("model"))} for each in document["named"]
    ]
    return {**document, "models": models, "named": named, "kept_token_limits": kept, "format": FORMAT}


def is_older(shard: "Shard") -> bool:
    """Says whether an earlier release made the shard by running a model."""
    return shard.notes.format < FORMAT and "model" in shard.key and not shard.notes.is_imported


def is_older_import(shard: "Shard", described: Description) -> bool:
    """An older reference does not say whether it was imported, but then no study file has planned it."""
    return shard.notes.format < FORMAT and "reference" in shard.key and shard.part not in described.plan


def journal_name(kind: str, key: Mapping[str, str], identity: Document) -> str:
    """Names the file of an unfinished shard's paid answers as format 2 did, unless that left out the system prompt."""
    known = {name: value for name, value in identity.items() if not name.endswith(NEW_IN_FORMAT_3)}
    has_system_prompt = any(name.endswith(".system_prompt") and value for name, value in identity.items())
    is_new = has_system_prompt and identity.get(f"{key['paradigm']}.style") != "chat"
    return digest([kind, key, identity if is_new else known])[:32]


def whole_surprisals(key: Mapping[str, str]) -> dict[str, str]:
    """Returns the key of the one shard in which format 2 kept all of a model's surprisals."""
    return {**key, "shard": "all"}


def served_models(shard: "Shard") -> list[str]:
    """Returns the models that a server named with a shard's answers. Format 3 has the name in its identity."""
    details = shard.read().to_pydict().get("details", ())
    return list(dict.fromkeys(name for each in details if (name := dict(each or ()).get("server_model"))))


def imported_words(shard: "Shard") -> list[str]:
    if shard.notes.words is not None:
        return shard.notes.words
    if "strategy" in shard.key:
        return json.loads(shard.checked("zarr.json").read_bytes())["attributes"]["items"]
    return pq.ParquetFile(shard.checked()).read(["cue"])["cue"].unique().to_pylist()


def rows(stored: pa.Table) -> pa.Table:
    """Gives an earlier release's texts their regions, of which they have none, and its swaps their position."""
    if "labels" in stored.column_names and "regions" not in stored.column_names:
        return stored.append_column(regions := ITEMS.field("regions"), pa.nulls(len(stored), regions.type))
    if {"donor", "kl"} <= set(stored.column_names) and "position" not in stored.column_names:
        is_swapped = pc.and_(pc.is_valid(stored["donor"]), pc.is_valid(stored["layer"]))
        return stored.append_column(SWAPPED_POSITION, pc.if_else(is_swapped, "cue", None))
    return stored


def published(table: str, query: str) -> str:
    """Returns the query for a table's files, in which an earlier release's swaps are at the cue."""
    if table not in ("swaps", "swap_effects"):
        return query
    widened = f"{query} union all by name select null::varchar as position where false"
    return f"select * replace (coalesce(position, 'cue') as position) from ({widened})"


def observations(shard: "Shard", rows: pa.Table) -> pa.Table:
    """Takes out of imported trials what an earlier release derived at the import, and not from their own file."""
    if shard.notes.format >= FORMAT or "paradigm" not in shard.key or not shard.notes.is_imported:
        return rows
    first, columns = rows[:1].to_pylist()[0], dict(zip(rows.column_names, rows.columns, strict=True))
    derived = ["candidate_group"]
    if first["participant"] or first["candidates"]:
        derived.append("run")
    if first["parsed"] is not None or not first["candidates"]:
        derived.append("trial_id")
    elif first["participant"]:
        columns["trial_id"] = pc.binary_join_element_wise("trial=", rows["trial_id"], "")
    if first["parsed"] is not None and first["cue"] is not None:
        # Without --asked, it took people's longest answer for the number of words asked for, and 5 for a model's.
        guessed = pc.max(pc.list_value_length(rows["parsed"])).as_py() if first["participant"] else 5
        derived += ["n_asked"] * (first["n_asked"] == guessed)
    columns |= {name: pa.nulls(len(rows), rows[name].type) for name in derived}
    return pa.table(columns, schema=rows.schema)


def import_names(path: Path, options: str) -> list[str]:
    """Returns what an earlier release called this file's shard, as trials and as a reference."""
    known_by = digest([checksum(path), options]) if options else checksum(path)
    return [f"import-{known_by[:16]}", "all"]


def sampled_digest(paths: Sequence[Path]) -> str:
    """Returns what format 1 knew these files by. It read those past 64 MiB only in samples."""
    sampled = hashlib.sha256()
    for path in paths:
        size = path.stat().st_size
        sampled.update(str(size).encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(SAMPLE_BYTES, size // N_SAMPLES)):
                file.seek(offset)
                sampled.update(file.read(SAMPLE_BYTES))
    return sampled.hexdigest()


def unstamped_inputs(parts: Mapping[tuple[str, ...], Document], study: str, stage: str) -> set[str] | None:
    """Returns the shards behind a stage of format 1, which has no stamps and all of a study's results in one part."""
    whole = parts.get(("design" if stage == "tables" else "results", study))
    return None if whole is None or "notes" in whole else set(whole["inputs"])


@cache
def _implied_by(setting: str) -> Document:
    matches = ((re.fullmatch(pattern, setting, re.DOTALL), values) for pattern, values in IMPLIED.items())
    return {f"{match[1]}.{name}": value for match, values in matches if match for name, value in values.items()}


def choices(identity: Document) -> Document:
    """Returns those of a plan's settings that decide whether older data is what the study asks for."""
    deciding = (".start", ".max_new_tokens_is_set", ".system_prompt")
    found = {
        name: value
        for name, value in identity.items()
        if name.endswith(deciding) or name.startswith("texts.surprisal.")
    }
    has_readings = any(re.fullmatch(r"references\..+\.position", name, re.DOTALL) for name in identity)
    return found | ({"has_readings": True} if has_readings else {})


def withheld(
    shards: Shards, described: Description, traits: Mapping[str, Document], chosen: Document
) -> dict[str, str]:
    """Returns the reasons why each withheld shard is, by its fingerprint. `chosen` has the study's `choices`.

    `traits` says, by label, what only a model's own files can: see `flows/planning/remaking.py`. Without them, a
    common fault is taken to be there, and a rare one cannot be told.
    """
    study, found = _Study(shards, described, traits, chosen), {}
    for kind, own in shards.items():
        for shard in filter(is_older, own if kind != "offers" else ()):
            case = _Case(study, kind, shard)
            if reasons := [reason for reason, applies in CORRECTIONS.items() if applies(case)]:
                found[shard.fingerprint] = ", and ".join(reasons)
    return found


@dataclass(frozen=True)
class _Study:
    shards: Shards
    described: Description
    traits: Mapping[str, Document]
    chosen: Document

    @cached_property
    def file(self) -> Document:
        """These settings stand in the study file. Format 1 kept no study file."""
        return tomllib.loads((self.described.file or {}).get("text", ""))

    @cached_property
    def identity(self) -> Document:
        return {
            name: value for own in self.shards.values() for shard in own for name, value in shard.identity.items()
        } | self.chosen

    @cached_property
    def words(self) -> list[str]:
        return [row["word"] for row in self.described.vocabulary]

    @cached_property
    def sentences(self) -> dict[str, list]:
        return next((shard.read().to_pydict() for shard in self.shards["sentences"]), defaultdict(list))

    @cached_property
    def texts(self) -> list[Document]:
        return [row for shard in self.shards["items"] for row in shard.read().to_pylist()]

    @cached_property
    def with_cut_answers(self) -> set[PlanPart]:
        """In these parts, a default limit cut an answer that was going well."""
        found = set()
        for shard in filter(is_older, self.shards["attempts"]):
            name = shard.key["paradigm"]
            table = self.file.get(name) if name in FORMAT_1_PARADIGMS else self.file.get("paradigms", {}).get(name)
            is_default = shard.identity.get(f"{name}.max_new_tokens") == DEFAULT_TOKEN_LIMITS.get(name)
            is_unset = is_default and not self.chosen.get(
                f"{name}.max_new_tokens_is_set", "max_new_tokens" in (table or {})
            )
            if is_unset and shard.part not in found and _has_cut_answer(shard):
                found.add(shard.part)
        return found

    @cached_property
    def of_another_served_model(self) -> set[str]:
        """These shards have answers of another model than the one that a label's server named first."""
        found, first = set(), dict[str, str]()
        paid = [shard for kind in ("attempts", "repeats") for shard in self.shards[kind] if shard.notes.is_served]
        for shard in sorted(filter(is_older, paid), key=_first_answered):
            if any(first.setdefault(shard.key["model"], name) != name for name in served_models(shard)):
                found.add(shard.fingerprint)
        return found


@dataclass(frozen=True)
class _Case:
    """A case is one shard of an earlier format, with what its study says of it."""

    study: _Study
    kind: str
    shard: "Shard"

    @cached_property
    def model(self) -> Model:
        return self.study.described.models.get(label := self.shard.key["model"]) or Model(label)

    @cached_property
    def traits(self) -> Document:
        return self.study.traits.get(self.shard.key["model"], {})

    @property
    def is_format_1(self) -> bool:
        return self.shard.notes.format == 1

    @property
    def paradigm(self) -> str | None:
        return self.shard.key.get("paradigm")

    @property
    def is_chat(self) -> bool:
        of_texts = self.kind != "changed_scores" and "texts" in self.shard.identity
        return self.setting(f"{self.paradigm or 'texts' * of_texts}.style") == "chat"

    @property
    def strategy(self) -> str:
        """This is the strategy of its states, or of those that its intervention took its vectors from."""
        applied = (v for name, v in self.shard.identity.items() if re.fullmatch(r"interventions\..+\.strategy", name))
        return (self.shard.key.get("strategy") or next(applied, "")).removesuffix(MASKED)

    @property
    def scored_prompt(self) -> str | None:
        """This is the plain text after which it read probabilities, if it did."""
        if self.kind not in ("log_probabilities", "option_scores", "changed_scores") or self.is_chat:
            return None
        name, condition = self.paradigm or "scored_choice", self.shard.key.get("condition", DEFAULT_CONDITION)
        return self.setting(f"{name}{f'.conditions.{condition}' * (condition != DEFAULT_CONDITION)}.prompt")

    def setting(self, name: str) -> Any:
        return self.shard.identity.get(name)

    def of_model(self, name: str) -> Any:
        return self.study.identity.get(f"models.{self.model.written_label or self.shard.key['model']}.{name}")


def _lacks_start(case: _Case) -> bool:
    start = case.study.chosen.get("states.start", "auto")
    is_encoder = case.traits.get("is_encoder", "bert" in (case.model.architecture or ""))
    of_texts = case.strategy in TEXT_STRATEGIES
    if not case.strategy or case.kind == "surprisals" or start == "none" or is_encoder:
        return False
    if of_texts and case.setting("texts.style") == "chat":
        return False
    return start != "auto" or (not case.traits.get("has_own_start") and _pools_first_position(case))


def _pools_first_position(case: _Case) -> bool:
    if case.strategy == "averaged":
        return True
    if case.strategy not in TEXT_STRATEGIES:
        return (case.setting(f"states.{case.strategy}_frame") or "").lstrip().startswith("{word}")
    if case.strategy in ("mean", "generated"):
        return case.strategy == "mean"
    if not (case.setting("texts.frame") or "{text}").lstrip().startswith("{text}"):
        return False
    texts = [(row["text"].strip().casefold(), dict(row["labels"])) for row in case.study.texts]
    if case.strategy == "target":
        return any(
            text.startswith((labels.get(case.setting("texts.target")) or "").casefold()) for text, labels in texts
        )
    return any(len(text.split()) == 1 for text, _ in texts)


def _has_lone_words(case: _Case) -> bool:
    return case.strategy == "averaged" and not set(case.study.words) <= set(case.study.sentences["word"])


def _lacks_system_prompt(case: _Case) -> bool:
    of_words = not case.paradigm and "texts" not in case.shard.identity and case.kind != "changed_scores"
    return not of_words and not case.is_chat and bool(case.of_model("system_prompt"))


def _has_wrong_space(case: _Case) -> bool:
    if prompt := case.scored_prompt:
        endings = case.study.words if prompt.endswith("}") else [prompt]
        return not all(map(takes_space, endings))
    is_constrained = case.setting(f"{case.paradigm}.constrain") not in (None, "never")
    return (
        case.is_chat
        and (case.kind == "option_scores" or is_constrained)
        and bool(case.traits.get("answers_after_space"))
    )


def _has_faulty_lists(case: _Case) -> bool:
    """Only a paradigm of the user's own has `items`. Its lists were padded wrongly if none of them left a choice."""
    if case.setting(f"{case.paradigm}.items") != "lists":
        return False
    n_others = int(case.setting("vocabulary").split()[0]) - 1
    n_lists = math.ceil(n_others / case.setting(f"{case.paradigm}.candidates"))
    return math.ceil(n_others / n_lists) <= (case.setting(f"{case.paradigm}.picks") or 1)


def _has_rounded_scores(case: _Case) -> bool:
    """It happened only on CUDA, and format 1 did not record the device."""
    is_half = case.of_model("dtype") in ("bfloat16", "float16") and case.of_model("backend") == "transformers"
    return case.is_format_1 and bool(case.paradigm) and is_half and case.model.architecture == "qwen2"


def _has_half_surprisals(case: _Case) -> bool:
    is_half = case.kind == "surprisals" and case.of_model("dtype") in ("bfloat16", "float16")
    return is_half and not case.study.chosen.get("texts.surprisal.half_precision")


def _has_long_text(case: _Case) -> bool:
    """Its surprisals do not say which texts were cut, so any may have been if the study file allowed it."""
    return case.kind == "surprisals" and (
        case.study.file.get("texts", {}).get("too_long") == "cut"
        or any(n >= LONGEST_DEFAULT_WINDOW for n in case.shard.read()["n_tokens"].to_pylist())
    )


def _has_other_surprisal_settings(case: _Case) -> bool:
    asked = {name: case.study.chosen.get(f"texts.surprisal.{name}", old) for name, old in FORMAT_2_SURPRISAL.items()}
    return case.kind == "surprisals" and asked != FORMAT_2_SURPRISAL


def _steers_along_ridge(case: _Case) -> bool:
    """A class may be called `high` too, which only the stored direction tells."""
    for setting, toward in case.shard.identity.items():
        if (match := re.fullmatch(r"interventions\.(.+)\.toward", setting)) and toward:
            own = [
                each.notes.contrast for each in case.study.shards["directions"] if each.key["intervention"] == match[1]
            ]
            return {*toward.values()} <= {"high", "low"} and all(each and each["values"] for each in own)
    return False


CORRECTIONS: dict[str, Callable[[_Case], bool]] = {
    "the model's adapter may have been left out": lambda case: bool(case.traits.get("has_adapter")),
    "a state at a text's first position, which is an outlier, may have been pooled": _lacks_start,
    "a word that the corpus lacks stood alone in place of its sentences": _has_lone_words,
    "the system prompt was left out of plain text": _lacks_system_prompt,
    "ratings were misread where they were written as decimals or with a plus sign": lambda case: (
        case.kind == "option_scores" and case.shard.notes.paradigm["answer_kind"] == "number"
    ),
    "a list repeated a candidate or offered its cue": _has_faulty_lists,
    "answers were spelled with the wrong space before them": _has_wrong_space,
    "the chat template left the model thinking where it should answer": lambda case: (
        case.is_chat and bool(case.traits.get("keeps_thinking"))
    ),
    "texts may have had the wrong start token, such as a chat's turn marker": lambda case: (
        case.kind == "surprisals" and not case.traits.get("chat_starts_with_bos" if case.is_chat else "starts_with_bos")
    ),
    "a target's surprisal did not count that the word ends there": lambda case: (
        case.kind == "surprisals" and bool(case.setting("texts.target"))
    ),
    "surprisal was computed in half precision, which moves it": _has_half_surprisals,
    "the surprisal of a long text was not read in windows": _has_long_text,
    "surprisal was not read as [texts.surprisal] now asks": _has_other_surprisal_settings,
    "surprisal was not kept by word, which readings need": lambda case: (
        case.kind == "surprisals" and bool(case.study.chosen.get("has_readings"))
    ),
    "steering toward an end of a number followed a ridge's weights, and not the two ends' means": _steers_along_ridge,
    "the default token limit cut well-formed answers": lambda case: (
        case.kind in ("attempts", "repeats") and case.shard.part in case.study.with_cut_answers
    ),
    "the server named another model than at first": lambda case: (
        case.shard.fingerprint in case.study.of_another_served_model
    ),
    "its layers were numbered one off": lambda case: (
        case.is_format_1
        and case.kind == ACTIVATIONS
        and case.model.architecture in ("mamba", "mamba2", "falcon_mamba", "rwkv")
    ),
    "the tokenizer's end token was left in the prompts": lambda case: (
        case.is_format_1 and bool(case.paradigm) and not case.is_chat and bool(case.traits.get("appends_end"))
    ),
    "a combining mark counted as the end of a word": lambda case: (
        case.is_format_1 and case.kind == "log_probabilities" and bool(regex.search(r"\pM", "".join(case.study.words)))
    ),
    "attention scores may have been rounded to half precision": _has_rounded_scores,
}
"""What was wrong, in words that follow "because", and how to tell."""


def _first_answered(shard: "Shard") -> str:
    return pc.min(pc.map_lookup(shard.read()["details"], "answered_at", "first")).as_py() or ""


def _has_cut_answer(shard: "Shard") -> bool:
    columns = ["output", "candidates", "n_asked", "finish_reason"]
    attempts: pa.Table = pq.ParquetFile(shard.checked()).read(columns)
    return any(_begins_well(row) for row in _rows(attempts.filter(pc.equal(attempts["finish_reason"], "length"))))


def _rows(table: pa.Table) -> Iterator[Document]:
    return (row for batch in table.to_batches(1024) for row in batch.to_pylist())


def _begins_well(attempt: Document) -> bool:
    *whole, last = attempt["output"].strip().removeprefix("output:").strip().rstrip("\ufffd").split(",")
    whole, last = [part.strip() for part in whole], last.strip()
    if len(whole) >= attempt["n_asked"] or not (whole or last):
        return False
    if candidates := attempt["candidates"]:
        return set(whole) <= set(candidates) and any(each.startswith(last) for each in candidates)
    return bool(whole) and all(regex.fullmatch(r"[\pL\pM'’-]{0,40}", part) for part in (*whole, last))
