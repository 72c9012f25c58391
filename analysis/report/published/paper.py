"""The association paper."""

from collections.abc import Callable, Iterator

from semlake.analysis.report.findings.associations import FULL_FITS
from semlake.analysis.report.published.claims import Claim, Outcome, Publication, by_setting
from semlake.analysis.report.rows import Source, defined, mean
from semlake.analysis.report.wording import number, percent


def _beats(winner: str, loser: str) -> Callable[[Source], Iterator[Outcome]]:
    def test(source: Source) -> Iterator[Outcome]:
        rows = source.rows(
            """
            select coalesce(a.condition, b.condition) as condition, a.r as winner, b.r as loser
            from rsa_means as a join rsa_means as b using (study, model, strategy)
            where study = $study and a.reference = $winner and b.reference = $loser
                and coalesce(a.condition = b.condition, true) and a.r is not null and b.r is not null
            order by all
            """,
            winner=winner,
            loser=loser,
        )
        for setting, same in by_setting(rows, "condition"):
            a, b = mean(same, "winner"), mean(same, "loser")
            yield Outcome(f"{number(a, 3)} against {number(b, 3)}", a > b, setting)

    return test


def _ridge_gains(source: Source) -> Iterator[Outcome]:
    for setting, same in by_setting(source.rows(FULL_FITS), "condition"):
        full, baseline = mean(same, "r2"), mean(same, "baseline")
        scored = any("scored_choice" in row["predictors"] for row in same)
        ours = f"{number(baseline, 3)} to {number(full, 3)}" + (", with scored choice" if scored else "")
        yield Outcome(ours, full > baseline, setting)


def _supersenses(source: Source) -> Iterator[Outcome]:
    rows = source.rows(
        """
        with per_model as (
            select condition, stratum, model, strategy, avg(fc.r - fa.r) as lead
            from rsa_strata as fc
            join rsa_strata as fa using (study, model, strategy, layer, condition, stratified_by, stratum)
            where study = $study and stratified_by = 'supersense'
                and fc.reference = 'forced_choice' and fa.reference = 'free_association'
            group by all
        )
        select condition, stratum, avg(lead) as lead from per_model where lead is not null
        group by all order by all
        """
    )
    for setting, same in by_setting(rows, "condition"):
        won = sum(row["lead"] > 0 for row in same)
        yield Outcome(f"{won} of {len(same)}", won >= 0.9 * len(same), setting)


def _reasking(source: Source) -> Iterator[Outcome]:
    rows = source.rows("select * from compliance where study = $study and paradigm = 'forced_choice' order by all")
    for setting, same in by_setting(rows, "condition"):
        if asked := defined(same, "initial_compliance"):
            first, last = mean(asked, "initial_compliance"), mean(asked, "final_compliance")
            yield Outcome(f"{percent(first)} to {percent(last)}", last >= 0.9, setting)
        else:
            last = mean(same, "final_compliance")
            yield Outcome(f"{percent(last)} finally; first attempts were not imported", last >= 0.9, setting)


def _cue_repeats(source: Source) -> Iterator[Outcome]:
    rows = source.rows("select * from association_quality where study = $study and reading = 'strict' order by all")
    for setting, same in by_setting(defined(rows, "cue_repeat_share"), "condition"):
        share = mean(same, "cue_repeat_share")
        yield Outcome(percent(share), share < 0.1, setting)


def _rsa_claim(finding: str, winner: str, loser: str, published: str) -> Claim:
    return Claim(finding, f"RSA {published}", "The first mean is higher.", _beats(winner, loser))


_FC = "forced_choice"


PUBLICATION = Publication(
    "Schiekiera, Zimmer, Roux, Pokutta and Günther (2026), “From Associations to Activations”, arXiv 2602.00628",
    "Our values are means over layers, then over the models and strategies that have both sides. These rules "
    "compare means and are not significance tests. Scored choice never stands in for forced choice.",
    (
        _rsa_claim("Forced choice beats free association", _FC, "free_association", "0.429 against 0.179"),
        _rsa_claim("Forced choice beats fastText", _FC, "fasttext", "0.429 against 0.198"),
        _rsa_claim("Forced choice beats BERT", _FC, "bert", "0.429 against 0.108"),
        _rsa_claim("The consensus beats forced choice", "consensus", _FC, "0.747 against 0.429"),
        Claim("Behaviour adds to the baseline", "R² 0.574 to 0.592", "Mean R² rises.", _ridge_gains),
        Claim("Forced choice leads in nearly all supersenses", "20 of 21", "In at least 90%.", _supersenses),
        Claim("Forced choice ends up compliant", "85.3% to 96.2%", "At least 90% finally.", _reasking),
        Claim("Free association seldom repeats the cue", "3.2%", "Under 10% of trials.", _cue_repeats),
    ),
)
