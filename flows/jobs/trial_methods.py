"""What the methods say of the trials that were collected: their items, prompts, sampling and retries."""

from collections.abc import Iterator

from semlake.analysis.report.wording import count, listing
from semlake.flows.example import first_trial, template_of
from semlake.flows.prose import block, by_key, code, codes, describes, settings_of
from semlake.flows.study.paradigms.own import RETRY_TEMPERATURE, RETRY_TOP_P, TOKENS_PER_ANSWER
from semlake.lake.contents import Contents
from semlake.lake.records import RETEST
from semlake.lake.schemas.raw import DEFAULT_CONDITION, TRIAL_KINDS
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

ASSOCIATIONS = (
    'Schiekiera, Zimmer, Roux, Pokutta and Günther (2026). "From Associations to Activations". arXiv 2602.00628.'
)
_ITEMS = {
    "words": "Each trial showed one word as the cue",
    "pairs": "Each trial showed a pair of words",
    "triplets": "Each trial showed three words",
    "texts": "Each trial was made from one of the texts",
    "lists": "Each trial had a cue and a list of at most {candidates} other words",
}
_ANSWERS = {
    "number": "a rating from {scale_low} to {scale_high}",
    "words": "{n_words}",
    "phrases": "up to {n_asked} words or phrases",
    "pick": "one of them",
    "choice": "{n_asked} of them",
    "option": "one of the options {named}",
}
_SCORED = {
    "number": "The rating was the mean of the scale's points, weighted by their probabilities.",
    "option": "An option's probability was that of its tokens and a word's end, summed over its spellings, less that "
    "of any longer option that began with it. Its share was of the sum over the item's options.",
}
_CENTRED = "A word's score was its log-probability less that word's mean over all {}, and the highest were picked."


@describes("Behaviour", *TRIAL_KINDS, cites=(ASSOCIATIONS,))
def describe_trials(study: Contents, shards: list[Shard]) -> Iterator[str]:
    for name, own in by_key((each for each in shards if study.amounts_done[each.part]), "paradigm").items():
        own.sort(key=lambda each: (each.key["condition"] != DEFAULT_CONDITION, each.notes.is_retest))
        row, prompt = first_trial(study, own[0])
        settings = settings_of(study, name) | own[0].notes.paradigm | {"n_asked": row["n_asked"]}
        is_text, is_chat = "output" in row, settings.get("style") == "chat"
        yield f"### {code(name)}"
        yield " ".join([*_design(name, settings), *_amounts(study, own)])
        shown = "a user's turn in the model's chat template" if is_chat else "plain text"
        if is_text:
            yield f"The prompt was {shown}, and answers were read as text. {' '.join(_sampling(study, own, settings))}"
        else:
            how = _SCORED.get(settings["answer_kind"], _CENTRED.format("trials" if "options" in row else "cues"))
            yield f"The prompt was {shown}, and answers were read as the probabilities of the possible answers. {how}"
        yield f"Its template was:\n\n{block(template_of(own[0]))}"
        yield f"One trial of {code(own[0].key['model'])} read:\n\n{block(prompt)}"
        yield from _other_prompts(own)


def _design(name: str, settings: Document) -> Iterator[str]:
    items, options = settings["items"], settings.get("options", ())
    named = listing([code(key) + f" (spelled {codes(own)})" * (own != [key]) for key, own in options])
    answer = _ANSWERS[settings["answer_kind"]].format(
        **settings, named=named, n_words=count(settings["n_asked"], "word")
    )
    source = ", as in Schiekiera and others (2026)" * (name in ("forced_choice", "free_association"))
    yield f"{_ITEMS[items].format(**settings)}, and the answer was to be {answer}{source}."
    if items == "lists":
        yield "For each cue and run, all other words were dealt into lists at random, the same for every model."
        yield from ["The prompt did not show the list."] * (name == "scored_choice")
    elif items in ("pairs", "triplets"):
        sample = settings.get("sample")
        yield f"The {sample:,} {items} were drawn at random." if sample else f"The {items} came from a file."


def _amounts(study: Contents, shards: list[Shard]) -> Iterator[str]:
    found: dict[str, dict[str, list[str]]] = {}
    for condition, of_condition in by_key(shards, "condition").items():
        for model, own in by_key(of_condition, "model").items():
            part, runs = (
                own[0].part,
                {run for each in own if not each.notes.is_retest for run in range(*each.notes.runs)},
            )
            amount = f"{count(study.amounts_done[part], 'trial')} in {count(len(runs), 'run')}"
            if n_retest := study.amounts_done[part._replace(part=part.part + RETEST)]:
                amount += f", and {n_retest:,} more with new lists that served only to measure reliability"
            found.setdefault(condition, {}).setdefault(amount, []).append(model)
    for condition, amounts in found.items():
        under = f"Under the condition {code(condition)}, " * (list(found) != [DEFAULT_CONDITION])
        for amount, models in amounts.items():
            yield f"{under}{codes(models)} {'each ' * (len(models) > 1)}had {amount}."
    if any(each.key["paradigm"] == shards[0].key["paradigm"] for each in study.shards["repeats"]):
        yield "On each date, a sample of the trials was asked twice, to see how well a model repeats itself."


def _sampling(study: Contents, shards: list[Shard], settings: Document) -> Iterator[str]:
    limit = settings.get("max_new_tokens") or TOKENS_PER_ANSWER * settings["n_asked"]
    temperature, is_chat = settings.get("temperature", 0), settings.get("style") == "chat"
    how = (
        f"sampled at temperature {temperature:g} and top-p {settings['top_p']:g}" if temperature else "decoded greedily"
    )
    yield f"They were {how}, with at most {limit} tokens{' and one line' * (not is_chat)}."
    for model, own in by_key(shards, "model").items():
        if raised := max(each.notes.raised_token_limit or 0 for each in own):
            yield f"For {code(model)}, the limit was raised to {raised}, to fit the longest words."
    if settings.get("constrain") == "always":
        yield "Every answer was constrained to what was offered."
    if settings["answer_kind"] == "option":
        yield (
            "An answer counted for the option that it opened with, unless it also gave another or repeated the item. "
            "An option's share was of the item's usable answers."
        )
    if not (n_again := sum(each.notes.rows - each.notes.trials for each in shards)):
        yield "No trial was asked again."
        return
    heat = settings.get("retry_temperature", max(temperature, RETRY_TEMPERATURE))
    top_p, n_sampled = settings.get("retry_top_p", RETRY_TOP_P), settings["sampled_retries"]
    often = f"up to {n_sampled} times" if n_sampled > 1 else "once"
    stages = {
        "once greedily": settings.get("greedy_retries"),
        f"{often} at temperature {heat:g} and top-p {top_p:g}": n_sampled,
        "once with the answer constrained to what was offered": settings["constrain"] == "last",
    }
    fault = "missed the exact format" if study.used_identity.get("reask_on") == "strict" else "could not be used"
    yield f"If its answer {fault}, a trial was asked again: {', then '.join(filter(stages.get, stages))}."
    yield f"That took {count(n_again, 'more attempt')} in all."
    for model in by_key(shards, "model") if n_sampled else ():
        given = settings_of(study, f"models.{study.models[model].written_label or model}")
        if (its := (given.get("retry_temperature") or heat, given.get("retry_top_p") or top_p)) != (heat, top_p):
            yield f"The retries of {code(model)} had temperature {its[0]:g} and top-p {its[1]:g}."


def _other_prompts(shards: list[Shard]) -> Iterator[str]:
    shown = {template_of(shards[0])}
    for condition, own in by_key(shards, "condition").items():
        if (template := template_of(own[0])) != template_of(shards[0]):
            yield f"Under the condition {code(condition)}, the template was:\n\n{block(template)}"
        if own[0].notes.paradigm.get("is_reversed"):
            yield f"The scale of {code(condition)} ran the other way, and its ratings were turned back."
        again, was_asked = template_of(own[0], "corrective_prompt"), any(s.notes.rows > s.notes.trials for s in own)
        if was_asked and again and again not in (template, *shown):
            shown.add(again)
            under = f" under {code(condition)}" * (condition != DEFAULT_CONDITION)
            yield f"The template for asking again{under} was:\n\n{block(again)}"


@describes("Behaviour", *TRIAL_KINDS, place=-1)
def describe_seed(study: Contents, shards: list[Shard]) -> Iterator[str]:
    if any(
        each.notes.paradigm["items"] == "lists"
        or each.notes.rows > each.notes.trials
        or any(each.identity.get(f"{each.key['paradigm']}.{name}") for name in ("temperature", "sample"))
        for each in shards
    ):
        yield f"All random draws of the trials came from the seed {study.used_identity['seed']}."


@describes("Behaviour", "attempts", place=-1, imported=None)
def describe_reading(study: Contents, shards: list[Shard]) -> Iterator[str]:
    chosen = study.description
    if all(study.is_import(each) and each.notes.paradigm["items"] == "triplets" for each in shards):
        return
    if chosen.count_with == "strict":
        yield "Only written answers in the exact format were counted."
        return
    yield (
        "A written answer that missed the exact format was counted if a fixed rule could repair it."
        + f" The repairs skipped these rules: {codes(chosen.skip_repairs)}." * bool(chosen.skip_repairs)
        + f" These responses stood for no answer: {codes(chosen.non_answers)}." * bool(chosen.non_answers)
    )
