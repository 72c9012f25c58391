"""A study's own questions: ratings, triplets and continuous probes."""

from semlake.analysis.report.readings import peak, span
from semlake.analysis.report.repairs import REPAIRED, strictly
from semlake.analysis.report.rows import Rows, defined, group, highest, select
from semlake.analysis.report.topics import Lines, Statement, Statements, Table, Topic
from semlake.analysis.report.wording import count, is_significant
from semlake.analysis.steps.property_probes import PropertyProbes
from semlake.analysis.steps.triplets import TripletAgreement, TripletComparisons

LEAST_VALID_MASS = 0.5
TOPIC = Topic(
    "Ratings, choices and properties",
    "The study's own questions, and how far each layer accounts for the answers.",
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
_BESIDE_PEOPLE = select(
    "triplet_comparisons",
    "paradigm, condition, model, other_model, other_paradigm, other_condition, agreement, agreement_low, "
    "agreement_high, raw_agreement, among_people, n_triplets, n_repeated, reason",
)
_TRIPLETS = """
    select paradigm, condition, subject, strategy, model, layer, accuracy, accuracy_low, accuracy_high, chance, reason,
        strict_accuracy
    from triplet_agreement where study = $study
    order by all
    """
_PROPERTIES = select(
    "property_probes", "label, strategy, is_masked, model, layer, r2, baseline_r2, p_value, reason", "subset is null"
)

TOPIC.show(
    "judgments",
    "Ratings",
    "Where ratings are read as probabilities, the valid mass is how likely the model was to answer with a point of the "
    "scale at all. If it is low, the prompt has not worked. The table judgments has every rating.",
    _JUDGMENTS,
    lambda rows: f"There are {count(sum(row['n_rated'] for row in rows), 'rating')}.",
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
    span("An option's mean share", "share", "option+paradigm+condition+model", ".1%"),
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
)
TOPIC.show(
    "triplet-agreement",
    "Odd one out, by layer",
    "How often the word outside a layer's closest pair is the one that was chosen, with 95% intervals.",
    _TRIPLETS,
    peak("Agreement", "accuracy", "model+strategy+subject+paradigm+condition"),
    Lines("accuracy", "agreement", "model", blocks="subject+paradigm+condition", panels="strategy"),
)
TOPIC.show(
    "property-probes",
    "Predicting a number from each layer",
    "R² for words or texts that the probe was not fitted on. The baseline knows only their length, their number of "
    "tokens and their frequency.",
    _PROPERTIES,
    peak("R²", "r2", "model+strategy+label"),
    Lines("r2", "R²", "model", "is_masked", blocks="strategy+label", panels="model"),
)


@TOPIC.finding(_PROPERTIES, per="label", rank=100)
def properties(rows: Rows) -> Statements:
    if scored := defined(rows, "r2"):
        best = highest(scored, "r2")
        yield Statement(
            "“{label}” {can} be predicted from the states: the explained share (R²) is at best {r2}, in layer {layer} "
            "of {model+strategy} ({p_value}), and {baseline_r2} from length, tokens and frequency alone.",
            best,
            can="can" if is_significant(best) and best["r2"] > max(0, best["baseline_r2"]) else "cannot clearly",
            summary=("predicting “{label}”", "R² = {r2}", "{baseline_r2} from length and frequency"),
        )


@TOPIC.finding(_TRIPLETS, REPAIRED, per="subject+paradigm", rank=101)
def triplets(rows: Rows, repaired: Rows) -> Statements:
    if scored := defined(rows, "accuracy"):
        best = highest(scored, "accuracy")
        strict = strictly([best], "accuracy", repaired, "subject+paradigm+condition")
        optimism = " (as the highest of {n:layer}, that is a little optimistic)" if scored[1:] else ""
        yield Statement(
            "The odd ones out of {subject} in “{paradigm}” agree best with layer {layer} of "
            "{model+strategy+condition}: in {accuracy:.1%} of the triplets, where chance is 33.3%"
            + optimism
            + ".{strictly}",
            best,
            strictly=strict.sentence,
            n=len(scored),
            summary=("odd one out of {subject+paradigm}", "{accuracy:.1%}" + strict.note, "33.3% by guessing"),
        )


@TOPIC.finding(_JUDGMENTS)
def low_valid_mass(rows: Rows) -> Statements:
    for row in defined(rows, "valid_mass"):
        if row["valid_mass"] < LEAST_VALID_MASS:
            yield Statement(
                "Warning: in “{paradigm}” ({condition}), {model} gives the points of the scale only {valid_mass:.1%} "
                "of its probability, so these ratings may mean little. Try another prompt.",
                row,
                is_warning=True,
            )


@TOPIC.finding(_OPTIONS)
def doubtful_choices(rows: Rows) -> Statements:
    for row, *_ in group(rows, "paradigm+condition+model").values():
        n_all = row["n_items"] + row["n_lost"]
        if row["n_low"]:
            yield Statement(
                "Warning: in “{paradigm}” ({condition}), {model} gives the options less than half of its probability "
                "for {n_low} of {n_all:item}, and {valid_mass:.1%} on average. There the shares say which option it "
                "prefers, and not what it would answer. Try another prompt, or more spellings of the options.",
                row,
                n_all=n_all,
                is_warning=True,
            )
        if row["n_lost"]:
            yield Statement(
                "Warning: in “{paradigm}” ({condition}), {model} gave no usable answer for {n_lost} of {n_all:item}. "
                "The shares leave those out, and they may not be like the rest.",
                row,
                n_all=n_all,
                is_warning=True,
            )
