"""A study's language reaches the warnings, the collector's judge and the tables."""

from dataclasses import replace

import pytest

from semlake import SemlakeError
from semlake.flows.planning import preflight
from semlake.flows.planning.plan import make_plan
from semlake.flows.study.language import english_prompt_warnings
from semlake.flows.study.settings.file import StudyFile
from semlake.flows.tables import build
from semlake.flows.tables.reading import Reading
from semlake.lake.store import Store
from support.models import WORDS

OWN = {"prompt": "{cue} {candidates}"}


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"language": "en-GB", "free_association": {}}, None),
        ({"free_association": OWN}, None),
        ({"free_association": {}, "scored_choice": {}}, "free_association.prompt, scored_choice.prompt"),
        ({"forced_choice": OWN}, "forced_choice.corrective_prompt"),
        ({"forced_choice": OWN | {"greedy_retries": 0, "sampled_retries": 0}}, None),
        ({"states": {"strategies": ["meaning", "task_fa"]}}, "states.meaning_frame, free_association.prompt"),
        ({"states": {"strategies": ["meaning", "isolated"], "meaning_frame": "Was ist {word}?"}}, None),
    ],
)
def test_english_prompts_in_another_language_are_named(settings, named):
    study = {"name": "s", "language": "de", "models": [{"id": "m"}], "vocabulary": {"words": WORDS}} | settings
    warnings = english_prompt_warnings(StudyFile.model_validate(study))
    assert [warning.partition("language, set ")[2] for warning in warnings] == [f"{named}."] * bool(named)


def test_trials_of_one_paradigm_are_asked_again_by_one_language(tmp_path, models):
    choice = {"style": "few_shot", "candidates": 6, "sampled_retries": 0, "max_new_tokens": 2, "retest_cues": 0}
    study = {"name": "s", "models": [str(models["llama"])], "vocabulary": {"words": WORDS[:10]}}
    store, warnings = Store(tmp_path / "lake"), []
    [job] = make_plan(study | {"forced_choice": choice}, store).select()
    job.run(lambda _: None)

    preflight.inspect(make_plan(study | {"forced_choice": choice, "language": "de"}, store), [], warnings.append)
    more = study | {"forced_choice": choice | {"shuffles": 2}}
    preflight.inspect(make_plan(more | {"keep_case": True, "non_answers": ["none"]}, store), [], warnings.append)
    assert not warnings
    with pytest.raises(SemlakeError, match="collected with language = 'en'"):
        preflight.inspect(make_plan(more | {"language": "de"}, store), [], warnings.append)


def test_dbt_reads_answers_by_the_settings_of_their_study(semlake_, tmp_path):
    hostile = "{{ x }} ') drop"
    (tmp_path / "a.csv").write_text(f'run,cue,output\n0,Suppe,"Essen, essen, {hostile}, Salz und Brot"\n')
    semlake_("import", "trials", tmp_path / "a.csv", "--study", "s", "--model", "m", "--paradigm", "free_association")
    settings = {"language": "de-AT", "keep_case": True, "non_answers": [hostile]}
    Store(semlake_.lake).update_study("s", lambda description: replace(description, **settings))
    semlake_("build")
    query = (
        "select coalesce(reject_reason, response), repair from responses where reading = 'repaired' order by position"
    )
    assert semlake_.rows(query) == [
        *[("Essen", None), ("essen", None), ("non_answer", None)],
        *[("Salz", "separator"), ("Brot", "separator")],
    ]


def test_studies_with_other_settings_are_built_apart():
    readings = [None, Reading(), Reading(), Reading("de"), None]
    units = [build.Unit((str(number),), (), None, reading=reading) for number, reading in enumerate(readings)]
    assert list(build._batches(units)) == [units[:3], units[3:]]
