"""The association paper."""

from collections.abc import Callable, Iterator

from semlake.analysis.report.published.claims import Claim, Outcome, Publication, by_setting
from semlake.analysis.report.rows import Row, Rows, Source, averaged, defined, group, mean, where
from semlake.analysis.report.slots import say
from semlake.analysis.report.trust import are_reliable, is_reliable, sound_fits
from semlake.analysis.report.wording import forced, number, percent

Test = Callable[[Source], Iterator[Outcome]]
_FC, _FA = "forced_choice", "free_association"


def _judged(rows: Rows, judge: Callable[[list[Row]], tuple[str, bool]]) -> Iterator[Outcome]:
    """Yields one outcome for each condition, from those of its rows that are sound."""
    for setting, same in by_setting(defined(rows, "is_sound"), "condition"):
        if sound := where(same, is_sound=True):
            yield Outcome(*judge(sound), setting)
        else:
            yield Outcome(
                "too noisy to judge: the behaviour is unreliable, or too few words were held out", None, setting
            )


def _beats(winner: str, loser: str) -> Test:
    query = f"""
        select coalesce(a.condition, b.condition) as condition, a.r as winner, b.r as loser,
            {is_reliable("a.reference", "a.model", "a.condition")}
            and {is_reliable("b.reference", "b.model", "b.condition")} as is_sound
        from rsa_means as a join rsa_means as b using (study, model, strategy)
        where study = $study and a.reference = $winner and b.reference = $loser
            and coalesce(a.condition = b.condition, true) and a.r is not null and b.r is not null
        order by all
        """

    def judge(rows: Rows) -> tuple[str, bool]:
        a, b = mean(rows, "winner"), mean(rows, "loser")
        return f"{number(a, 3)} against {number(b, 3)}", a > b

    return lambda source: _judged(source.rows(query, winner=winner, loser=loser), judge)


def _ridge_gains(source: Source) -> Iterator[Outcome]:
    def judge(rows: Rows) -> tuple[str, bool]:
        full, baseline = mean(rows, "r2"), mean(rows, "baseline")
        return f"{number(baseline, 3)} to {number(full, 3)}", full > baseline

    return _judged(source.rows(sound_fits("full")), judge)


def _forced_choice_adds_more(source: Source) -> Iterator[Outcome]:
    query = f"""
        select condition, fc.delta_r2 as choice, fa.delta_r2 as association, fc.is_sound and fa.is_sound as is_sound
        from ({sound_fits(f"baseline+{_FC}")}) as fc
        join ({sound_fits(f"baseline+{_FA}")}) as fa using (condition, model, strategy)
        order by all"""

    def judge(rows: Rows) -> tuple[str, bool]:
        gains = averaged(rows, "choice", "association")
        return say("ΔR² {choice:+.3f} against {association:+.3f}", gains), gains["choice"] > max(
            0, gains["association"]
        )

    return _judged(source.rows(query), judge)


def _leads_in_strata(stratified_by: str, least_share: float) -> Test:
    query = f"""
        select condition, stratum, model, strategy, avg(fc.r - fa.r) as lead,
            bool_and({are_reliable(_FC, _FA)}) as is_sound
        from rsa_strata as fc
        join rsa_strata as fa using (study, model, strategy, layer, condition, stratified_by, stratum)
        where study = $study and stratified_by = $by and fc.reference = '{_FC}' and fa.reference = '{_FA}'
        group by all having lead is not null order by all"""

    def judge(rows: Rows) -> tuple[str, bool]:
        leads = [mean(same, "lead") > 0 for same in group(rows, "stratum").values()]
        return f"{sum(leads)} of {len(leads)}", sum(leads) >= least_share * len(leads)

    return lambda source: _judged(source.rows(query, by=stratified_by), judge)


def _reasking(source: Source) -> Iterator[Outcome]:
    rows = source.rows("select * from compliance where study = $study and paradigm = 'forced_choice' order by all")
    for setting, same in by_setting(rows, "condition"):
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
    rows = source.rows("select * from association_quality where study = $study and reading = 'strict' order by all")
    for setting, same in by_setting(defined(rows, "cue_repeat_share"), "condition"):
        share = mean(same, "cue_repeat_share")
        yield Outcome(percent(share), share < 0.1, setting)


def _rsa_claim(finding: str, winner: str, loser: str, published: str) -> Claim:
    return Claim(finding, f"RSA {published}", "The first mean is higher.", _beats(winner, loser))


PUBLICATION = Publication(
    "Schiekiera, Zimmer, Roux, Pokutta and Günther (2026), “From Associations to Activations”, arXiv 2602.00628",
    "Our values are means over layers, then over the models and strategies that have both sides. These rules "
    "compare means and are not significance tests. Scored choice never stands in for forced choice, "
    "and behaviour that is too noisy is left out.",
    (
        _rsa_claim("Forced choice beats free association", _FC, _FA, "0.429 against 0.179"),
        _rsa_claim("Forced choice beats fastText", _FC, "fasttext", "0.429 against 0.198"),
        _rsa_claim("Forced choice beats BERT", _FC, "bert", "0.429 against 0.108"),
        _rsa_claim("The consensus beats forced choice", "consensus", _FC, "0.747 against 0.429"),
        Claim("Behaviour adds to the baseline", "R² 0.574 to 0.592", "Mean R² rises.", _ridge_gains),
        Claim(
            "Especially forced choice adds to it",
            "More than free association does",
            "Its mean gain in R² is above 0, and the higher one.",
            _forced_choice_adds_more,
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
