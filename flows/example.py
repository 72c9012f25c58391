"""Real prompts of a study, for its methods and for the opening of its report."""

import math

import pyarrow.compute as pc
import pyarrow.parquet as pq

from semlake.analysis.report.opening import Example
from semlake.analysis.stats.strings import shortened
from semlake.extract.backends.protocol import plain_opening
from semlake.extract.paradigms.asking import render
from semlake.extract.paradigms.trials import Trial
from semlake.flows.study.paradigms.own import ITEMS
from semlake.lake.contents import Contents
from semlake.lake.items import item_columns
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

MOST_OPTIONS, LONGEST_PROMPT = 10, 1500


def prompt_of(template: str, items: str, row: Document, latest_answer: str = "") -> str:
    """Fills a template again from a stored trial, as it was filled when the trial was asked."""
    slots = tuple(slot for slot in ITEMS[items].slots if slot not in ("cue", "candidates"))
    trial = Trial(row["cue"], row["run"], row["candidate_group"], row["candidates"], slots)
    if row.get("item") is not None:
        trial = trial._replace(values=dict(row["slot_values"]))
    return render(template, trial, row["n_asked"], latest_answer)


def template_of(shard: Shard, role: str = "prompt") -> str:
    name, condition = shard.key["paradigm"], shard.key["condition"]
    prefix = name if condition == DEFAULT_CONDITION else f"{name}.conditions.{condition}"
    return shard.identity.get(f"{prefix}.{role}", "")


def first_trial(study: Contents, shard: Shard) -> tuple[Document, str]:
    """Returns a collected shard's first row, and its prompt as the model got it, but for any chat template."""
    with pq.ParquetFile(shard.checked()) as file:
        row = next(file.iter_batches(1)).to_pylist()[0]
    if row.get("item") is not None and not row.get("slot_values"):
        row["slot_values"] = {"n": str(row["n_asked"])} | _columns(study, row["item"])
    prompt = prompt_of(template_of(shard), shard.notes.paradigm["items"], row)
    if shard.identity.get(f"{shard.key['paradigm']}.style") == "chat":
        return row, prompt
    label = study.models[shard.key["model"]].written_label or shard.key["model"]
    return row, plain_opening(shard.identity.get(f"models.{label}.system_prompt")) + prompt


def first_example(study: Contents) -> Example | None:
    """Returns the first trial of a paradigm, so that nobody has chosen it. Free words come before other answers."""
    shards = [
        shard
        for shard in study.every("attempts", "option_scores")
        if template_of(shard) and shard.key["condition"] == DEFAULT_CONDITION and not shard.notes.is_retest
    ]
    if not shards:
        return None
    shard = min(shards, key=lambda each: (each.notes.paradigm["items"] != "words", *each.key.values()))
    row, prompt = first_trial(study, shard)
    if len(prompt) > LONGEST_PROMPT:
        prompt = f"{prompt[: LONGEST_PROMPT // 2]} […] {prompt[-LONGEST_PROMPT // 2 :]}"
    if "output" in row:
        return Example(row["model"], row["paradigm"], prompt, shortened(row["output"]), is_written=True)
    weights = [math.exp(each - max(row["log_probabilities"])) for each in row["log_probabilities"]]
    likeliest = sorted(zip(weights, row["options"], strict=True), reverse=True)[:MOST_OPTIONS]
    shares = ", ".join(f"{option} {weight / sum(weights):.0%}" for weight, option in likeliest)
    return Example(row["model"], row["paradigm"], prompt, shares, is_written=False)


def _columns(study: Contents, item: str) -> dict[str, str]:
    own = study.shards["items"][0].read().filter(pc.field("item") == item)
    return {name: (values[0].as_py() or "").strip() for name, values in item_columns(own).items()}
