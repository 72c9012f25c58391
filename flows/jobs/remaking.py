"""Learns what `lake/upgrade.py` needs to tell which older shards to withhold, and clears their places for new ones."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from semlake.extract.backends.adapters import has_adapter
from semlake.extract.backends.architecture import Architecture, generates
from semlake.extract.backends.chat import added_ending, render_chat, space_before_answer
from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.backends.tokenizer import added_tokens, load_tokenizer, start_token
from semlake.flows.runtime.environment import quiet_libraries
from semlake.lake import upgrade
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import publish
from semlake.lake.removal import series_of
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard


def examined(
    held: Contents, specs: Mapping[str, ModelSpec] | None = None, identity: Document | None = None
) -> Contents:
    """Returns the study with a verdict on its older shards, given its models by label and its plan's identity.

    Without them, the models are looked for where the lake last saw them. Nothing is written.
    """
    if not (labels := {shard.key["model"] for shard in held.as_stored.every() if upgrade.is_older(shard)}):
        return held
    before = held.description.get("upgrade", {})
    known, chosen = before.get("traits", {}), before.get("chosen", {}) | upgrade.choices(identity or {})
    unknown = {label for label in labels - known.keys() if held.models[label].get("backend") != "http"}
    specs = {**_recorded_specs(held, unknown), **(specs or {})}
    traits = known | {label: found for label in unknown & specs.keys() if (found := _traits(specs[label]))}
    if before and (traits, chosen) == (known, before["chosen"]):
        return held
    withheld = upgrade.withheld(held.as_stored.shards, held.description, traits, chosen)
    return held.described_as(held.description | {"upgrade": {"traits": traits, "chosen": chosen, "withheld": withheld}})


def set_aside(held: Contents, named: Collection[Mapping[str, str]]) -> list[str]:
    """Clears the places of the withheld shards of these series, and returns a sentence for each reason."""
    store, layout = held.store, held.store.layout
    going = [each for each in held.withheld if series_of(each.shard.key) in named and not upgrade.is_paid(each.shard)]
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


def withheld_notes(held: Contents) -> list[str]:
    """Returns a sentence for each reason why some of the study's data enters no result, with the way forward."""
    notes = []
    for is_paid in (False, True):
        own = [(shard, reason) for _, shard, reason in held.withheld if upgrade.is_paid(shard) == is_paid]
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
        model, part, *_ = series_of(shard.key).values()
        names[reason][f"{part} of {model}"] = None
    return {reason: f"the data for {', '.join(own)}" for reason, own in names.items()}


def _recorded_specs(held: Contents, labels: Collection[str]) -> dict[str, ModelSpec]:
    models = {label: held.models[label] for label in labels}
    return {
        label: ModelSpec(model["id"], model["commit"])
        for label, model in models.items()
        if model.get("commit")
        if not model["commit"].startswith("folder-") or Path(model["id"]).is_dir()
    }


def _traits(spec: ModelSpec) -> Document | None:
    """Returns None if the model's files are not at hand."""
    quiet_libraries()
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
