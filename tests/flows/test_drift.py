"""A hosted model that is asked on several dates, behind a stand-in on loopback."""

import os
import random
import time
import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy import stats

from semlake import SemlakeError
from semlake.analysis.stats.divergence import divergence_by_cue, divergence_test, equality_test
from semlake.analysis.steps.drift import LEVEL
from semlake.flows.planning.plan import make_plan
from semlake.lake.store import Store
from support.models import WORDS
from support.servers import Watched, watching
from support.studies import write_study

N = int(os.environ.get("SEMLAKE_SIMULATIONS", 60))
DATES = ["2027-03-01", "2027-03-02", "2027-03-03"]


def test_only_the_date_whose_answers_changed_is_flagged(semlake_, tmp_path, monkeypatch, prefect, prefect_url, capsys):
    import httpx

    with Watched() as server:
        study = watching(tmp_path / "s.toml", server)
        for date in DATES[:2]:
            monkeypatch.setenv("SEMLAKE_DATE", date)
            semlake_("collect", study)
        assert "No drift was detected" in semlake_("drift", "tiny", "--fail-on-drift")
        server.requests.clear()
        assert "Nothing is left" in semlake_("collect", study)
        assert server.requests == []
        monkeypatch.setenv("SEMLAKE_DATE", DATES[2])
        server.changed = WORDS[:9]
        server.filtered = WORDS[-1]
        assert "hosted-2027-03-03 has drifted" in semlake_("run", study, "--fail-on-drift", status=3)
    assert "does not name" not in capsys.readouterr().err
    found = semlake_.rows(
        "select date, paradigm, count(*), bool_or(has_drifted), "
        "bool_and(has_drifted) from drift group by all order by all"
    )
    assert found == [
        (date, paradigm, n, n == 2, n == 2)
        for n, date in enumerate(DATES[1:], 1)
        for paradigm in ("free_association", "size")
    ]
    moved = semlake_.rows("select cue from drift_cues where date = ? and paradigm = 'free_association'", DATES[2])
    assert {cue for (cue,) in moved} == {*server.changed, server.filtered}
    assert "dog" in semlake_("drift", "tiny", "--fail-on-drift", status=3)
    assert semlake_.rows("select distinct family from models") == [("hosted",)]
    assert semlake_.rows(
        "select distinct failure_reason, repaired_failure_reason from attempts where finish_reason = 'content_filter'"
    ) == [("content_filter", "content_filter")]

    query = "select distinct server_model, fingerprint from server_replies where server_model is not null order by all"
    assert semlake_.rows(query) == [("m-1", "fp_0"), ("m-1", "fp_9")]
    assert semlake_.value("select count(*) from server_replies") == semlake_.value("select count(*) from attempts")
    assert datetime.now(UTC).replace(tzinfo=None) - semlake_.value(
        "select min(answered_at) from server_replies"
    ) < timedelta(hours=1)
    assert 'id="exhibit-drift-by-day"' in (semlake_.lake / "reports/tiny/report.html").read_text()

    wanted, deadline = {"filter": {"event": {"name": ["semlake.drift.detected"]}}}, time.monotonic() + 30
    while not (events := httpx.post(f"{prefect_url}/events/filter", json=wanted).json()["events"]):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert [event["payload"]["model"] for event in events] == ["hosted-2027-03-03"]


def test_a_date_with_no_answers_hides_no_drift(semlake_, tmp_path, monkeypatch):
    with Watched() as server:
        study = watching(tmp_path / "s.toml", server)
        for date in DATES[:2]:
            monkeypatch.setenv("SEMLAKE_DATE", date)
            semlake_("collect", study)
            server.changed = WORDS[:9]
        monkeypatch.setenv("SEMLAKE_DATE", DATES[2])
        server.credit = 0
        with pytest.raises(SemlakeError, match="no credit"):
            semlake_("collect", study)
    said = semlake_("drift", "tiny", "--fail-on-drift", status=3)
    assert "hosted-2027-03-03 has no answers" in said and "hosted-2027-03-02 has drifted" in said


def test_a_run_that_fails_keeps_its_paid_answers_and_after_midnight_finishes_its_own_date(
    semlake_, tmp_path, monkeypatch
):
    monkeypatch.setenv("SEMLAKE_DATE", DATES[0])
    with Watched() as server:
        study = watching(tmp_path / "s.toml", server)
        planned = semlake_("plan", study)
        assert "No key goes to 127.0.0.1. If it needs one, put it in $SEMLAKE_KEY_127_0_0_1." in planned
        assert planned.partition("hosted-2027-03-01")[2].split()[0] == str(24 * 8 + 24 + 24)
        server.credit = 100
        with pytest.raises(SemlakeError, match="no credit"):
            semlake_("collect", study)
        server.credit = 1000
        monkeypatch.setenv("SEMLAKE_DATE", DATES[2])
        assert make_plan(study, Store(semlake_.lake)).study.settings.models[0].date == DATES[2]
        monkeypatch.setenv("SEMLAKE_DATE", DATES[1])
        semlake_("collect", study, "--model", "hosted-{date}")
    assert server.n_paid == 24 * 8 + 24 + 24
    assert {shard.key["model"] for shard in Store(semlake_.lake).shards("attempts")} == {"hosted-2027-03-01"}
    assert not any(path.is_file() for path in (semlake_.lake / "tmp/answers").rglob("*"))
    assert make_plan(study, Store(semlake_.lake)).study.settings.models[0].label == "hosted-2027-03-02"
    study.write_text(study.read_text().replace('id = "m"', 'id = "other"'))
    with pytest.raises(SemlakeError, match="id has changed"):
        make_plan(study, Store(semlake_.lake))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('backend = "http", extra_fields = {seed = 1}', "cannot set 'seed'"),
        ("extra_fields = {a = 1}", "need backend"),
    ],
)
def test_extra_fields_cannot_replace_the_studys_own(semlake_, tmp_path, fields, message):
    with pytest.raises(SemlakeError, match=message):
        semlake_("plan", write_study(tmp_path / "s.toml", [f'{{id = "m", {fields}}}']))


def flagged_share(name, p_value):
    """Each simulated date meets the first and the latest before it."""
    flagged = [min(p_value(np.random.default_rng(seed), seed)) <= LEVEL for seed in range(N)]
    print(f"\n{name}: {sum(flagged)} of {N} unchanged dates flagged")
    assert sum(flagged) <= stats.binom.ppf(0.999, N, 0.01)


def test_about_1_in_100_unchanged_dates_is_flagged_when_sampling():
    runs, cues = np.indices((16, 20, 3)).reshape(3, -1)[:2]

    def p_values(rng, seed):
        today, *earlier = np.minimum(rng.geometric(0.3, (3, len(runs) // 2)), 8)
        return [
            divergence_test(runs, cues, np.concatenate([today, each]), np.arange(16) < 8, 999, seed)[1]
            for each in earlier
        ]

    flagged_share("sampled", p_values)


def test_about_1_in_100_unchanged_dates_is_flagged_when_greedy():
    def p_values(rng, seed):
        today, *earlier = rng.random((3, 200, 2)) < rng.random((200, 1)) / 3
        return [equality_test(np.hstack([today, each]), 999, seed)[2] for each in earlier]

    flagged_share("greedy", p_values)


def test_each_cues_divergence_is_scipys():
    from scipy.spatial.distance import jensenshannon

    rng = random.Random(0)
    cues, responses, sides = np.array([[n % 3, rng.randrange(5), n % 2] for n in range(90)]).T
    counts = [
        [np.bincount(responses[(cues == cue) & (sides == side)], minlength=5) for side in (0, 1)] for cue in range(3)
    ]
    assert divergence_by_cue(cues, responses, sides == 1) == pytest.approx(
        [jensenshannon(*each, 2) ** 2 for each in counts]
    )


def test_one_long_answer_costs_only_its_own_room(semlake_, tmp_path, monkeypatch):
    """The strict reading counts a word of any length."""
    long_word = "r" * 50_000
    with Watched() as server:
        study = watching(tmp_path / "s.toml", server)
        study.write_text('count_with = "strict"\n' + study.read_text())
        usual = server.answer
        for date in DATES[:2]:
            monkeypatch.setenv("SEMLAKE_DATE", date)
            semlake_("collect", study)
            server.answer = lambda prompt, seed: long_word if prompt == f"words {WORDS[0]}" else usual(prompt, seed)
    semlake_("build")
    tracemalloc.start()
    semlake_("analyze", "tiny")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # With the longest one's room, the 1,900 responses would take 380 MB.
    assert peak < 100e6
    [(cue, after)] = semlake_.rows("select cue, after from drift_cues where divergence > 0.99")
    assert (cue, after) == (WORDS[0], "r" * 39 + "…")
