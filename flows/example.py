"""Real prompts of a study, for its methods and for the opening of its report."""

import math

import pyarrow.compute as pc
import pyarrow.parquet as pq

from semlake.analysis.report.opening import Example
from semlake.analysis.report.wording import name
from semlake.analysis.stats.strings import shortened
from semlake.extract.backends.protocol import plain_opening
from semlake.extract.paradigms.asking import prompt_of
from semlake.lake.contents import Contents
from semlake.lake.items import slot_values
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

MOST_OPTIONS, MOST_WORDS, LONGEST_PROMPT = 10, 5, 1500


def template_of(shard: Shard, role: str = "prompt") -> str:
    name, condition = shard.key["paradigm"], shard.key["condition"]
    prefix = name if condition == DEFAULT_CONDITION else f"{name}.conditions.{condition}"
    return shard.identity.get(f"{prefix}.{role}", "")


def first_trial(study: Contents, shard: Shard) -> tuple[Document, str]:
    """Returns a collected shard's first row, and its prompt as the model got it, but for any chat template."""
    with pq.ParquetFile(shard.checked()) as file:
        row = next(file.iter_batches(1)).to_pylist()[0]
    if row.get("item") is not None and not row.get("slot_values"):
        row["slot_values"] = {"n": str(row["n_asked"])} | slot_values(study.shards["items"][0].read(), row["item"])
    prompt = prompt_of(template_of(shard), shard.notes.paradigm["items"], row)
    if shard.identity.get(f"{shard.key['paradigm']}.style") == "chat":
        return row, prompt
    label = study.models[shard.key["model"]].written_label or shard.key["model"]
    return row, plain_opening(shard.identity.get(f"models.{label}.system_prompt")) + prompt


def first_text(study: Contents) -> Document | None:
    rows = (
        row for shard in study.shards["items"] for batch in shard.read().to_batches(64) for row in batch.to_pylist()
    )
    return next((row for row in rows if (row["text"] or "").strip()), None)


def first_example(study: Contents) -> Example | None:
    """Returns the first trial or text, so that nobody has chosen it. Free words come before other answers."""
    scored = {(*each.key.values(),): each for each in study.shards["log_probabilities"]}
    shards = [
        shard
        for shard in [*study.every("attempts", "option_scores")]
        or [each for each in study.shards["offers"] if (*each.key.values(),) in scored]
        if template_of(shard) and shard.key["condition"] == DEFAULT_CONDITION and not shard.notes.is_retest
    ]
    if not shards:
        return _text_example(study, text) if (text := first_text(study)) else None
    shard = min(shards, key=lambda each: (each.notes.paradigm["items"] != "words", *each.key.values()))
    row, prompt = first_trial(study, shard)
    asked = f"the first trial of “{name('paradigm', row['paradigm'])}” gave {row['model']} this prompt", _cut(prompt)
    if "output" in row:
        return Example(*asked, "It wrote", shortened(row["output"]))
    if "options" in row:
        weights = [math.exp(each - max(row["log_probabilities"])) for each in row["log_probabilities"]]
        likeliest = sorted(sorted(range(len(weights)), key=lambda place: -weights[place])[:MOST_OPTIONS])
        shares = ", ".join(f"{row['options'][place]}: {weights[place] / sum(weights):.0%}" for place in likeliest)
        return Example(*asked, "It shared its probability among the options like this", shares)
    words = (
        scored[*shard.key.values()].read().filter((pc.field("cue") == row["cue"]) & (pc.field("word") != row["cue"]))
    )
    best = words.sort_by([("log_probability", "descending")]).slice(0, MOST_WORDS).to_pylist()
    shares = ", ".join(f"{each['word']}: {math.exp(each['log_probability']):.2%}" for each in best)
    return Example(*asked, "Of the study's other words, it found these the likeliest to come next", shares)


def _text_example(study: Contents, text: Document) -> Example:
    shown = "this is the first text", _cut("\n\n".join(filter(None, (text["text"], text["instruction"]))))
    column = "surprisal" if study.description.boundary else "plain"
    for shard in study.shards["surprisals"][:1]:
        for row in shard.read().filter(pc.field("item") == text["item"]).to_pylist():
            named = {each["name"]: text["text"][each["start"] : each["end"]] for each in text["regions"] or ()}
            parts = [
                (f"{each['region']} “{named[each['region']]}”" if row["regions"] else each["word"], each[column])
                for each in row["regions"] or row["words"]
            ]
            if found := ", ".join(f"{part}: {value:.1f}" for part, value in parts if value is not None):
                unit = "region" if row["regions"] else "word"
                return Example(*shown, f"Each {unit} surprised {row['model']} by so many nats", _cut(found))
    return Example(*shown, "Its labels are", _cut(", ".join(f"{key}: {value}" for key, value in text["labels"])))


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_PROMPT else f"{text[: LONGEST_PROMPT // 2]} […] {text[-LONGEST_PROMPT // 2 :]}"
