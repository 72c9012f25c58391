"""`semlake audit`, on the answers of stand-in servers and on imports."""

import re
import shutil
from dataclasses import replace
from typing import get_args

import pytest

from semlake import SemlakeError
from semlake.flows.study.settings.file import Repair
from semlake.lake.store import Store
from support.models import WORDS
from support.servers import StandIn
from support.studies import Commands, write_study

HOSTILE = "[bold]\x1b[31m"
PARADIGMS = """
[free_association]
runs = 1
prompt = "words {n} {cue}"
[forced_choice]
candidates = 12
retest_cues = 0
max_new_tokens = 24
prompt = "pick {cue} from {candidates}"
corrective_prompt = "again {cue} from {candidates}\\nnot {answer}"
sampled_retries = 0
constrain = "last"
[paradigms.odd]
items = "triplets"
answer = "choice"
read = "text"
style = "chat"
sample = 4
runs = 1
prompt = "odd {c} {b} {a}"
"""


def answer(prompt, seed):
    task, *rest = prompt.replace(",", "").split()
    if task == "words" and rest[1] == WORDS[0]:
        return f"output: {rest[1]}, {HOSTILE}{'r' * 5000}"
    if task == "words":
        return f"output: 1. wave, 2. salt, 3. sand, 4. ship, 5. {rest[1]}ish"
    if task == "odd":
        return f"**{rest[0]}**"
    if task == "pick" or rest[0] == WORDS[0]:
        return f"no idea about {rest[0]}"
    return f"output: {rest[2].upper()}, {rest[3].upper()}"


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    """The commands on a study of two served models, and the prompts that those got."""
    folder = tmp_path_factory.mktemp("audit")
    with StandIn(answer) as server:
        served = f'backend = "http", base_url = "{server.url}"'
        models = [
            f'{{id = "m", label = "one", {served}}}',
            f'{{id = "m", label = "two", system_prompt = "Be brief.", {served}}}',
        ]
        run = Commands(folder / "lake")
        run("collect", write_study(folder / "s.toml", models, PARADIGMS, top='reask_on = "repaired"'))
    (folder / "t.csv").write_text(
        "trial_id,input,candidates,output\n"
        + f'7,{WORDS[0]},"{", ".join(WORDS[1:5])}","output: {WORDS[1].upper()}, {WORDS[2]}"\n'
    )
    run("import", "trials", folder / "t.csv", "--study", "tiny", "--model", "people", "--paradigm", "forced_choice")
    return run, {request["messages"][-1]["content"] for request in server.requests}


def section(output, title):
    """Returns the cells of each row."""
    rows = output.split(f"\n{title}\n")[1].split("\n\n")[0].split("─\n")[1]
    return [re.split(r"  +", line.strip()) for line in rows.splitlines()]


def samples(output):
    """Returns each answer's title, and its texts by their labels."""
    found = {}
    for block in output.strip().split("\n\n"):
        title, *lines = block.split("\n")
        texts = found[title] = {}
        for line in lines:
            own, text = line[:8].strip(), line[11:]
            if own:
                texts[label := own] = text
            else:
                texts[label] += f"\n{text}"
    return found


def test_the_audit_pools_the_models_without_the_imports_and_marks_what_was_forced(asked):
    rows = [row[1:] for row in section(asked[0]("audit", "tiny"), "Compliance") if row[0] == "forced_choice"]
    # Only the 2 trials of the first cue fail twice, and are then forced.
    assert rows == [
        ["one", "48", "0.0", "4.2", "100.0", "4.2"],
        ["two", "48", "0.0", "4.2", "100.0", "4.2"],
        ["all models", "96", "0.0", "4.2", "100.0", "4.2"],
        ["people", "1", "-", "0.0", "100.0", "0.0"],
    ]


def test_the_audit_shows_a_response_that_most_cues_get(asked):
    rows = section(asked[0]("audit", "tiny"), "Commonest counted responses")
    own = [[row[2], row[3], *row[5:]] for row in rows if row[:2] == ["free_association", "one"]]
    assert own == [[word, "23", "95.8", "100.0"] for word in ("salt", "sand", "ship")]


def test_a_sample_has_the_prompts_that_the_server_got(asked):
    run, prompts = asked
    found = samples(run("audit", "tiny", "--sample", 1000))
    assert len(found) == run.value(
        "select count(distinct (model, trial_id)) from responses where repair is not null and not is_retest"
    )
    [imported] = (texts for title, texts in found.items() if "people" in title)
    assert "prompt" not in imported and imported["cue"] == WORDS[0]
    assert (
        imported["strict"]
        == f"'{WORDS[1].upper()}' (rejected: not_a_candidate), '{WORDS[2]}'; fails as not_a_candidate"
    )
    assert (imported["repaired"], imported["rule"]) == (f"'{WORDS[1]}', '{WORDS[2]}'; complies", "letter_case")
    shown = {texts["prompt"] for texts in found.values() if texts is not imported}
    assert shown <= prompts and {prompt.split()[0] for prompt in shown} == {"words", "again", "odd"}
    assert all(texts.get("system") == ("Be brief." if ": two," in title else None) for title, texts in found.items())


def test_a_sample_repeats_and_grows_by_adding(asked):
    def drawn(n):
        return {title.partition(": ")[2] for title in samples(asked[0]("audit", "tiny", "--sample", n))}

    assert len(few := drawn(3)) == 3 and few == drawn(3) and few < drawn(40)


def test_a_rule_picks_its_answers_and_an_unknown_one_is_refused(asked):
    run = asked[0]
    found = samples(run("audit", "tiny", "--rule", "cue"))
    assert len(found) == 2 and all("(rejected: cue)" in texts["strict"] for texts in found.values())
    # The strict reading ends a numbered list at its first full stop.
    assert len(samples(run("audit", "tiny", "--rule", "too_few_words", "--sample", 100))) == 2 * len(WORDS)
    with pytest.raises(SemlakeError, match=r"'cues'\. They are: .*\bcue, .*not_a_candidate"):
        run("audit", "tiny", "--rule", "cues")
    for rule in (*get_args(Repair), "too_long"):
        assert run("audit", "tiny", "--rule", rule, "--sample", 1)


@pytest.mark.parametrize("options", [(), ("--rule", "cue")])
def test_a_long_and_hostile_answer_is_shown_as_short_text(asked, options, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    output = asked[0]("audit", "tiny", *options)
    assert "[bold]\\x1b[31" in output and "\x1b" not in output and "r" * 400 not in output


def test_the_audit_and_the_methods_name_the_rules_that_a_study_skips(asked, semlake_):
    shutil.copytree(asked[0].lake, semlake_.lake)
    assert "skip" not in semlake_("methods", "tiny")
    Store(semlake_.lake).update_study("tiny", lambda old: replace(old, skip_repairs=["numbering_or_bullets"]))
    assert "It skips these repair rules: numbering_or_bullets." in " ".join(semlake_("audit", "tiny").split())
    assert "skipped these rules: `numbering_or_bullets`." in semlake_("methods", "tiny")
