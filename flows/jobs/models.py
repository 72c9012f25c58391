"""What the methods say of the models that the jobs ran."""

from collections.abc import Iterator

from semlake.flows.prose import by_key, code, codes, describes, listed, quoted
from semlake.flows.tables.design import model_rows
from semlake.lake.contents import Contents
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.shards import Shard


@describes("Models")
def describe_models(study: Contents, shards: list[Shard]) -> Iterator[str]:
    """The lists of scored choice are made without the model, so they do not show that it ran."""
    offers, rows = {each.folder for each in study.shards["offers"]}, {row["model"]: row for row in model_rows(study)}
    ran = by_key((each for each in shards if "model" in each.key and each.folder not in offers), "model")
    written = {label: study.models[label].written_label or label for label in sorted(ran)}
    for name in dict.fromkeys(written.values()):
        labels = [label for label in written if written[label] == name]
        model, row = study.models[labels[0]], rows[labels[0]]
        recorded = (each for label in labels for shard in ran[label] for each in shard.identity.items())
        settings = {setting.removeprefix(f"models.{name}."): value for setting, value in recorded}
        if model.twin_of:
            yield (
                f"{code(name)} had the shape and tokenizer of {code(model.twin_of)}, and random weights "
                f"(seed {settings.get('seed')})."
            )
            continue
        said = f"{code(name)} was {code(model.id or name)}" + (f" at {code(model.commit)}" if model.commit else "")
        if model.n_parameters:
            said += f", with {model.n_parameters:,} parameters in {model.n_layers} blocks"
        if model.adapter:
            said += f", and the adapter {code(model.adapter)} at {code(settings.get('adapter') or 'unrecorded')}"
        if model.is_served:
            said += ". It was asked through a server"
        else:
            said += f". It ran through the {model.backend} back end" + f" in {model.dtype}" * bool(model.dtype)
            said += f" on {row['device']} (the {row['path']} path)" * bool(row["device"])
        said += f", on the dates {codes(study.models[label].date or '' for label in labels)}." if model.date else "."
        if served := [*filter(None, (study.used_identity.get(f"models.{label}.server_model") for label in labels))]:
            said += f" The server called it {codes(served)}."
        if settings.get("system_prompt"):
            said += (
                f" Its system prompt was {quoted(settings['system_prompt'])}: a system message in a chat, and a first "
                "paragraph in plain text."
            )
            of_words = (not study.is_of_texts(each) for each in study.shards[ACTIVATIONS] if each.part.model in labels)
            said += " The states of words were taken without it." * any(of_words)
        if settings.get("thinking"):
            said += f" In a chat, it could think for up to {settings['thinking']:,} tokens before each answer."
        has_written = any(each.key["model"] in labels for each in study.shards["attempts"])
        names = ("fix_mistral_regex", *("stop", "extra_fields") * has_written)
        yield said + listed({each: settings[each] for each in names if settings.get(each)})
