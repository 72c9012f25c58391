"""Who is served, from which lakes, and what is shown while a lake changes."""

import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from urllib.parse import urljoin, urlsplit

import pytest

from semlake.lake.errors import SemlakeError
from semlake.viewer.page import Page
from semlake.viewer.pages import PAGES
from support.buckets import machine, new_address, server  # noqa: F401
from support.viewing import STUDY, TOKEN, n_trials, serving

PEOPLE = {"model": "people", "paradigm": "free_association", "condition": "default"}


def test_nothing_is_shown_without_the_token_or_under_another_name(viewer):
    report = re.search(r'href="(reports/.+?)"', viewer.get().text)[1]
    for path in (*PAGES, report, "static/viewer.js", "?csv=studies"):
        refused = [viewer.client.get(f"{viewer.origin}/{start}{path}") for start in ("", "é/", f"{TOKEN}x/", "/")]
        for host in ("example.org", "127.0.0.1.example.org", "localhost@example.org"):
            refused.append(viewer.client.get(f"{viewer.origin}/{TOKEN}/{path}", headers={"Host": host}))
        assert {each.status_code for each in refused} == {403}
        assert not any(TOKEN in each.text or "script" in each.text for each in refused)
    tunnelled = viewer.client.get(viewer.at(), headers={"Host": "localhost:1234"})
    assert tunnelled.is_success and tunnelled.headers["Referrer-Policy"] == "no-referrer"
    for path in (report.replace("report.html", "%2e%2e/study.json"), "reports/é/report.html", "static/..%2Fpage.py"):
        assert viewer.client.get(f"{viewer.origin}/{TOKEN}/{path}").status_code == 404


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_the_command_imports_nothing_heavy_and_ends_cleanly(shared, viewer, tmp_path, ending):
    variables = {"TMPDIR": str(tmp_path), "PYTHONPROFILEIMPORTTIME": "1"}
    with shared.start("view", env=os.environ | variables) as command, ThreadPoolExecutor() as pool:
        errors = pool.submit(command.stderr.read)
        try:
            address = re.fullmatch(r"Open (http://127\.0\.0\.1:\d+/[\w-]{32}/)\n", command.stdout.readline())[1]
            for path in PAGES.keys() - {"layer"} if ending == signal.SIGINT else [""]:
                assert viewer.client.get(address + viewer.at(path).rpartition("/")[2]).is_success
            command.send_signal(ending)
            assert command.wait(30) in (0, 128 + ending)
        finally:
            command.kill()
    lines = errors.result().splitlines()
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "fastapi" in imported and imported.isdisjoint({"torch", "transformers", "prefect", "dbt"})
    assert [line for line in lines if line and not line.startswith("import time:")] == []
    assert list(tmp_path.iterdir()) == []


def test_a_port_that_is_taken_is_named(shared, viewer):
    with pytest.raises(SemlakeError, match="Leave --port out"):
        shared("view", "--port", urlsplit(viewer.origin).port)


def test_it_stays_right_while_the_lake_grows_is_built_and_is_removed(own, semlake_, tmp_path, monkeypatch):
    def people():
        return own.get("trials", **PEOPLE)

    def beside(*command):
        """Returns each number of trials that was shown meanwhile. No trial may lack its words."""
        with ThreadPoolExecutor() as pool:
            running, seen = pool.submit(semlake_, *command), set()
            while not running.done():
                seen.add(n_trials(answer := people()))
                assert answer.text.count('"answer"><mark') == (n_trials(answer) or 0)
                time.sleep(1)
        running.result()
        return seen

    before = n_trials(people())
    (more := tmp_path / "more.csv").write_text(
        "participant,cue,R1,R2,R3\nlate,dog,bone,cat,bark\nlate,cow,milk,hay,moo\n"
    )
    semlake_("import", "trials", more, "--study", STUDY, "--model", "people", "--paradigm", "free_association")
    assert n_trials(answer := people()) == before and "Run <code>semlake build</code>" in answer.text
    assert own.rows("", "studies")[0]["state"] == "out of date"
    assert "secret" in answer.text

    # A withdrawal takes the tables away, and builds them anew.
    assert beside("remove", STUDY, "--participant", "leaver", "--yes") <= {before, None, before + 1}
    assert n_trials(answer := people()) == before + 1
    assert "secret" not in answer.text and "out of date" not in answer.text
    assert "secret" not in own.get("words", word="dog", left="people").text

    rows = Page.rows

    def remove_after_one_query(page, query):
        monkeypatch.setattr(Page, "rows", rows)
        found = rows(page, query)
        semlake_("remove", STUDY, "--yes")
        return found

    monkeypatch.setattr(Page, "rows", remove_after_one_query)
    assert "It may have been removed" in people().text
    assert "<code>semlake run quickstart</code>" in own.get().text


def test_a_bucket_gives_the_pages_that_a_folder_does(shared, viewer, server, machine):  # noqa: F811
    shared("export", STUDY, address := new_address(), "--identified")
    stored = server.objects().list(prefix := address.rpartition("/")[2]).collect()
    with serving(address) as there:
        assert "reports/" in there.get().text
        for path in ("trials", "words", "text"):
            assert there.get(path, item="$x").raise_for_status().text == viewer.get(path, item="$x").text
    assert server.objects().list(prefix).collect() == stored != []


@pytest.mark.filterwarnings("ignore:.*another version of semlake")
@pytest.mark.parametrize("builds", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("release", "study"), [("format1", "words"), ("format2", "causal")])
def test_an_earlier_releases_lake_gives_right_pages_or_says_what_to_run(unpacked, semlake_, release, study, builds):
    def visit(viewer):
        """Follows the first link to each kind of page."""
        waiting, answers = {"compliance": viewer.at("compliance", study=study)}, {}
        while path := min(waiting.keys() - answers.keys(), default=None):
            answers[path] = viewer.client.get(waiting[path])
            for link, kind in re.findall(r'href="((\w+)\?[^"]+)"', answers[path].text):
                waiting.setdefault(kind, urljoin(waiting[path], unescape(link)))
        return answers

    shutil.copytree(unpacked / release / "lake", semlake_.lake)
    before = semlake_.files()
    with serving(semlake_.lake) as viewer:
        assert {row["study"]: row["state"] for row in viewer.rows("", "studies")}[study] != "running"
        for answer in visit(viewer).values():
            assert answer.is_success or "Run <code>semlake build</code>" in answer.text.partition('"status"')[2]
        assert semlake_.files() == before
        if not builds:
            return
        semlake_("build")
        answers = visit(viewer)
    assert all(each.is_success and "semlake build" not in each.text for each in answers.values())
    assert 'class="prompt"' in answers["trial"].text and "an earlier release did not" in answers["trial"].text
    series = [answers["trial"].url.params[name] for name in ("study", "model", "paradigm", "condition")]
    query = "select count(*) from trials where [study, model, paradigm, condition] = ? and not is_retest"
    assert n_trials(answers["trials"]) == semlake_.value(query, series)
