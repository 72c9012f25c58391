"""Whether people slow down, or their brains respond, at the words that surprise a model."""

from dataclasses import replace

from semlake.analysis.report.readings import span
from semlake.analysis.report.rows import Row, Rows, group, select, where
from semlake.analysis.report.several import by_verdict, rejudged, shared, spread
from semlake.analysis.report.topics import Dots, Evidence, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import listing
from semlake.analysis.stats.reading import LEAST_TEXTS
from semlake.analysis.steps.reading_fits import ReadingFits

TOPIC = Topic(
    "Reading times",
    "People take longer over words that are long or rare. Do they also take longer over words that surprise a model? "
    "Each measure of their reading is predicted twice: from a baseline of such simple properties, and from the "
    "baseline with the model's surprise. The gain is how much better the second does on new texts.",
    steps=(ReadingFits,),
    place=47,
)
TOPIC.method(
    ReadingFits,
    "Each measure of reading was averaged over participants for each word, and fitted by least squares twice "
    "on the same words: from the baseline, and from the baseline with the surprisal of the word and of the `spillover` "
    "words before it in its text. Those words' values also entered the baseline, apart from position and products. "
    "Length was in characters, and any built-in frequency was the Zipf value of wordfreq (Speer, 2022). Words were "
    "left out, after the lags were taken, if they matched `skip` or lacked a value. The gain was the difference in "
    "normal log-likelihood a word, with each text held out in turn, or each of 50 folds of texts if there were more. "
    "The 95% intervals of gains and slopes came from a jackknife over the same folds, which repeated all of the "
    "holding out. Any two models were compared on their shared words, by flipping the signs of the folds' jackknife "
    "pseudo-values, with Holm's correction over the pairs of models. Where there were participants, the ceiling was "
    "the Spearman-Brown corrected correlation between halves of them, in the mean over 10 random splits.",
    'Speer (2022). "rspeer/wordfreq: v3.0". Zenodo, doi:10.5281/zenodo.7199437.',
)

_COLUMNS = "name, measure, model, * exclude (name, measure, model, study, is_complete)"
FITS = select("reading_fits", _COLUMNS + ", if(gain is not null and gain_low is null, reason, null) as doubt")
COMPARISONS = select("reading_comparisons", _COLUMNS)
# Each text has many words, so six are enough: the intervals cover, and flipping their signs can reach 0.05.
_GAIN = Evidence("the fit of {model} to “{measure}” in “{name}”", "gain", n="n_texts", unit="text", least=LEAST_TEXTS)
_SLOPE = replace(_GAIN, value="slope", sign=0)
_DIFFERENCE = replace(
    _GAIN,
    what="the comparison of {model} with {other_model} on “{measure}” in “{name}”",
    value="difference",
    sign=0,
    p_value="p_holm",
)

TOPIC.show(
    "reading-gains",
    "What surprisal adds to the baseline",
    "The gain is in log-likelihood a word, on held-out texts. At 0 surprisal adds nothing, and at 0.01 it takes away "
    "about 2% of the squared error that the baseline leaves. Lines are 95% intervals over texts, each taken alone.",
    FITS,
    span("The gain", "gain", "measure+name+model", ".4f"),
    Dots("gain", "gain in nats a word", y="measure", colour="model", panels="name"),
    evidence=_GAIN,
)
TOPIC.show(
    "reading-fits",
    "The fits behind the gains",
    "The slope is how much the measure grows with one nat of the word's own surprisal. R² is the share of the "
    "measure's variance that is predicted in held-out texts. The ceiling is the highest R² that the participants' "
    "agreement allows, and needs a file with a row for each participant and word.",
    FITS,
    lambda rows: say(
        "A fit rests on up to {n_words:word} in {n_texts:text}.", max(rows, key=lambda row: row["n_words"])
    ),
    Table(
        "name: Readings | measure | model | slope | baseline_r2: Baseline R² | r2: R² with surprisal | ceiling | "
        "n_words: Words | n_left_out: Left out | n_texts: Texts",
        settings="model",
    ),
    evidence=_GAIN,
)
TOPIC.show(
    "reading-comparisons",
    "Models compared on reading",
    "The difference is the first model's gain less the second's, on the words that both have. The p-value allows for "
    "the number of pairs of models.",
    f"select * exclude (p_value, p_holm), p_holm as p_value, p_holm from ({COMPARISONS}) order by all",
    span("The difference", "difference", "measure+name+model", ".4f"),
    Table("name: Readings | measure | model | other_model: Against | difference | p_value | n_words: Words"),
    evidence=_DIFFERENCE,
)


@TOPIC.finding(FITS, evidence=_GAIN, per="name", rank=57)
def reading_times(rows: Rows) -> Statements:
    for own in group(rows, "measure").values():
        for verdict, same in by_verdict(_GAIN, own):
            yield shared(
                "The surprisal of {whose} {helps} to predict “{measure}” in “{name}”{allowing}: the gain over the "
                "baseline, in nats a word, is {size}.",
                same,
                helps="helps" if verdict == "above" else "does not clearly help",
                size=spread(same, "gain", ".4f"),
            )
    for row in rows:
        summary = ("gain for “{measure}” in “{name}”", "{gain:.4f}{gain_interval:.4f}", "0, if surprisal adds nothing")
        yield Statement("", row, summary=summary)


@TOPIC.finding(COMPARISONS, evidence=_DIFFERENCE, per="name", rank=57)
def comparison(rows: Rows) -> Statements:
    """The p-values already allow for the pairs of models, so only the measures are left to allow for."""
    for own in group(rejudged(_DIFFERENCE, rows, "model+other_model"), "measure").values():
        if not (clear := [_winner_first(row) for row in where(own, is_clear=True)]):
            models = sorted({row[side] for row in own for side in ("model", "other_model")})
            sentence = "In predicting “{measure}” in “{name}”, {models} do not clearly differ{allowing}."
            yield shared(sentence, own, models=models)
            continue
        won = max(group(clear, "model").values(), key=len)
        yield shared(
            "The surprisal of {whose} predicts “{measure}” in “{name}” better than that of {behind}."
            + " Of all {n_pairs} pairs of models, {n_clear} clearly {differ}." * (len(own) > len(won)),
            won,
            behind=[row["other_model"] for row in won],
            n_pairs=len(own),
            n_clear=len(clear),
            differ="differ" if clear[1:] else "differs",
        )


def _winner_first(row: Row) -> Row:
    return row if row["difference"] > 0 else row | {"model": row["other_model"], "other_model": row["model"]}


@TOPIC.finding(FITS, evidence=_SLOPE, per="name", rank=58)
def slopes(rows: Rows) -> Statements:
    for same in group(where(rows, is_clear=True), "measure").values():
        sentence = (
            "For {whose}, a nat of a word's own surprisal goes with a change of {size} in “{measure}” of “{name}”."
        )
        yield shared(sentence, same, size=spread(same, "slope", ".3g"))


@TOPIC.finding(select("reading_fits", "name, measure, model", "seems_shifted"), per="name", rank=56)
def shifted_file(rows: Rows) -> Statements:
    yield Statement(
        "Warning: in “{name}”, the next word's surprisal clearly predicts {measures}, with a slope of at least half "
        "that of the word's own. The values may be shifted by one word, and the gains and slopes would then be wrong. "
        "Check how the file was made, unless its readers could see the next word.",
        rows[0],
        is_warning=True,
        measures=listing([f"“{measure}”" for (measure,) in group(rows, "measure")]),
    )
