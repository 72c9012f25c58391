"""A methods section in Markdown. It is written from the shards' own records, so it says what was really run."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import import_module
from pkgutil import iter_modules

from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics import methods_of_analysis
from semlake.analysis.steps import result_schemas
from semlake.flows import importing, jobs
from semlake.flows.prose import Passage
from semlake.flows.study.paradigms.own import ONLY_FOR_TEXT
from semlake.flows.tables.design import model_rows
from semlake.lake.contents import Contents
from semlake.lake.imports import rows_digest
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.records import PlanPart
from semlake.lake.runs import read_runs
from semlake.lake.schemas.raw import REFERENCE_KINDS, TRIAL_KINDS
from semlake.lake.shards import Shard
from semlake.lake.sql import Snapshot
from semlake.lake.surprisals import by_text

ASSOCIATIONS = (
    'Schiekiera, Zimmer, Roux, Pokutta and Günther (2026). "From Associations to Activations". arXiv 2602.00628.'
)
OPERATORS = 'Soliman (2025). "Measuring Latent Operator States in Transformer Mid-Layers".'
NARRATIVES = 'Krauss and others (2024). "Analyzing Narrative Processing in Large Language Models". arXiv 2405.02024.'
MODEL_SETTINGS = ("system_prompt", "thinking", "stop", "retry_temperature", "retry_top_p", "extra_fields")
PROMPT_SETTINGS = re.compile(r"(^|\.)(prompt|corrective_prompt|listed|max_new_tokens_is_set)$|^conditions\.")


def write_methods(study: Contents) -> str:
    sections = {
        "Materials": _materials(study),
        "Models": _models(study),
        "Behaviour": _behaviour(study),
        "Hidden states": _states(study),
        "Surprisal": _surprisal(study),
        "Interventions": _interventions(study),
        "Analysis": _analysis(study),
        "Software and dates": _software(study),
        "References": _references(study),
    }
    parts = [f"# Methods of the study {_code(study.name)}"]
    if study.withheld:
        parts.append(
            "Some data of an earlier release enters no result, and is not described here. `semlake run` names it."
        )
    passages = _passages()
    for title, paragraphs in sections.items():
        declared = [text for each in passages if each.section == title for text in each.paragraphs(study)]
        parts += [f"## {title}", *found] if (found := [*paragraphs, *declared]) else []
    return "\n\n".join(parts) + "\n"


def _passages() -> list[Passage]:
    files = (each for folder in (jobs, importing) for each in iter_modules(folder.__path__, f"{folder.__name__}."))
    found = (each for file in files for each in vars(import_module(file.name)).values() if isinstance(each, Passage))
    return sorted(found, key=lambda each: each.place)


def _materials(study: Contents) -> Iterator[str]:
    if words := [row["word"] for row in study.vocabulary]:
        yield f"The vocabulary had {len(words):,} words, such as {', '.join(map(_code, words[:5]))}."
    for shard in study.shards["items"]:
        yield f"There were {shard.notes.rows:,} labelled texts.{_settings(study, 'texts')}"
    for shard in study.shards["sentences"] if "averaged" in _strategies(study) else ():
        yield f"A corpus gave {shard.notes.rows:,} sentences for the words.{_settings(study, 'sentences')}"
    kinds = {shard.key["reference"]: kind for kind in REFERENCE_KINDS for shard in study.shards[kind]}
    imported = {shard.key["reference"] for shard in study.every(*REFERENCE_KINDS) if shard.notes.is_imported}
    for name, kind in kinds.items():
        if (bert := study.description.revisions.get(name)) and name == "bert":
            yield f"The reference `bert` was the last layer of {_code(bert['id'])}.{_settings(study, 'bert')}"
        elif kind == "matrices":
            [shard] = (each for each in study.shards[kind] if each.key["reference"] == name)
            n, said = len(shard.read()["matrix"].unique()), study.used_identity[f"references.{name}.kind"]
            yield (
                f"The reference {_code(name)} was {f'{n:,} participants’ matrices' if n > 1 else 'a matrix'} of "
                f"{said} between {shard.notes.rows // n:,} labels{', with the sign turned' * (said != 'similarity')}, "
                f"from a file ({_code(study.used_identity[f'references.{name}'])})."
            )
        elif kind != "vectors" and name in imported:
            rows = study.references(kind)[name]
            known_by = rows_digest(
                rows.select([each for each in rows.column_names if each not in ("participant", "details")])
            )
            yield f"The {kind} {_code(name)} were imported ({len(rows):,} rows, digest {_code(known_by)})."
        else:
            fitted = (study.description.reading_settings or {}).get(name, {})
            yield (
                f"The {kind} {_code(name)} came from a file "
                f"({_code(study.used_identity.get(f'references.{name}', 'unrecorded'))}).{_listed(fitted)}"
            )


def _models(study: Contents) -> Iterator[str]:
    for row in model_rows(study):
        label, model = row["model"], study.models[row["model"]]
        if not model.id:
            yield f"The data of {_code(label)} were imported."
        elif model.twin_of:
            trained, seed = _code(model.twin_of), study.used_identity.get(f"models.{label}.seed")
            yield f"{_code(label)} had the shape and tokenizer of {trained}, and random weights (seed {seed})."
        else:
            what = _code(model.id) + (f" at {_code(model.commit)}" if model.commit else "")
            if model.n_parameters:
                what += f", with {model.n_parameters:,} parameters in {model.n_layers} blocks"
            if model.adapter:
                added = study.used_identity.get(f"models.{label}.adapter", "unrecorded")
                what += f", and the adapter {_code(model.adapter)} at {_code(added)}"
            how = f" on {row['device']} (the {row['path']} path)" if row["device"] else ""
            how += f" in {model.dtype}" if model.dtype else ""
            used = _own_settings(study, model.written_label or label)
            yield f"{_code(label)} was {what}. It ran through the {model.backend} back end{how}.{used}"


def _own_settings(study: Contents, label: str) -> str:
    own = {name: value for name in MODEL_SETTINGS if (value := study.used_identity.get(f"models.{label}.{name}"))}
    if "system_prompt" not in own:
        return _listed(own)
    without = " The states of words were taken without it." if _has_word_states(study) else ""
    return f"{_listed(own)} Plain text began with the system prompt.{without}"


def _behaviour(study: Contents) -> Iterator[str]:
    for paradigm in dict.fromkeys(row["paradigm"] for row in study.series):
        rows = [row for row in study.series if row["paradigm"] == paradigm]
        amounts = (
            f"{study.n_trials(PlanPart(row['model'], paradigm, row['condition'])):,} of "
            f"{_code(row['model'])} under {_code(row['condition'])}"
            for row in rows
        )
        asked = [row for row in rows if not row["is_imported"]]
        imported = ", ".join(dict.fromkeys(_code(row["model"]) for row in rows if row["is_imported"]))
        read = "text" if asked and asked[0]["is_text"] else "the probabilities of the possible answers"
        how = f"Answers were read as {read}. " * bool(asked)
        how += f"The answers of {imported} were imported. " * bool(imported)
        yield f"### {_code(paradigm)}"
        yield f"{how}The trials were {'; '.join(amounts)}.{_settings(study, paradigm)}"
        if asked and asked[0].get("answer_kind") == "option":
            yield (
                "An answer counted for the option that it opened with, unless it also gave another or repeated the "
                "item. An option's share was of the item's usable answers."
                if asked[0]["is_text"]
                else "An option's probability was that of its tokens and a word's end, summed over its spellings, less "
                "that of any longer option that began with it. Its share was of the sum over the item's options."
            )
        limits = {
            s.key["model"]: s.notes.raised_token_limit
            for s in study.shards["attempts"]
            if s.key["paradigm"] == paradigm
        }
        for model, limit in limits.items():
            if limit:
                yield f"For {_code(model)}, `max_new_tokens` was raised to {limit}, to fit the longest words."
        for row in study.prompts:
            if row["paradigm"] == paradigm and any(each["condition"] == row["condition"] for each in rows):
                fence = "`" * max(3, 1 + _longest_ticks(row["template"]))
                role = "prompt" if row["role"] == "prompt" else "prompt for asking again"
                yield f"The {role} under {_code(row['condition'])} was:\n\n{fence}text\n{row['template']}\n{fence}"
    if any(study.every(*TRIAL_KINDS)):
        seed = (
            f" The seed was {study.used_identity['seed']}, and only the sampling settings above applied."
            if "seed" in study.used_identity
            else ""
        )
        skipped = ", ".join(map(_code, study.description.skip_repairs))
        without = f" The repaired reading skipped these rules: {skipped}." if skipped else ""
        yield f"Answers were counted under the {study.description.count_with} reading.{without}{seed}"


def _states(study: Contents) -> Iterator[str]:
    for shard in study.shards[ACTIVATIONS]:
        strategy, layers = shard.key["strategy"], shard.notes.layers
        frame = study.used_identity.get(f"states.{strategy}_frame") if strategy != "averaged" else None
        how = "imported" if shard.notes.is_imported else "kept"
        kept = (
            f"{layers[0]} to {layers[-1]}" if len(layers) == layers[-1] - layers[0] + 1 else ", ".join(map(str, layers))
        )
        yield (
            f"Layers {kept} of {_code(shard.key['model'])} were {how} under the strategy "
            f"{_code(strategy)}{f', in the text {_code(json.dumps(frame, ensure_ascii=False))}' if frame else ''}."
            f"{_start(shard)}{_left_out(shard)}"
        )
    taken = [shard for shard in study.shards[ACTIVATIONS] if not shard.notes.is_imported]
    if taken:
        yield "Layer 0 is the embedding, and the last is taken after the final norm."
    if not all(map(study.is_of_texts, taken)):
        yield "A word's state is the mean over its tokens."
    if study.used_identity.get("states.start", "none") != "none":
        yield "In a causal model, a token whose state was over ten times the usual length entered no mean."


def _surprisal(study: Contents) -> Iterator[str]:
    by_model = defaultdict(list)
    for shard in study.shards["surprisals"]:
        by_model[shard.key["model"]].append(shard)
    for model, shards in by_model.items():
        yield f"The surprisals of {_code(model)} are in nats.{''.join(_how_texts_were_read(shards))}"
    if not (readings := [shard.notes.reading for shard in study.shards["surprisals"] if shard.notes.reading]):
        return
    yield (
        "Each text was tokenised as a whole. A token belonged to the word or region in which its last character lay, "
        "and one of only white space to the next. A text's total was the sum over its tokens, with those of any frame "
        "or instruction."
    )
    if all(each["is_masked"] for each in readings):
        return
    yield (
        "In a model that predicts the next token, the surprisal of a word, region or target was the sum over its "
        "tokens, corrected for the probability that a word ends before it and after it (Pimentel and Meister, 2024; "
        "Oh and Schuler, 2024). Totals were not corrected."
        if study.description.boundary
        else "The analyses took the plain sum over the tokens of a word, region or target, with no term for its end."
    )


def _how_texts_were_read(shards: list[Shard]) -> Iterator[str]:
    texts, first = by_text(shards), shards[0]
    reading, n_bare = first.notes.reading or {}, texts["has_bos"].to_pylist().count(False)
    if reading:
        yield f" They were computed in {reading['dtype']}, for {len(texts):,} texts."
    if reading.get("is_masked"):
        yield " They are negative pseudo-log-likelihoods, for which each token was masked with the rest of its word"
        yield " (Kauf and Ivanova, 2023)."
    elif n_bare:
        yield " Nothing came before a text, so its first token had no probability and entered no sum."
    elif first.identity.get("texts.style") == "chat":
        yield " Each text was the user's turn in the chat template."
    elif start := _start(first):
        yield start
    elif not any(value for name, value in first.identity.items() if name.endswith(".system_prompt")):
        yield " A start token came before every text."
    if first.identity.get("texts.surprisal.leading_space"):
        yield " The first word came after a space."
    if end := reading.get("end_token"):
        yield f" A total included the token {_code(json.dumps(end, ensure_ascii=False))} after the text."
    if n_long := sum((shard.notes.reading or {}).get("n_long", 0) for shard in shards):
        window, n_before = reading["window"], reading["window"] - reading["stride"]
        yield (
            f" Of the texts, {n_long:,} had more than {window:,} tokens and were read in windows of that size, in "
            f"which each token was scored once, after at least {n_before:,} others or all that there were."
        )
    if n_null := texts["total"].null_count:
        yield f" Of the texts, {n_null:,} had no total, for a character that the model cannot spell or a lone token."


def _strategies(study: Contents) -> set[str]:
    return {shard.key["strategy"] for shard in study.shards[ACTIVATIONS]}


def _has_word_states(study: Contents) -> bool:
    return not all(map(study.is_of_texts, study.shards[ACTIVATIONS]))


def _start(shard: Shard) -> str:
    token = shard.notes.start_token
    return f" The token {_code(json.dumps(token, ensure_ascii=False))} came before every text." if token else ""


def _left_out(shard: Shard) -> str:
    n_words = shard.notes.asked - shard.notes.rows
    why = {
        "averaged": "had no usable sentence",
        "target": "had no target that the model saw, or only outliers among their tokens,",
    }.get(shard.key["strategy"], "had only outliers among their tokens")
    return f" Of the words or texts, {n_words:,} {why} and were left out." if n_words > 0 else ""


def _interventions(study: Contents) -> Iterator[str]:
    shards = list(study.every("directions", "changed_scores", "changed_texts"))
    applied = [row for row in study.series if row.get("intervention")]
    names = sorted({*(shard.key["intervention"] for shard in shards), *(row["intervention"] for row in applied)})
    kinds = {study.used_identity.get(f"interventions.{name}.kind") for name in names}
    if names:
        yield (
            "An intervention at a layer added a vector to the states that enter the next block: at the cue's tokens, "
            "or with no cue from the prompt's last token on."
            + " A swap added the donor's state less the cue's."
            * ("swap" in kinds)
            + " Steering added a multiple of a direction that was fitted on half of the words or texts, and tested on "
            "the rest." * ("steer" in kinds)
        )
    for name in sorted({*names, *(shard.key["intervention"] for shard in study.shards["patched_scores"])}):
        settings = _settings(study, f"interventions.{name}")
        yield f"The study had the intervention {_code(name)}.{_patch_measure(study, name)}{settings}"
    for row in applied:
        yield (
            f"In {_code(row['paradigm'])}, "
            f"the condition {_code(row['condition'])} applied {_code(row['intervention'])} to "
            f"{_code(row['model'])} at layer {row['intervention_layer']} "
            f"with strength {row['intervention_strength']:g}."
        )


def _analysis(study: Contents) -> Iterator[str]:
    source = Source(Snapshot.of_study(study.store, study.name, result_schemas).sql, study.name)
    yield from (method.write(source) for method in methods_of_analysis(source))
    chosen = {
        name: value
        for name, value in study.description.analysis.items()
        if value not in (None, []) and name not in ("wordnet", "test_words")
    }
    yield f"The analysis had semlake's documented methods.{_listed(chosen)}"


def _software(study: Contents) -> Iterator[str]:
    days: dict[str, list[str]] = {}
    for run in read_runs(study.store, study.name):
        if run["command"].startswith(("run", "collect", "extract", "import")) and run["outcome"] != "refused":
            versions = {"semlake": run["semlake_version"], **run["versions"]}
            days.setdefault(", ".join(map(" ".join, versions.items())), []).append(run["started_at"][:10])
    if any(study.every()) and (not days or study.description.upgrades):
        yield "Some of the data come from semlake 0.1, which recorded no dates or versions."
    for software, dates in days.items():
        when = f"on {dates[0]}" if min(dates) == max(dates) else f"from {min(dates)} to {max(dates)}"
        yield f"Data were collected or imported {when} (UTC), with {software}."


def _references(study: Contents) -> Iterable[str]:
    cited = {
        "semlake: a data lake for studying what language models represent.": True,
        ASSOCIATIONS: any(row["has_counts"] for row in study.series),
        OPERATORS: "generated" in _strategies(study),
        NARRATIVES: study.description.analysis.get("separation"),
    }
    return ["\n".join(f"- {reference}" for reference, is_used in cited.items() if is_used)]


def _patch_measure(study: Contents, name: str) -> str:
    if not (measure := study.used_identity.get(f"interventions.{name}.measure")):
        return ""
    part, _, own = measure.partition(".")
    if part != "surprisal":
        return " Its measure was the option's log-odds against the others."
    how = "with" if study.used_identity["texts.surprisal.boundary"] else "without"
    return (
        f" Its measure was the surprisal of the region {_code(own)} in nats, {how} the term for the word's end. A pair "
        "was left out if that region was missing, empty or first in either item."
    )


def _settings(study: Contents, table: str) -> str:
    own = {
        name.removeprefix(f"{table}."): value
        for name, value in study.used_identity.items()
        if name.startswith(f"{table}.")
    }
    unused = {"candidates"} if own.get("items", "lists") != "lists" else set()
    unused |= ONLY_FOR_TEXT if own.get("read") == "probabilities" else set()
    unused |= {"layers"} if own.get("kind") == "patch" and not own["layers"] else set()
    shown = (name for name in own if name not in unused and not PROMPT_SETTINGS.search(name))
    return _listed({name: own[name] for name in shown if own[name] is not None})


def _listed(settings: dict) -> str:
    each = (_code(f"{name} = {json.dumps(value, ensure_ascii=False)}") for name, value in settings.items())
    return f" The settings were {', '.join(each)}." if settings else ""


def _code(text: str) -> str:
    """Users' text stays text, whatever Markdown it looks like."""
    ticks, pad = "`" * (1 + _longest_ticks(text)), " " * ("`" in text)
    return f"{ticks}{pad}{' '.join(text.splitlines())}{pad}{ticks}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
