"""Tables that say what a study was run on."""

from semlake.lake.schemas.columns import (
    CONDITION,
    MODEL,
    PARADIGM,
    STUDY,
    WORD,
    flag,
    integer,
    number,
    table,
    text,
)
from semlake.lake.schemas.raw import ITEMS, SENTENCES

DESIGN = {
    "models": table(
        "A model of a study.",
        STUDY,
        MODEL,
        text("id", "Its Hugging Face id, folder or name on a server. Null if imported."),
        text("commit", "The commit that was run, or a digest of the folder."),
        text("family", "Models of one family are left out of each other's consensus."),
        integer("step", "A checkpoint's training step."),
        text("backend", "`transformers`, `vllm` or `http`."),
        text("dtype", "The precision that it ran in."),
        text("architecture", "transformers' model type."),
        integer("n_parameters", "Its number of weights."),
        integer("n_layers", "Its blocks."),
        integer("hidden_size", "The width of a hidden state."),
    ),
    "vocabulary": table(
        "A word of a study.",
        STUDY,
        WORD,
        integer("position", "Its place in the vocabulary, from 0. Ties break by it."),
        number("frequency", "From the vocabulary file."),
        text("category", "From the vocabulary file."),
    ),
    "prompts": table(
        "A prompt template.",
        STUDY,
        PARADIGM,
        CONDITION,
        text("role", "`prompt`, or `corrective` for asking again."),
        text("template", "The text with its slots."),
    ),
    "sentences": table("A context sentence of a word.", STUDY, *SENTENCES),
    "items": table("A labelled text. Each label is also a column of its own.", STUDY, *ITEMS),
    "completeness": table(
        "A part of a study's plan.",
        STUDY,
        MODEL,
        text("part", "A paradigm, a strategy or a reference."),
        CONDITION,
        integer("planned", "Trials, or words or texts to encode."),
        integer("done", "How many of them the lake has."),
        flag("is_complete", "Whether none is missing."),
    ),
}
