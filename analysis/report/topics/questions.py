"""A study's own questions: ratings, triplets and continuous probes."""

from semlake.analysis.report.gate import LEAST_UNITS
from semlake.analysis.report.readings import among, named, peak, span, strongest, unless_clear
from semlake.analysis.report.repairs import REPAIRED, strictly
from semlake.analysis.report.rows import Rows, Source, defined, group, select, where
from semlake.analysis.report.topics import Evidence, Lines, Statement, Statements, Table, Topic, say
from semlake.analysis.report.trust import marked, unmarked
from semlake.analysis.report.wording import count, listing
from semlake.analysis.steps.property_probes import N_FOLDS, PropertyProbes
from semlake.analysis.steps.triplets import TripletAgreement, TripletComparisons

LEAST_VALID_MASS = 0.5
TOPIC = Topic(
    "Ratings, choices and properties",
    "What do the models answer to this study's own questions, and how much of that can be read from their hidden "
    "states, the numbers that each layer computes for a word or a text?",
    steps=(TripletAgreement, TripletComparisons, PropertyProbes),
    place=20,
)

_JUDGMENTS = """
    select paradigm, condition, model, count(rating) as n_rated, count(*) as n_items, avg(rating) as mean,
        stddev(rating) as sd, avg(valid_mass) as valid_mass,
        arg_min(concat_ws(', ', cue, other, item), (rating, cue, other, item)) filter (rating is not null) as lowest,
        arg_max(concat_ws(', ', cue, other, item), (rating, cue, other, item)) filter (rating is not null) as highest
    from judgments where study = $study
    group by all
    order by all
    """
_OPTIONS = f"""
    select paradigm, condition, model, option, count(probability) as n_items, count(*) - count(probability) as n_lost,
        avg(probability) as share, avg(valid_mass) as valid_mass,
        count(*) filter (valid_mass < {LEAST_VALID_MASS}) as n_low
    from item_choices where study = $study
    group by all
    order by all
    """
_FEW_WORDS = f"if(n_words < {LEAST_UNITS}, 'the triplets have fewer than {LEAST_UNITS} words', null) as doubt"
_BESIDE_PEOPLE = select(
    "triplet_comparisons",
    "paradigm, condition, model, other_model, other_paradigm, other_condition, agreement, agreement_low, "
    "agreement_high, strict_agreement, raw_agreement, among_people, n_triplets, n_repeated, reason, " + _FEW_WORDS,
)
_AS_PEOPLE = Evidence(
    "the odd ones out of {model+condition} in “{paradigm}” against those of {other_model}",
    "agreement",
    n="n_triplets",
    unit="triplet",
    against=1 / 3,
)
_TRIPLETS = select(
    marked("triplet_agreement"),
    "paradigm, condition, subject, strategy, model, layer, accuracy, accuracy_low, accuracy_high, chance, reason, "
    "strict_accuracy, n_distinct, is_dominated, " + _FEW_WORDS,
)
_AS_LAYER = Evidence(
    "the odd ones out of {subject+condition} in “{paradigm}” against the states of {model+strategy}",
    "accuracy",
    n="n_distinct",
    unit="triplet",
    layers=("model+strategy+layer",),
    against="chance",
)
_PROPERTIES = select(
    "property_probes",
    "label, strategy, is_masked, model, layer, r2, baseline_r2, baseline, p_value, n_items, reason",
    "subset is null",
)
# A p-value already allows for the other layers.
_BEST_LAYERS = f"""
    select *, lower(label) not in (select lower(property) from properties where study = $study) and exists (
        from judgments where study = $study and model = probed.model and other is null and item is null
            and lower(paradigm) = lower(split_part(label, '/', 1))
    ) as is_own
    from ({_PROPERTIES}) as probed
    qualify row_number() over (partition by label, strategy, is_masked, model order by r2 desc nulls last, layer) = 1
    order by all"""
_PREDICTED = Evidence(
    "the prediction of “{label}” from {model+strategy+is_masked}",
    "r2",
    n="n_items",
    unit="item",
    p_value="p_value",
    smallest=0.005,
)


def _baseline(predictors: list[str] | None) -> str:
    return listing(sorted(each.replace("n_tokens", "number of tokens") for each in predictors or ["the baseline"]))


def _probes_method(source: Source) -> str:
    used = select("property_probes", "distinct unnest(baseline) as predictor")
    if not (predictors := [row["predictor"] for row in source.rows(used)]):
        return ""
    return (
        "A numeric label was predicted from each layer by ridge regression on standardised states. R² was computed "
        f"from the pooled predictions for held-out folds: {N_FOLDS} random ones, or folds of whole groups where a "
        "column was held out. Within a fold's training items, leave-one-out error chose the penalty. The baseline had "
        f"only {_baseline(predictors)}. The p-value compared R² with the best layer's under permuted labels, which "
        "stayed within any held-out group" + " and within their fifth of frequency" * ("frequency" in predictors) + "."
    )


TOPIC.method(
    TripletAgreement,
    "A layer's odd one out was the word outside the triplet's closest pair, by the cosines of mean-centred states. "
    "Agreement was the share of choices that named that word, against a chance level of one third. The 95% jackknife "
    "interval left out one word at a time, with all its triplets.",
)
TOPIC.method(
    TripletComparisons,
    "A model's agreement with imported choices was the chance that it and one participant chose the same odd one out, "
    "averaged over the triplets that both saw, with a 95% jackknife interval over words. The participants' agreement "
    "with each other was computed likewise, on the triplets that at least two of them saw.",
)
TOPIC.method(PropertyProbes, _probes_method)

TOPIC.show(
    "judgments",
    "Ratings",
    "Where ratings are read as probabilities, the valid mass is how likely the model was to answer with a point of the "
    "scale at all. If it is low, the prompt has not worked. The table judgments has every rating.",
    _JUDGMENTS,
    lambda rows: f"These rows sum up {count(sum(row['n_rated'] for row in rows), 'rating')}.",
    Table(
        "paradigm | condition | model | n_rated: Rated | mean | sd: SD | valid_mass: Valid mass | lowest | highest",
        settings="condition",
    ),
)
TOPIC.show(
    "item-choices",
    "Choices about texts",
    "Each option's mean share over the items. Read as text, it is a share of the usable answers, and an item that has "
    "none is left out. Read as probabilities, it is a share of the valid mass, which is how likely the model was to "
    "give any of the options. The table item_choices has every item.",
    _OPTIONS,
    lambda rows: span("The mean share", "share", "name+paradigm+condition", ".1%")(
        named(rows, "“{option}” in {model}")
    ),
    Table(
        "paradigm | condition | model | option | n_items: Items | n_lost: Left out | share: Mean share | "
        "valid_mass: Valid mass",
        settings="condition",
        if_null={"share": "no usable answer", "valid_mass": "read as text"},
    ),
)
TOPIC.show(
    "triplet-comparisons",
    "Odd one out, beside people",
    "How often the model and one person choose the same word, where guessing gives a third. Read as probabilities, the "
    "raw choice is the likeliest word, and the model's choice the likeliest once each word's own mean is taken off. "
    "People's agreement with each other is known only for the triplets that two or more of them saw.",
    _BESIDE_PEOPLE,
    span("Agreement", "agreement", "model+paradigm+condition+other_model", ".1%"),
    Table(
        "paradigm | condition | model | other_model: People | n_triplets: Triplets | agreement | "
        "raw_agreement: With the raw choice | n_repeated: Seen by two | among_people: Among people",
        settings="condition",
        if_null={"among_people": "no two saw one triplet"},
    ),
    evidence=_AS_PEOPLE,
)
TOPIC.show(
    "triplet-agreement",
    "Odd one out, by layer",
    "How often the word outside a layer's closest pair is the one that was chosen, with 95% intervals.",
    _TRIPLETS,
    unmarked(peak("Agreement", "accuracy", "model+strategy+subject+paradigm+condition")),
    Lines("accuracy", "agreement", "model", blocks="subject+paradigm+condition", panels="strategy"),
    evidence=_AS_LAYER.marked,
)
TOPIC.show(
    "property-probes",
    "Predicting a number from each layer",
    "R² for words or texts that the probe was not fitted on. The baseline has only their length, their number of "
    "tokens and their frequency, as far as those are known.",
    _PROPERTIES,
    peak("R²", "r2", "model+strategy+label"),
    Lines("r2", "R²", "model", "is_masked", blocks="strategy+label", panels="model"),
    evidence=_PREDICTED,
)


@TOPIC.finding(_BEST_LAYERS, evidence=_PREDICTED, per="label", rank=100)
def properties(rows: Rows) -> Statements:
    best = strongest(rows, "r2")
    yield Statement(
        "The states of {model+strategy+is_masked} {predict} {own}“{label}” for held-out items{allowing}: R² is at best "
        "{r2}, in layer {layer} ({p_value}). From {known} alone it is {baseline_r2}.",
        best,
        claims=where([best], is_clear=True),
        predict="predict" if best["is_clear"] else "do not clearly predict",
        own="its own ratings of " if best["is_own"] else "",
        known=_baseline(best["baseline"]),
        summary=("predicting “{label}”", "R² = {r2}" + unless_clear(best), "{baseline_r2} from {known}"),
    )


@TOPIC.finding(_TRIPLETS, REPAIRED, evidence=_AS_LAYER, per="subject+paradigm", rank=101)
def triplets(rows: Rows, repaired: Rows) -> Statements:
    best = strongest(rows, "accuracy")
    strict = strictly([best], "accuracy", repaired, "subject+paradigm+condition")
    yield Statement(
        "In “{paradigm}”, the states of {model+strategy} {predict} the odd one out that {chooser} chose{allowing}. "
        "The best layer, {layer}, gets {accuracy:.0%} right{accuracy_interval:.0%}, and guessing 33%.{strictly}",
        best,
        claims=where([best], is_clear=True),
        predict="predict" if best["is_clear"] else "do not clearly predict",
        chooser=say(
            "{subject+condition}", best | {"subject": "it"} if best["subject"] == best["model"] else best, rows
        ),
        strictly=strict.sentence,
        summary=(
            "best layer against the choices of {subject} in “{paradigm}”",
            "{accuracy:.1%}" + unless_clear(best) + strict.note,
            "33.3% by guessing",
        ),
    )


@TOPIC.finding(_BESIDE_PEOPLE, REPAIRED, evidence=_AS_PEOPLE, per="paradigm+other_model", rank=63)
def as_people(rows: Rows, repaired: Rows) -> Statements:
    best = strongest(rows, "agreement")
    yield Statement(
        "In “{paradigm}”, {model+condition} chooses the same odd one out as {other_model} in {agreement:.0%} of cases"
        "{agreement_interval:.0%}, which is {more} than the 33% of guessing{allowing}.{among}"
        + " Two participants agree in {among_people:.0%}, on {n_repeated:triplet}." * bool(best["n_repeated"])
        + "{strictly}",
        best,
        claims=where([best], is_clear=True),
        more="more" if best["is_clear"] else "not clearly more",
        among=among(rows),
        strictly=strictly([best], "agreement", repaired).sentence,
    )


@TOPIC.finding(_JUDGMENTS)
def low_valid_mass(rows: Rows) -> Statements:
    for row in defined(rows, "valid_mass"):
        if row["valid_mass"] < LEAST_VALID_MASS:
            yield Statement(
                "Warning: in “{paradigm+condition}”, {model} gives the points of the scale only {valid_mass:.1%} of "
                "its probability on average, so these ratings may mean little. Try another prompt.",
                row,
                is_warning=True,
            )


@TOPIC.finding(_OPTIONS)
def doubtful_choices(rows: Rows) -> Statements:
    for row, *_ in group(rows, "paradigm+condition+model").values():
        n_all = row["n_items"] + row["n_lost"]
        if row["n_low"]:
            yield Statement(
                "Warning: for {n_low} of {n_all:item} of “{paradigm+condition}”, {model} gives the options less than "
                "half of its probability. There the shares show which it prefers, not what it would answer. Try "
                "another prompt, or more spellings.",
                row,
                n_all=n_all,
                is_warning=True,
            )
        if row["n_lost"]:
            yield Statement(
                "Warning: in “{paradigm+condition}”, {model} gave no usable answer for {n_lost} of {n_all:item}. "
                "The shares leave those out, and they may not be like the rest.",
                row,
                n_all=n_all,
                is_warning=True,
            )
