"""Raw data: whatever needs a model or an outside file. Each kind is a folder under `raw/`."""

import pyarrow as pa

from semlake.lake.schemas.columns import (
    CONDITION,
    CUE,
    ITEM,
    LAYER,
    MODEL,
    PARADIGM,
    STRATEGY,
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

RETEST_RUN = -1
"""The run of the second shuffle that measures reliability, and never enters `counts`."""
DEFAULT_CONDITION = "default"
TEXT_STRATEGIES = ("cls", "last", "mean", "generated", "target")
REFERENCE_KINDS = ("vectors", "norms", "matrices", "ratings", "properties", "readings")
TRIAL_KINDS = ("attempts", "offers", "option_scores")
OPTIONAL = {"participant", "details", "trial_id", "item", "option_names", "slot_values", "regions"}
"""A table may lack these columns, which are then stored as null."""
LONGEST_DEFAULT_WINDOW = 2048
"""Unless a study says otherwise, surprisal is read in windows of at most so many tokens."""
MASKED = "_masked"
"""Ends the name of a strategy whose states were taken with the instruction masked."""


def rating_name(paradigm: str, condition: str) -> str:
    """Returns the name under which a model's ratings of words can be probed."""
    return (paradigm if condition == DEFAULT_CONDITION else f"{paradigm}/{condition}").lower()


_TRIAL = (
    STUDY,
    MODEL,
    PARADIGM,
    CONDITION,
    text("trial_id", "Derived from the trial's key, or the id in a model's imported file."),
    integer("run", "From 0. In forced and scored choice, one shuffle."),
    integer("candidate_group", "The candidate list's place in its shuffle, from 0."),
    CUE,
    texts("candidates", "In the order shown. Null in free association. Of a rated pair, the other word."),
    integer("n_asked", "How many words the trial asks for."),
    text("item", "The id of the text that it asks about. Null if it asks about words."),
    texts("option_names", "Where a text has options, the name of the option that each of the candidates spells."),
)

_PARTICIPANT = text("participant", "The participant's id in an imported file.")
_OWN_TRIAL = text("trial_id", "The file's own trial and run columns, such as `run=1,trial=12`.")
_OF_A_PERSON = (
    _PARTICIPANT,
    column(
        "details",
        pa.map_(pa.string(), pa.string()),
        "That file's other columns, such as reaction times. Of a model, its thoughts or what its server said.",
    ),
)

ATTEMPTS = table(
    "One answer as generated or imported. An import has only the numbers that its file gave, and files may overlap.",
    *_TRIAL,
    integer("attempt", "From 1."),
    text("stage", "`initial`, `corrective`, `sampled`, `constrained` or `imported`."),
    text("output", "The text exactly as generated."),
    texts("parsed", "The words by position, if an imported file holds them in place of the text."),
    integer("n_tokens", "Generated tokens, the end token included."),
    text("finish_reason", "`stop`, `length` at the token limit, or `content_filter` if a server refused."),
    integer("seed", "The attempt's own seed."),
    column("slot_values", pa.map_(pa.string(), pa.string()), "Of a text, the columns that its prompts show."),
    *_OF_A_PERSON,
)
OFFERS = table("One scored-choice trial.", *_TRIAL)
OPTION_SCORES = table(
    "A trial that was read as probabilities.",
    *_TRIAL,
    texts("options", "The answers that were scored: the scale's points, the candidates, or a text's options by name."),
    column("log_probabilities", pa.list_(pa.float32()), "Of each option as a whole answer."),
)
SURPRISALS = table(
    "A text, as a model found it.",
    STUDY,
    MODEL,
    ITEM,
    number("total", "Minus the natural log-probability of its tokens that have one, with those of a `frame`."),
    number("target", "The target's surprisal, with the word's end. Null if there is no target, or nothing before it."),
    number("target_plain", "The sum over the target's tokens alone."),
    integer("n_tokens", "The tokens in `total`."),
    flag("has_bos", "Whether a start token, or anything else, came before the text's first token."),
    integer("first_token", "The id of the text's first token."),
)
_OF_A_SPAN = (
    number("surprisal", "In nats: `plain`, corrected for the probability that a word ends before it and after it."),
    number("plain", "Minus the natural log-probability of its tokens. Null if the model gave it none."),
    integer("n_tokens", "The tokens in `plain`."),
)
_WRITTEN_WORD = text("word", "The word as the text has it, with any punctuation.")
_TEXT_REGION = text("region", "The name of the slot or part.")
WORD_SURPRISALS = table(
    "A word of a text, between spaces, as a model found it.",
    *(STUDY, MODEL, ITEM),
    integer("position", "Its place in the text, from 1."),
    *(_WRITTEN_WORD, *_OF_A_SPAN),
)
REGION_SURPRISALS = table("A region of a text, as a model found it.", STUDY, MODEL, ITEM, _TEXT_REGION, *_OF_A_SPAN)


def _spans(name: str, first: pa.Field, description: str) -> pa.Field:
    return column(name, pa.list_(pa.struct({each.name: each.type for each in (first, *_OF_A_SPAN)})), description)


PROPERTIES = table(
    "A property of a word.",
    WORD,
    text("property", "The column that it came from, in lower case."),
    text("value", "The value as text."),
    number("number", "The value, if all of the column's values are numbers."),
)
LOG_PROBABILITIES = table(
    "A word after a cue's frame, before centring.",
    STUDY,
    MODEL,
    CONDITION,
    CUE,
    WORD,
    column("log_probability", pa.float32(), "Of all the word's tokens and a word boundary."),
)
SENTENCES = table(
    "A context sentence of a word.",
    WORD,
    text("sentence", "As found in the corpus, in Unicode NFC."),
    integer("char_start", "Where the word begins in it."),
    integer("char_end", "Where the word ends, exclusive."),
)
VECTORS = table("A word's vector.", WORD, column("vector", pa.list_(pa.float32()), "Its values."))
MATRICES = table(
    "A row of a similarity matrix.",
    integer("matrix", "The matrix's place in a file that has one for each participant, from 0."),
    text("label", "A word, or the id of a text."),
    column("similarities", pa.list_(pa.float64()), "With each label, in the rows' order. Higher is more alike."),
)
NORMS = table(
    "A cue and a response of association norms.",
    CUE,
    text("response", "What was answered."),
    number("n", "How often."),
)
RATINGS = table(
    "A rated pair of words.",
    text("word1", "One word."),
    text("word2", "The other word."),
    number("rating", "Higher is more alike."),
    *_OF_A_PERSON,
)
N_SPLITS = 10
READINGS = table(
    "A word of a text, with one measure of how people read it.",
    ITEM,
    integer("position", "Its place in the text, from 1."),
    _WRITTEN_WORD,
    text("measure", "The file's column, in lower case."),
    number("mean", "The mean over the participants who have a value."),
    integer("n_participants", "Their number. Null if the file has one row a word."),
    column("halves", pa.list_(pa.float32()), "The means of both halves, for each random split of the participants."),
)
ITEMS = table(
    "A labelled text.",
    ITEM,
    text("text", "The text. In an operator study, the content. Null if the table has only slots for prompts."),
    text("instruction", "What follows the text in the prompt, and is masked. May be null."),
    column("labels", pa.map_(pa.string(), pa.string()), "Its label and group columns, by name."),
    column(
        "regions",
        pa.list_(pa.struct({"name": pa.string(), "start": pa.int64(), "end": pa.int64()})),
        "The slots or parts of its text, each with its first character and the one after its last, counted from 0.",
    ),
)


ENCODINGS = table(
    "A text as one model read it, with what the model generated.",
    STUDY,
    MODEL,
    text("strategy", "How the states were taken, such as `meaning`."),
    ITEM,
    integer("n_tokens", "The text's tokens, before any cut."),
    flag("is_cut", "Whether the text was cut to the model's length."),
    text("output", "The generated text. Null if the strategy generates none."),
    column("output_ids", pa.list_(pa.int64()), "Its token ids, without the end token."),
    flag("is_short", "Whether the answer ended before the window was full."),
)

INTERVENTION = text("intervention", "The intervention's name in the study file.")
DIRECTIONS = table(
    "The direction of a steering at one layer.",
    *(STUDY, MODEL, INTERVENTION, STRATEGY, LAYER),
    column("vector", pa.list_(pa.float32()), "What a strength of 1 adds to a state."),
    texts("fitted_on", "The words, or the ids of the texts, that it was fitted on. The others are held out."),
)
_CHANGED = (
    *(STUDY, MODEL, INTERVENTION),
    text("arm", "`unchanged`, `steered`, or an arm of a swap."),
    LAYER,
    number("strength", "The multiple of a steering's direction."),
    integer("permutation", "0 for a steering's true direction, and from 1 for those fitted to permuted labels."),
)
SWAPPED_POSITION = text("position", "Where a swap changed the state: at the `cue`, or at the prompt's `last` token.")
CHANGED_SCORES = table(
    "A cue's scored words under one change of its state.",
    *_CHANGED,
    CUE,
    text("donor", "In a swap, the word whose state it got."),
    texts("words", "The words that were scored. Only the `unchanged` row has them."),
    column("log_probabilities", pa.list_(pa.float32()), "Of each word's tokens and a word boundary."),
    number("kl", "The Kullback-Leibler divergence of the next token's distribution from the unchanged one, in nats."),
    SWAPPED_POSITION,
)
CHANGED_TEXTS = table(
    "What a model generated after a text and the placeholder, under one change of its states.",
    *_CHANGED,
    ITEM,
    text("output", "The generated text."),
    column("output_ids", pa.list_(pa.int64()), "Its token ids, without the end token."),
)
PATCH_ARMS = ("donor", "other")
PATCH_ARM = text(
    "arm",
    "Whose states the item got: its partner's (`donor`), or those of another group's item of its own level (`other`).",
)
DIRECTION = text("direction", "The level of the item that received the states.")
REGION = text(
    "region", "A slot of the prompt, a region of the text, or `last`, the token just before what is measured."
)
REGION_ORDER = integer("region_order", "The region's place among those of the prompt, from 0.")
PATCHED_SCORES = table(
    "An item in which one region's states at one layer were replaced with another item's.",
    *(STUDY, MODEL, INTERVENTION),
    text("item_group", "Its value in the column `within`."),
    *(ITEM, DIRECTION, PATCH_ARM),
    text("donor", "The item whose states it got."),
    *(REGION, REGION_ORDER, LAYER),
    number("unchanged", "The measure without a patch: the option's natural log-odds, or the region's surprisal."),
    number("patched", "The measure with the patch. Null if the region could not be patched."),
    number("of_partner", "The measure of this item's options or region, after the context of the pair's other item."),
    integer("n_tokens", "The tokens whose states were replaced."),
    flag("is_last_only", "Whether the region differs in length between the two, so only its last token was patched."),
    text("reason", "Why the region could not be patched."),
)

RAW = {
    "attempts": ATTEMPTS,
    "offers": OFFERS,
    "option_scores": OPTION_SCORES,
    "surprisals": SURPRISALS.append(_spans("words", _WRITTEN_WORD, "Its rows of `word_surprisals`, in order.")).append(
        _spans("regions", _TEXT_REGION, "Its rows of `region_surprisals`.")
    ),
    "properties": PROPERTIES.append(_PARTICIPANT).append(_OWN_TRIAL),
    "log_probabilities": LOG_PROBABILITIES,
    "sentences": SENTENCES.insert(0, STUDY),
    "vectors": VECTORS,
    "matrices": MATRICES,
    "norms": NORMS.append(_PARTICIPANT)
    .append(_OWN_TRIAL)
    .append(flag("is_answer", "Whether the row is one answer, and not a count.")),
    "ratings": RATINGS.append(_OWN_TRIAL),
    "readings": READINGS,
    "items": ITEMS.insert(0, STUDY),
    "encodings": ENCODINGS,
    "repeats": ATTEMPTS.with_metadata(
        {"description": "A second greedy answer of a dated model, to measure its noise."}
    ),
    "directions": DIRECTIONS,
    "changed_scores": CHANGED_SCORES,
    "changed_texts": CHANGED_TEXTS,
    "patched_scores": PATCHED_SCORES,
}
