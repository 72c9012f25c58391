"""The association paper."""

from collections.abc import Callable, Iterator

from semlake.analysis.report.finding import gated
from semlake.analysis.report.gate import Evidence
from semlake.analysis.report.published.claims import Claim, Outcome, Publication, by_setting
from semlake.analysis.report.rows import Row, Rows, Source, defined, group, mean, select
from semlake.analysis.report.slots import say
from semlake.analysis.report.topics.ridge import doubt
from semlake.analysis.report.trust import admitted, undominated
from semlake.analysis.report.wording import forced, number, percent

Test = Callable[[Source], Iterator[Outcome]]
Describe = Callable[[list[Row]], tuple[str, bool]]
_FC, _FA = "forced_choice", "free_association"
_BOTH = ("model+winner+winner_condition", "model+loser+loser_condition")


def _judged(query: str, describe: Describe, n: str = "n_words", answers: tuple[str, ...] = _BOTH) -> Test:
    """Each row has a `lead`, with half the width of its interval as `margin`. A verdict needs a clear one."""
    evidence = Evidence("{model}", "lead", n=n, answers=answers, sign=0)
    query = f"select *, lead - margin as lead_low, lead + margin as lead_high from ({query}) order by all"

    def test(source: Source) -> Iterator[Outcome]:
        for setting, same in by_setting(admitted(source, query), "condition"):
            families, withheld = gated(source, evidence, same)
            if not families:
                yield Outcome(f"cannot be judged: {withheld[0].why}", None, setting)
                continue
            ours, holds = describe(rows := families[0])
            n_clear = sum(row["is_clear"] and (row["lead"] > 0) == holds for row in rows)
            cases = f"clear in {n_clear} of {len(rows)} cases" if n_clear else "not clear"
            yield Outcome(ours + f" ({cases})" * (n_clear < len(rows)), holds if n_clear else None, setting)

    return test


def _pairs(table: str, columns: str, winner: str, loser: str) -> str:
    """The two margins are added, which is wide enough however the two values err together."""
    return f"""
        select {columns}, coalesce(a.condition, b.condition) as condition, a.r as first, b.r as second,
            a.r - b.r as lead, a.r - a.r_low + b.r - b.r_low as margin,
            a.reference as winner, a.condition as winner_condition, b.reference as loser,
            b.condition as loser_condition, least(a.n_words, b.n_words) as n_words,
            coalesce(a.reason, b.reason) as reason
        from (from {table}) as a join (from {table}) as b using (study, {columns})
        where study = $study and a.reference = '{winner}' and b.reference = '{loser}'
            and coalesce(a.condition = b.condition, true)"""


def _beats(winner: str, loser: str) -> Test:
    # The two paradigms' difference has a paired interval, which is narrower.
    query = f"""
        select pairs.* replace (coalesce(difference - difference_low, margin) as margin)
        from ({_pairs("rsa_means", "model, strategy", winner, loser)}) as pairs
        left join (from rsa_differences where study = $study and layer is null and '{loser}' = '{_FA}')
            using (model, strategy, condition)"""

    def describe(rows: Rows) -> tuple[str, bool]:
        a, b = mean(rows, "first"), mean(rows, "second")
        return f"{number(a, 3)} against {number(b, 3)}", a > b

    return _judged(query, describe)


def _gains(features: str) -> str:
    columns = f"*, {doubt('regression_gains', 'paradigms')} as doubt"
    return select("regression_gains", columns, f"features = '{features}'")


def _ridge_gains() -> Test:
    def describe(rows: Rows) -> tuple[str, bool]:
        baseline, gain = mean(rows, "baseline_r2"), mean(rows, "lead")
        return f"{number(baseline, 3)} to {number(baseline + gain, 3)}", gain > 0

    query = f"select *, delta_r2 as lead, delta_r2 - delta_r2_low as margin from ({_gains('full')})"
    return _judged(query, describe, "n_test_words", ())


def _forced_choice_adds_more() -> Test:
    query = f"""
        select condition, model, strategy, a.delta_r2 as choice, b.delta_r2 as association,
            a.delta_r2 - if(b.delta_r2 < 0, 0, b.delta_r2) as lead,
            a.delta_r2 - a.delta_r2_low + b.delta_r2 - b.delta_r2_low as margin,
            a.n_test_words, coalesce(a.doubt, b.doubt) as doubt, coalesce(a.reason, b.reason) as reason
        from ({_gains(f"baseline+{_FC}")}) as a
        join ({_gains(f"baseline+{_FA}")}) as b using (condition, model, strategy)"""

    def describe(rows: Rows) -> tuple[str, bool]:
        gains = {column: mean(rows, column) for column in ("choice", "association")}
        holds = gains["choice"] > max(0, gains["association"])
        return say("ΔR² {choice:+.3f} against {association:+.3f}", gains), holds

    return _judged(query, describe, "n_test_words", ())


def _leads_in_strata(stratified_by: str, least_share: float) -> Test:
    by_layer = _pairs(undominated("rsa_strata"), "model, strategy, layer, stratified_by, stratum", _FC, _FA)
    query = f"""
        select condition, stratum, model, strategy, winner, winner_condition, loser, loser_condition,
            avg(lead) as lead, avg(margin) as margin, min(n_words) as n_words, min(reason) as reason
        from ({by_layer}) where stratified_by = '{stratified_by}'
        group by all"""

    def describe(rows: Rows) -> tuple[str, bool]:
        leads = [mean(same, "lead") > 0 for same in group(rows, "stratum").values()]
        return f"{sum(leads)} of {len(leads)}", sum(leads) >= least_share * len(leads)

    return _judged(query, describe)


def _of_enough_trials(source: Source, query: str, value: str) -> Iterator[tuple[str, list[Row]]]:
    families, _ = gated(source, Evidence("{model}", value, n="trials", unit="trial"), source.rows(query))
    return by_setting(families[0] if families else [], "condition")


def _reasking(source: Source) -> Iterator[Outcome]:
    query = select("compliance", where="paradigm = 'forced_choice'")
    for setting, same in _of_enough_trials(source, query, "final_compliance"):
        asked = defined(same, "initial_compliance")
        last, forced_share = mean(asked or same, "final_compliance"), mean(asked or same, "forced_share")
        if asked:
            ours = f"{percent(mean(asked, 'initial_compliance'))} to {percent(last)}"
        else:
            ours = f"{percent(last)} finally; first attempts were not imported"
        # The paper forced no answer, so a forced one cannot bear its finding out.
        held = True if last - forced_share >= 0.9 else None if last >= 0.9 else False
        yield Outcome(ours + forced(forced_share), held, setting)


def _cue_repeats(source: Source) -> Iterator[Outcome]:
    query = select("association_quality", where="reading = 'strict'")
    for setting, same in _of_enough_trials(source, query, "cue_repeat_share"):
        share = mean(same, "cue_repeat_share")
        yield Outcome(percent(share), share < 0.1, setting)


def _rsa_claim(finding: str, winner: str, loser: str, published: str) -> Claim:
    return Claim(finding, f"RSA {published}", "The first mean is higher.", _beats(winner, loser))


PUBLICATION = Publication(
    "Schiekiera, Zimmer, Roux, Pokutta and Günther (2026), “From Associations to Activations”, arXiv 2602.00628",
    "Our values are means over layers, then over the models and strategies that have both sides. A verdict on "
    "them needs a difference that is clear for at least one model, by its 95% interval. Scored choice never stands in "
    "for forced choice. Behaviour that is too noisy, and layers that a few dimensions dominate, are left out.",
    (
        _rsa_claim("Forced choice beats free association", _FC, _FA, "0.429 against 0.179"),
        _rsa_claim("Forced choice beats fastText", _FC, "fasttext", "0.429 against 0.198"),
        _rsa_claim("Forced choice beats BERT", _FC, "bert", "0.429 against 0.108"),
        _rsa_claim("The consensus beats forced choice", "consensus", _FC, "0.747 against 0.429"),
        Claim("Behaviour adds to the baseline", "R² 0.574 to 0.592", "Mean R² rises.", _ridge_gains()),
        Claim(
            "Especially forced choice adds to it",
            "More than free association does",
            "Its mean gain in R² is above 0, and the higher one.",
            _forced_choice_adds_more(),
        ),
        Claim(
            "Forced choice leads in nearly all supersenses",
            "20 of 21",
            "In at least 90%.",
            _leads_in_strata("supersense", 0.9),
        ),
        Claim(
            "Forced choice's lead does not depend on word frequency",
            "Checked within three frequency tertiles",
            "It leads in every tertile.",
            _leads_in_strata("frequency", 1),
        ),
        Claim(
            "Forced choice ends up compliant",
            "85.3% to 96.2%",
            "At least 90% finally, unforced.",
            _reasking,
        ),
        Claim("Free association seldom repeats the cue", "3.2%", "Under 10% of trials.", _cue_repeats),
    ),
)
