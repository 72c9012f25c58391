"""Tables that say what a study was run on."""

import pyarrow as pa

from semlake.lake.schemas.columns import (
    CONDITION,
    MODEL,
    PARADIGM,
    STUDY,
    WORD,
    column,
    flag,
    integer,
    number,
    table,
    text,
    texts,
)
from semlake.lake.schemas.raw import (
    DIRECTIONS,
    ITEMS,
    NORMS,
    PROPERTIES,
    RATINGS,
    READINGS,
    REGION_SURPRISALS,
    SENTENCES,
    SURPRISALS,
    WORD_SURPRISALS,
)

_TIME = pa.timestamp("us")
DESIGN = {
    "models": table(
        "A model of a study.",
        STUDY,
        MODEL,
        text("id", "Its Hugging Face id, folder or name on a server. Null if imported."),
        text("commit", "The commit that was run, or a digest of the folder."),
        text("adapter", "The Hugging Face id or folder of the adapter that was added to its weights."),
        text("family", "Models of one family are left out of each other's consensus. The same weights are one family."),
        integer("step", "A checkpoint's training step."),
        text("twin_of", "Of an untrained twin, the label of the trained model."),
        text("date", "Of a model with `{date}` in its label, the date that it stands for."),
        text("backend", "`transformers`, `vllm` or `http`."),
        text("dtype", "The precision that it ran in. Surprisal is in float32 unless the study says otherwise."),
        text("device", "The kind of device that it ran on, with the `transformers` back end."),
        text("path", "`fast` if it passed the self-check there, else `plain`. Both are exact."),
        text(
            "start_token", "The token that semlake put before texts, for surprisal or so as to pool no first position."
        ),
        text("architecture", "transformers' model type."),
        integer("n_parameters", "Its number of weights."),
        integer("n_layers", "Its number of blocks."),
        integer("hidden_size", "The width of a hidden state."),
    ),
    "vocabulary": table(
        "A word of a study.",
        STUDY,
        WORD,
        integer("position", "Its place in the vocabulary, from 0. Ties break by it."),
        number("frequency", "Its frequency, from the vocabulary file."),
        text("category", "Its category, if the vocabulary gives one."),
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
    "paradigms": table(
        "A model's or an import's trials in one paradigm and condition.",
        STUDY,
        MODEL,
        PARADIGM,
        CONDITION,
        text("items", "`words`, `pairs`, `triplets`, `lists` or `texts`."),
        text(
            "answer_kind",
            "The rule that judges it: `choice`, `pick` for a single one, `option` for a text's, `words`, `phrases` or "
            "`number`.",
        ),
        flag("is_text", "Whether it was read as text, and not as probabilities."),
        flag("is_imported", "Whether it came from a file."),
        flag("is_constrained", 'Whether every attempt was forced to use the words offered, by `constrain = "always"`.'),
        flag("has_counts", "Whether it gives responses to words, so that its `counts` make a matrix of words."),
        number("scale_low", "The lowest rating."),
        number("scale_high", "The highest rating."),
        flag("is_reversed", "Whether the prompt's scale runs the other way, so that `judgments` turns it back."),
        text(
            "before_prompt",
            "What the model got before each prompt, such as a chat template's opening and the system prompt. Null if "
            "it was imported, a server added it, or an earlier release collected the trials.",
        ),
        text("after_prompt", "What the model got after each prompt."),
        text("intervention", "The name of the intervention that the condition applies, if any."),
        integer("intervention_layer", "The layer at which it does."),
        number("intervention_strength", "The multiple of the intervention's vector that it adds."),
    ),
    "properties": table(
        "A property of a word, from the vocabulary or a file.",
        STUDY,
        text("source", "`vocabulary`, or the file's name in the study."),
        *PROPERTIES,
    ),
    "norm_responses": table(
        "A word of the vocabulary, and a response to it in a file of association norms.",
        STUDY,
        text("norms", "The file's name in the study."),
        *NORMS,
        number("ppmi", "How typical the response is of this cue, as in the table `ppmi`, among all the file's cues."),
    ),
    "pair_ratings": table(
        "A row of a file of rated pairs.", STUDY, text("ratings", "The file's name in the study."), *RATINGS
    ),
    "surprisals": SURPRISALS,
    "word_surprisals": WORD_SURPRISALS,
    "region_surprisals": REGION_SURPRISALS,
    "word_readings": table(
        "A word of a text, with one measure of how people read it.",
        STUDY,
        text("name", "The name of the `[[readings]]`."),
        # A join with `reading_fits.measure`, which has the study file's capitals, would lose rows in silence.
        *(
            each.with_name("column_name") if each.name == "measure" else each
            for each in READINGS
            if each.name != "halves"
        ),
    ),
    "directions": DIRECTIONS,
    "server_replies": table(
        "An answer that came from a server. It joins with `attempts`.",
        *(STUDY, MODEL, PARADIGM, CONDITION),
        text("trial_id", "The trial."),
        integer("attempt", "The attempt, from 1."),
        column("answered_at", _TIME, "When the answer came, in UTC."),
        text("server_model", "The model name that the server gave with it."),
        text("fingerprint", "The `system_fingerprint` that the server gave, which names its configuration."),
        text("provider", "The provider that a router such as OpenRouter passed the request to."),
    ),
    "completeness": table(
        "A part of a study's plan.",
        STUDY,
        MODEL,
        text("part", "A paradigm, a strategy, an intervention or a reference."),
        CONDITION,
        integer("planned", "Trials, or the words or texts to encode or to intervene on."),
        integer("done", "How many of them the lake has."),
        flag("is_complete", "Whether none is missing."),
    ),
}

_PART = pa.struct(
    dict.fromkeys(("model", "part", "condition"), pa.string()) | dict.fromkeys(("planned", "done"), pa.int64())
)
LIVE = {
    "studies": table(
        "A study, as it is at the moment of the query.",
        STUDY,
        text("question", "The `question` of its study file."),
        flag("is_running", "Whether a command that writes to it has given a sign of life in the last minute."),
        flag("is_current", "Whether its results are those of its present data and settings."),
        text("reason", "Why its results are out of date."),
        flag("is_complete", "Whether the lake has all that its study file asks for. `completeness` has the parts."),
        number("progress", "The share that is done of a part of its plan, in the mean over the parts."),
        column("missing", pa.list_(_PART), "The parts of its plan that are not done, as in `completeness`."),
        texts("models", "The labels of the models that have data."),
        texts("paradigms", "The paradigms that have trials."),
        texts("strategies", "The strategies that have states."),
        texts("references", "The names of its vectors, norms, matrices and ratings."),
        integer("n_bytes", "The size of its raw data, states and tables."),
        column("updated_at", _TIME, "When the latest command that wrote to it began, in UTC."),
    ),
    "runs": table(
        "A command that wrote to a study, or that was refused before it began.",
        STUDY,
        text("command", "Such as `run`, `collect` or `import trials`."),
        column("started_at", _TIME, "When it began, in UTC."),
        column("ended_at", _TIME, "When it ended, in UTC. Null if it is still going, or was killed."),
        text("outcome", "`finished`, `failed`, `refused`, or `unfinished` if it is still going or was stopped."),
        text("device", "The kinds of device that its models ran on. Null if it loaded none."),
        text("semlake_version", "The version of semlake."),
        column("versions", pa.map_(pa.string(), pa.string()), "The versions of Python and the libraries, by name."),
        text("study_file", "The text of the study file as it was run."),
    ),
}
"""Made from the studies' own files whenever they are queried, so the manifest does not have them."""
