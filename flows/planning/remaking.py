"""Learns what `lake/upgrade.py` needs to tell which older shards to withhold, and clears their places for new ones."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from semlake.extract.backends.adapters import has_adapter
from semlake.extract.backends.architecture import Architecture, generates
from semlake.extract.backends.chat import added_ending, render_chat, space_before_answer
from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.backends.tokenizer import added_tokens, load_tokenizer, start_token
from semlake.flows.runtime.progress import say
from semlake.flows.study.leftovers import leftovers
from semlake.lake import upgrade
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import publish
from semlake.lake.records import Model, PlanPart, Verdict
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard


def examined(
    held: Contents, specs: Mapping[str, ModelSpec] | None = None, identity: Document | None = None
) -> Contents:
    """Returns the study with a verdict on its older shards, given its models by label and its plan's identity.

    Without them, the models are looked for where the lake last saw them. Nothing is written.
    """
    if not (labels := {shard.key["model"] for shard in held.every_stored() if upgrade.is_older(shard)}):
        return held
    described, before = held.description, held.description.upgrade or Verdict()
    unknown = {label: described.models.get(label) or Model(label) for label in labels - before.traits.keys()}
    specs = {**{label: spec for label, model in unknown.items() if (spec := _recorded_spec(model))}, **(specs or {})}
    at_hand = (label for label, model in unknown.items() if label in specs and not model.is_served)
    traits = before.traits | {label: found for label in at_hand if (found := _traits(specs[label]))}
    chosen = before.chosen | upgrade.choices(identity or {})
    if described.upgrade and (traits, chosen) == (before.traits, before.chosen):
        return held
    verdict = Verdict(upgrade.withheld(held.stored, described, traits, chosen), traits, chosen)
    return held.described_as(replace(described, upgrade=verdict))


def set_aside(held: Contents, parts: Collection[PlanPart]) -> list[str]:
    """Clears the places of the withheld shards of these parts, and returns a sentence for each reason."""
    store, layout = held.store, held.store.layout
    going = [each for each in held.withheld if each.shard.part.as_named in parts and not each.shard.notes.is_served]
    if not going:
        return []
    gone = {layout.relative(each.shard.folder) for each in going}
    publish(store, [], lambda part: part["key"][:2] == ["stamp", held.name] or not gone.isdisjoint(part["inputs"]))
    for kind, shard, _ in going:
        with store.locked():
            if shard in store.shards(kind, **shard.key):  # another command may have made it anew by now
                store.storage.set_aside(shard.folder, layout.superseded(held.name))
    return [
        f"Making {what} again, because in an earlier release {reason}. The old data is kept in "
        f"{store.storage.name_of(layout.superseded(held.name))}."
        for reason, what in _by_reason([(each.shard, each.reason) for each in going]).items()
    ]


def say_what_is_left_out(held: Contents) -> None:
    for sentence in leftovers(held, held.store.option) + withheld_notes(held):
        say(sentence)


def withheld_notes(held: Contents) -> list[str]:
    """Returns a sentence for each reason why some of the study's data enters no result, with the way forward."""
    notes = []
    for is_paid in (False, True):
        own = [(shard, reason) for _, shard, reason in held.withheld if shard.notes.is_served == is_paid]
        for reason, what in _by_reason(own).items():
            remove = f"`semlake remove {shlex.quote(held.name)}` with --model and --paradigm"
            way = (
                f"Paid answers are never asked for again by themselves. To pay for new ones, first run {remove}."
                if is_paid
                else "`semlake run` makes it again, if the study file names it."
            )
            keep = " To keep them as they are, set `max_new_tokens` to the old limit." * ("token limit" in reason)
            notes.append(f"The results leave out {what}, from an earlier release, because {reason}. {way}{keep}")
    return notes


def _by_reason(shards: list[tuple[Shard, str]]) -> dict[str, str]:
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for shard, reason in shards:
        model, part, _ = shard.part.as_named
        names[reason][f"{part} of {model}"] = None
    return {reason: f"the data for {', '.join(own)}" for reason, own in names.items()}


def _recorded_spec(model: Model) -> ModelSpec | None:
    if not model.id or not model.commit or (model.commit.startswith("folder-") and not Path(model.id).is_dir()):
        return None
    return ModelSpec(model.id, model.commit)


def _traits(spec: ModelSpec) -> Document | None:
    """Returns None if the model's files are not at hand."""
    with suppress(SemlakeError):
        config, tokenizer = Architecture.of(spec).config, load_tokenizer(spec)
        (before, after), is_chat = added_tokens(tokenizer), bool(tokenizer.chat_template)
        return {
            "is_encoder": not generates(config),
            "has_adapter": not spec.adapter and has_adapter(spec),
            "has_own_start": bool(before),
            "starts_with_bos": start_token(tokenizer, config) == tokenizer.bos_token_id,
            "chat_starts_with_bos": is_chat
            and render_chat(tokenizer, ["?"], None)[0].startswith(tokenizer.bos_token or ""),
            "appends_end": bool(after) and generates(config),
            "answers_after_space": is_chat and bool(space_before_answer(tokenizer, None)),
            "keeps_thinking": is_chat and bool(added_ending(tokenizer, None)),
        }
    return None
