"""Whether people slow down, or their brains respond, at the words that surprise a model."""

from semlake.analysis.report.rows import Row, Rows, defined, group, select, where
from semlake.analysis.report.topics import Dots, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import SIGNIFICANT, listing
from semlake.analysis.steps.reading_fits import ReadingFits

MOST_MODELS_TOLD = 3
TOPIC = Topic(
    "Reading times",
    "People take longer over words that are long or rare. Do they also take longer over words that surprise a model? "
    "Each measure of their reading is predicted twice: from a baseline of such simple properties, and from the "
    "baseline with the model's surprisal. The gain is how much better the second does on texts that it was not "
    "fitted to.",
    steps=(ReadingFits,),
    place=47,
)
TOPIC.method(
    ReadingFits,
    "Each measure of reading was averaged over participants for each word, and fitted by least squares twice "
    "on the same words: from the baseline, and from the baseline with the surprisal of the word and of the `spillover` "
    "words before it in its text. Those words' values also entered the baseline, apart from position and products. "
    "Length was in characters, and the built-in frequency was the Zipf value of wordfreq (Speer, 2022). Words were "
    "left out, after the lags were taken, if they matched `skip` or lacked a value. The gain was the difference in "
    "normal log-likelihood a word, with each text held out in turn, or each of 50 folds of texts if there were more. "
    "The 95% intervals of gains and slopes came from a jackknife over the same folds, which repeated all of the "
    "holding out. Two models were compared on the words that both had, by flipping the signs of the folds' jackknife "
    "pseudo-values, with Holm's correction over the pairs of models. Where there were participants, the ceiling was "
    "the Spearman-Brown corrected correlation between halves of them, in the mean over 10 random splits.",
)

FITS = select("reading_fits", "name, measure, model, * exclude (name, measure, model, study, is_complete)")
COMPARISONS = select(
    "reading_comparisons", "name, measure, model, * exclude (name, measure, model, study, is_complete)"
)


def _is_clear(row: Row) -> bool:
    return (row["gain_low"] or 0) > 0


TOPIC.show(
    "reading-gains",
    "What surprisal adds to the baseline",
    "The gain is in log-likelihood a word, on held-out texts. At 0 surprisal adds nothing, and at 0.01 it takes away "
    "about 2% of the squared error that the baseline leaves. Lines are 95% intervals over texts, each taken alone.",
    FITS,
    lambda rows: say(
        "The gain is clearly above zero in {n_clear} of {n:fit}.",
        {"n_clear": sum(map(_is_clear, rows)), "n": len(rows)},
    ),
    Dots("gain", "gain in nats a word", y="measure", colour="model", panels="name"),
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
)


def _is_different(row: Row) -> bool:
    return row["p_holm"] is not None and row["p_holm"] <= SIGNIFICANT


TOPIC.show(
    "reading-comparisons",
    "Models compared on reading",
    "The difference is the first model's gain less the second's, on the words that both have. The p-value allows for "
    "the number of pairs of models.",
    f"select * exclude (p_value, p_holm), p_holm as p_value, p_holm from ({COMPARISONS}) order by all",
    lambda rows: say(
        "The two gains clearly differ in {n_clear} of {n:comparison}.",
        {"n_clear": sum(map(_is_different, rows)), "n": len(rows)},
    ),
    Table("name: Readings | measure | model | other_model: Against | difference | p_value | n_words: Words"),
)


@TOPIC.finding(FITS, COMPARISONS, per="name+measure", rank=57)
def reading_times(rows: Rows, comparisons: Rows) -> Statements:
    ranked = sorted(defined(rows, "gain_low"), key=lambda row: -row["gain"])
    for row in (row for row in rows if row["gain_low"] is None):
        yield Statement("The surprisal of {model} supports no finding on “{measure}” in “{name}”: {reason}.", row)
    for row in ranked[:MOST_MODELS_TOLD]:
        yield Statement(
            f"The surprisal of {{model}} {'improves' if _is_clear(row) else 'does not clearly improve'} on the "
            "baseline in predicting “{measure}” in “{name}”: the gain on held-out texts is {gain:.4f} nats a "
            "word{gain_interval:.4f}, over {n_words:word} in {n_texts:text}." + _slope(row),
            row,
            summary=(
                "gain for “{measure}” in “{name}” from {model}",
                "{gain:.4f}{gain_interval:.4f}",
                "0, if surprisal adds nothing",
            ),
        )
    if len(ranked) > 1 and _is_clear(best := ranked[0]):
        own = where(comparisons, name=best["name"], measure=best["measure"])
        clear = filter(_is_different, own)
        ahead = {(row["model"], row["other_model"])[:: 1 if row["difference"] > 0 else -1] for row in clear}
        behind = [row["model"] for row in ranked if (best["model"], row["model"]) in ahead]
        level = [row["model"] for row in ranked[1:] if row["model"] not in behind]
        verdicts = ["is clearly ahead of {behind}"] * bool(behind) + ["is not clearly ahead of {level}"] * bool(level)
        yield Statement(
            f"For “{{measure}}” in “{{name}}”, {{model}} has the highest gain, and {', but '.join(verdicts)}.",
            best,
            behind=behind,
            level=level,
        )


def _slope(row: Row) -> str:
    if not _is_clear(row):
        return ""
    if row["slope_low"] <= 0 <= row["slope_high"]:
        return " The word's own surprisal has no clear slope."
    return " A nat of the word's own surprisal goes with a change of {slope:.3g}{slope_interval:.3g} in the measure."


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
