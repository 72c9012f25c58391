from types import SimpleNamespace

from semlake.analysis.report.topics import drift as topic
from semlake.analysis.steps.drift import LEVEL, Drift
from support.worlds import LITTLE, NOISE, world
from support.worlds.outside import TASK, responses


@world(topic.drift, names=["m-2027-03-02 has drifted", "those of m-2027-03-01"])
def drift(tables, rng, kind):
    n_runs = 3 if kind is LITTLE else 8
    runs, cues, words = responses(rng, 10, n_runs, kind is not NOISE)
    rows = {"is_later": runs >= n_runs, "run": runs % n_runs}
    rows |= {"cue": cues.astype(str).astype(object), "response": words.astype(str).astype(object)}
    found, _ = Drift._compare(SimpleNamespace(_asked_twice=lambda *_: []), rows, None, None, LEVEL)
    dates = {"model": "m-2027-03-02", "date": "2027-03-02", "other_model": "m-2027-03-01", "is_latest": True}
    tables.add("drift", TASK, dates, found, has_drifted=found["p_value"] and found["p_value"] <= LEVEL)
