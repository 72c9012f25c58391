"""Every page in a real browser, set against the tables."""

import csv
import io
import shutil
import time
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

import semlake
from semlake.analysis.report.wording import number, percent
from semlake.lake import runs
from semlake.lake.export import printable, to_csv
from semlake.lake.store import Store
from semlake.viewer.pages import PAGES, words
from support.viewing import ALARM, HOSTILE, MODEL, STUDY, said, texts

OUTCOMES = {
    None: lambda trial: True,
    "failed at first": lambda trial: trial["is_initially_compliant"] is False,
    "failed strictly": lambda trial: not trial["is_compliant"],
    "failed with repairs": lambda trial: not trial["is_repaired_compliant"],
    "forced": lambda trial: trial["is_forced"],
}
ADDRESSES = "links => links.map(link => link.href)"
CELLS = "rows => rows.map(row => [...row.cells].map(cell => [cell.textContent, cell.querySelector('a')?.href]))"
PAIRS = """lists => lists.map(list => [...list.querySelectorAll('small')].map(
    value => [value.parentNode.firstChild.textContent.trim(), value.textContent]))"""
# Each text's colour is set against the backgrounds behind it, by the formula of WCAG.
FAINT_TEXTS = """() => {
    const parts = colour => [...colour.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
    const behind = node => {
        if (!node) return [255, 255, 255];
        const [r, g, b, alpha] = parts(getComputedStyle(node).backgroundColor), under = behind(node.parentElement);
        return [r, g, b].map((value, place) => alpha * value + (1 - alpha) * under[place]);
    };
    const light = rgb => [0.2126, 0.7152, 0.0722].reduce((sum, weight, place) => sum + weight * (
        rgb[place] <= 10 ? rgb[place] / 3294.6 : ((rgb[place] / 255 + 0.055) / 1.055) ** 2.4), 0.05);
    return [...document.querySelectorAll('body *')].filter(node => {
        const hasText = [...node.childNodes].some(child => child.nodeType == 3 && child.data.trim());
        const ratio = light(parts(getComputedStyle(node).color)) / light(behind(node));
        return hasText && node.checkVisibility() && Math.max(ratio, 1 / ratio) < 4.5;
    }).map(node => node.outerHTML.slice(0, 80));
}"""


def state_of(address):
    return dict(parse_qsl(urlsplit(address).query))


def series_of(row):
    return {name: row[name] for name in ("model", "paradigm", "condition")}


def having(rows, **values):
    return [row for row in rows if values.items() <= row.items()]


def listed(tab):
    """Returns the ids of the list's trials, from all of its pages."""
    ids = [state_of(each)["trial"] for each in tab.locator(".trials a").evaluate_all(ADDRESSES)]
    for later in tab.locator("[rel=next]").evaluate_all(ADDRESSES):
        tab.goto(later)
        ids += listed(tab)
    return ids


def nearest(lake, model, source, word, layer=None):
    row = lake.similarity(STUDY, model, source, layer=layer)[word].drop(word).dropna()
    row = row if layer is not None else row[row > 0]
    best = row.round(7).sort_values(ascending=False, kind="stable").index[: words.N_NEIGHBORS]
    return [[other, number(row[other])] for other in best]


@pytest.fixture(scope="module")
def table(lake):
    names = "trials attempts responses counts word_surprisals item_choices".split()
    return {name: lake.sql(f"from {name}").to_arrow_table().to_pylist() for name in names}


@pytest.fixture(scope="module")
def pages(viewer, table):
    retried = having(table["attempts"], cue="<script>", attempt=2)[0]
    states = {
        "trials": {"model": MODEL, "paradigm": "free_association", "text": "<"},
        "trial": series_of(retried) | {"trial": retried["trial_id"]},
        "words": {"word": "'); drop", "left": MODEL, "right": "people"},
        "layer": {"word": "$x", "model": MODEL, "strategy": "meaning", "layer": 1},
        "text": {"item": "{{ x }}"},
    }
    return {path: viewer.at(path, **states.get(path, {})) for path in PAGES}


@pytest.mark.parametrize("path", PAGES)
def test_a_page_keeps_text_as_text_gives_its_rows_and_suits_every_reader(tab, viewer, lake, pages, path):
    assert tab.goto(pages[path]).ok
    assert texts(tab, ".note, .incomplete") == []
    assert texts(tab, "nav strong" if path else "h2") == [STUDY]
    assert tab.locator("body script, img, i, b").count() == 0
    shown = {"": ALARM, "compliance": ALARM, "trials": ALARM, "trial": "Be <b>.", "texts": ALARM, "text": "<img"}
    assert shown.get(path, state_of(pages[path]).get("word")) in said(tab)

    queries, downloads = texts(tab, ".source code"), tab.locator(".source a").evaluate_all(ADDRESSES)
    assert queries
    for query, download in zip(queries, downloads, strict=True):
        rows = list(csv.reader(io.StringIO(text := viewer.client.get(download).text, newline="")))
        assert text == to_csv(printable(lake.sql(query))) and len(rows) > 1
        assert not any(cell.startswith("=") for row in rows for cell in row)

    tab.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    tab.set_viewport_size({"width": 375, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    heats = "".join(f"<span class=heat{level}>word<small>1</small></span>" for level in range(6))
    tab.evaluate("heats => document.querySelector('.surprisals')?.insertAdjacentHTML('beforeend', heats)", heats)
    for scheme, paper in {"light": "rgb(255, 255, 255)", "dark": "rgb(21, 25, 29)"}.items():
        tab.emulate_media(color_scheme=scheme)
        assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == paper
        assert tab.evaluate(FAINT_TEXTS) == []


def test_a_study_leads_to_its_report_and_its_files(tab, viewer, shared):
    tab.goto(viewer.at())
    assert texts(tab, ".badge") == ["current"] and all(each in said(tab) for each in (MODEL, "gpt2", "people"))
    tab.goto(tab.locator("a[href^=reports]").evaluate_all(ADDRESSES)[0])
    assert STUDY in said(tab, "header")
    files = [each for each in tab.locator("a[href^=figures]").evaluate_all(ADDRESSES) if each.endswith(".csv")]
    [stored] = shared.lake.rglob(files[0].rpartition("/")[2])
    assert viewer.client.get(files[0]).content == stored.read_bytes()
    others = tab.locator("a[href]:not([href^='#'], [href^=http])").evaluate_all(ADDRESSES)
    assert [each for each in others if viewer.client.get(each).status_code != 200] == []


@pytest.mark.parametrize("follows_all", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_each_count_is_the_tables_and_leads_to_just_its_trials(tab, viewer, table, follows_all):
    tab.goto(viewer.at("compliance"))
    trials, expected = having(table["trials"], is_retest=False), {}
    rows = tab.locator("#compliance tbody tr").evaluate_all(CELLS)
    assert len(rows) == 5
    for _, _, *cells in rows:
        own = having(trials, **series_of(state_of(cells[0][1])))
        for (text, link), holds in zip(cells, OUTCOMES.values(), strict=True):
            ids = [trial["trial_id"] for trial in own if holds(trial)]
            assert text.split()[0].replace("–", "0") == str(len(ids)) and bool(link) == bool(ids)
            expected |= {link: (ids, "")} if link else {}
    responses = [row for row in having(table["responses"], is_retest=False) if row["repair"] or row["reject_reason"]]
    n_words = 0
    for _, (what, _), (rule, _), (n, link), _ in tab.locator(".repairs tbody tr").evaluate_all(CELLS):
        own = having(responses, reading="strict" if "strictly" in what else "repaired", **series_of(state_of(link)))
        ids = [row["trial_id"] for row in own if row["repair" if what == "repaired" else "reject_reason"] == rule]
        assert n == str(len(ids))
        expected[link], n_words = (sorted(set(ids)), f" {n} word"), n_words + len(ids)
    assert n_words == len(responses)

    kinds = set()
    for link, (ids, tally) in expected.items():
        state = state_of(link)
        if (kind := (*state, state.get("outcome"), state.get("reading"), len(ids) > 50)) in kinds and not follows_all:
            continue
        kinds.add(kind)
        tab.goto(link)
        assert f"leave {len(ids)} trial" in said(tab, "#totals") and tally in said(tab, "#totals")
        assert sorted(listed(tab)) == sorted(ids)
    assert {"rule", "reason", "forced", "strict", True} <= {part for kind in kinds for part in kind}


@pytest.mark.parametrize(
    ("state", "holds"),
    [
        ({"cue": "'); drop"}, lambda row: row["cue"] == "'); drop"),
        ({"cue": " DOG"}, lambda row: row["cue"] == "dog"),
        ({"text": "{{ X }}", "query": "", "self": "unknown"}, lambda row: "{{ x }}" in row["output"]),
        ({"failure": "unreadable", "reading": "strict"}, lambda row: row["failure_reason"] == "unreadable"),
        ({"paradigm": "odd", "cue": "$x"}, lambda row: "$x" in row["candidates"]),
        ({"paradigm": "written", "cue": "yes"}, lambda row: row["item"] == "yes"),
    ],
    ids=lambda each: "-".join(each) if isinstance(each, dict) else "",
)
def test_a_filter_keeps_just_its_trials(viewer, table, state, holds):
    state = {"model": MODEL, "paradigm": "free_association", "condition": "default"} | state
    ids = sorted(row["trial_id"] for row in having(table["attempts"], is_final=True, **series_of(state)) if holds(row))
    assert sorted(row["trial_id"] for row in viewer.rows("trials", "trials", **state)) == ids != []


def test_a_sample_is_in_its_address(tab, viewer):
    tab.goto(viewer.at("trials", model=MODEL, paradigm="free_association"))
    with tab.expect_navigation():
        tab.press("[name=sample]", "Enter")
    same, following = (
        [row["trial_id"] for row in viewer.rows("trials", "trials", **state_of(tab.url) | state)]
        for state in ({}, {"sample": tab.get_attribute("[name=sample]", "value")})
    )
    assert listed(tab) == same and len(set(same)) == 30 and set(same) != set(following)


def test_a_model_that_lacks_the_chosen_task_and_rule_is_no_dead_end(tab, viewer):
    tab.goto(viewer.at("trials", model=MODEL, paradigm="forced_choice", rule="numbering_or_bullets"))
    tab.fill("[name=cue]", "dog")
    tab.select_option("[name=model]", "people")
    with tab.expect_navigation():
        tab.click("button")
    assert len(listed(tab)) == 3 and tab.input_value("[name=paradigm]") == "free_association"
    assert all(each in said(tab, ".incomplete") for each in ("forced_choice", "numbering_or_bullets"))
    assert viewer.client.get(f"{tab.url}&csv=trials").status_code == 404


@pytest.mark.parametrize("paradigm", ["forced_choice", "free_association", "odd", "written"])
def test_a_trial_shows_what_the_model_was_given_and_how_it_was_read(tab, viewer, table, given, paradigm):
    trial = max(having(table["trials"], model=MODEL, paradigm=paradigm), key=lambda row: (row["attempts"], row["run"]))
    attempts = sorted(having(table["attempts"], trial_id=trial["trial_id"]), key=lambda row: row["attempt"])
    assert len(attempts) == {"forced_choice": 4, "free_association": 1}.get(paradigm, 2)
    tab.goto(viewer.at("trial", trial=trial["trial_id"], **series_of(trial)))
    start = "" if paradigm in ("forced_choice", "written") else "<s>"  # in plain text, the tokenizer adds it
    assert [start + each for each in texts(tab, ".prompt")] == [given[row["seed"]] for row in attempts]
    assert texts(tab, ".output") == [row["output"] for row in attempts]
    for reading in ("strict", "repaired"):
        own = having(table["responses"], trial_id=trial["trial_id"], reading=reading)
        assert texts(tab, f"#{reading} td mark") == [row["response"] for row in own]
        assert texts(tab, f"#{reading} pre") == [attempts[-1]["output"]]


def test_the_counted_words_are_marked_in_the_list(tab, viewer):
    tab.goto(viewer.at("trials", model=MODEL, paradigm="free_association", cue="horse", text="1. cat"))
    assert texts(tab.locator(".trials li").first, "mark.repaired") == ["cat", "apple", "cow"]


def test_a_persons_trial_has_its_words_and_no_prompt(tab, viewer):
    tab.goto(viewer.at("trials", model="people", cue="=1+1"))
    answered = texts(tab.locator(".trials li").first, "mark")
    tab.goto(tab.locator(".trials a").evaluate_all(ADDRESSES)[0])
    assert texts(tab, "#repaired td mark") == answered != []
    assert texts(tab, ".prompt") == [] and "imported" in said(tab)


def test_a_persons_words_can_be_searched_and_downloaded(viewer):
    [row] = viewer.rows("trials", "trials", model="people", text="SECRET")
    assert row["output"] == "secret, cat"


def test_norms_stand_beside_a_model(tab, own, semlake_, tmp_path):
    rows = ["dog,cat,5", "dog,bone,2", "Cat,cat,1", "Cat,milk,4", "cow,milk,3", "cow,bone,1", "elk,cat,2", "elk,x,9"]
    (path := tmp_path / "norms.csv").write_text("\n".join(["cue,response,n", *rows]))
    semlake_("import", "norms", path, "--study", STUDY, "--name", "usf")
    semlake_("build")
    tab.goto(own.at("words", word="cow", left="usf", right="usf"))
    assert tab.locator(".responses").evaluate_all(PAIRS) == [[["milk", "3"], ["bone", "1"]]]
    expected = nearest(semlake.Lake(semlake_.lake), MODEL, "usf", "cow")
    assert tab.locator(".behavior .neighbors:not(.responses)").evaluate_all(PAIRS) == [expected] and len(expected) == 2


def test_responses_and_neighbours_in_behaviour_are_the_lakes(tab, viewer, lake, table):
    tab.goto(viewer.at("words", word="'); drop", left=MODEL, right="people"))
    sources = [(MODEL, "free_association"), (MODEL, "forced_choice"), ("people", "free_association")]
    commonest = []
    for model, paradigm in sources:
        own = having(table["counts"], model=model, paradigm=paradigm, cue="'); drop")
        ranked = sorted((-row["n"], row["response"]) for row in own if row["n"])
        commonest.append([[response, str(-n)] for n, response in ranked])
    assert tab.locator(".responses").evaluate_all(PAIRS) == commonest
    expected = [nearest(lake, *source, "'); drop") for source in sources]
    assert tab.locator(".behavior .neighbors:not(.responses)").evaluate_all(PAIRS) == expected


@pytest.mark.parametrize("is_large", [False, True])
def test_neighbours_in_layers_are_the_lakes(tab, viewer, lake, monkeypatch, is_large):
    monkeypatch.setattr(words, "MOST_VALUES_AT_ONCE", 0 if is_large else words.MOST_VALUES_AT_ONCE)
    answer = tab.goto(viewer.at("words", word="{{ x }}", left=MODEL, right="gpt2"))
    assert answer.text().count("data-fetch") == 6 * is_large
    expect(tab.locator(".layers .neighbors")).to_have_count(6, timeout=20_000)
    expected = [nearest(lake, model, "meaning", "{{ x }}", layer) for model in (MODEL, "gpt2") for layer in range(3)]
    assert tab.locator(".layers .neighbors").evaluate_all(PAIRS) == expected
    link = state_of(tab.locator(".layers a").evaluate_all(ADDRESSES)[0])
    assert link == {"study": STUDY, "left": MODEL, "right": "gpt2", "strategy": "meaning", "word": expected[0][0][0]}


def test_a_text_has_the_tables_surprisals_and_options(tab, viewer, table):
    tab.goto(viewer.at("texts"))
    assert sorted(texts(tab, ".trials a")) == sorted(["yes", *HOSTILE])
    tab.goto(tab.locator(".trials a", has_text="=1+1").evaluate_all(ADDRESSES)[0])
    expected = [
        [
            [row["word"], "–" if row["surprisal"] is None else number(row["surprisal"], 1)]
            for row in sorted(having(table["word_surprisals"], model=model, item="=1+1"), key=lambda w: w["position"])
        ]
        for model in (MODEL, "gpt2")
    ]
    assert tab.locator(".surprisals").evaluate_all(PAIRS) == expected and all(expected)
    assert texts(tab, ".question") == [f"The =1+1 saw {ALARM} Is it so?"]
    choices = sorted(having(table["item_choices"], item="=1+1"), key=lambda row: (row["paradigm"], row["option"]))
    assert [each.strip() for each in texts(tab, ".share")] == [percent(row["probability"]) for row in choices] != []


def test_the_keyboard_alone_leads_from_the_studies_to_a_trial_and_its_sql(tab, viewer):
    def go_to(selector):
        for _ in range(30):
            tab.keyboard.press("Tab")
            if tab.locator(f"{selector}:focus").count():
                assert tab.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
                return
        pytest.fail(f"The Tab key does not reach {selector}.")

    def follow(selector, typed=""):
        go_to(selector)
        tab.keyboard.type(typed)
        with tab.expect_navigation():
            tab.keyboard.press("Enter")

    tab.goto(viewer.at())
    follow(".skip")
    assert tab.evaluate("document.activeElement.id") == "content"
    follow("a[href^=trials]")
    follow("[name=cue]", "$x")
    follow(".trials a")
    assert "the cue $x" in said(tab)
    go_to("summary")
    tab.keyboard.press("Enter")
    go_to("a[download]")


@pytest.mark.parametrize(
    ("path", "state", "words"),
    [
        ("compliance", {"study": "<b>"}, "no study “&lt;b&gt;”"),
        ("words", {"study": ""}, "under Studies"),
        ("texts", {"study": "x" * 1000}, "under Studies"),
        ("trials", {"model": "gpt2"}, "Choose one of"),
        ("trials", {"text": "show tables"}, "Take one of them off"),
        ("trials", {"skip": 999}, "The list ends before"),
        ("trials", {"sample": "1; drop"}, "must be a whole number"),
        ("trial", {"trial": "'"}, "no trial"),
        ("words", {"word": "dogs"}, "Did you mean &#39;dog&#39;"),
        ("words", {"left": "people", "right": "people"}, "<code>[states]</code>"),
        ("words", {"left": "gpt2", "right": "gpt2"}, "<code>[free_association]</code>"),
        ("layer", {"model": "gpt2", "strategy": "meaning", "word": "dog", "layer": 9}, "layer 9"),
        ("texts", {"text": "zzz"}, "Search for fewer"),
        ("text", {"item": "zzz"}, "under Texts"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_empty_view_says_why_and_what_to_do(viewer, path, state, words):
    assert words in viewer.get(path, **state).text.partition("</h1>")[2]


def test_a_running_study_updates_by_itself_and_a_killed_one_stops_running(tab, own, semlake_, monkeypatch):
    def soon(selector, text):
        tab.clock.run_for(3000)
        expect(tab.locator(selector)).to_contain_text(text, timeout=20_000)

    monkeypatch.setattr(runs, "SIGN_OF_LIFE", timedelta(seconds=0.5))
    tab.clock.install()
    tab.goto(own.at())
    tab.locator("summary").click()
    tab.get_by_role("link", name="Words").focus()
    with runs.recorded_run(store := Store(semlake_.lake), STUDY, "collect"):
        time.sleep(2.1)  # by now, only its renewals keep it alive
        soon(".badge", "running")
        record = max(store.layout.runs(STUDY).glob("*.json"))
        as_if_killed = record.read_bytes()
    assert said(tab, ":focus") == "Words" and tab.locator("details[open]").count() == 1
    soon(".badge", "current")
    record.write_bytes(as_if_killed)
    for patience, state in {60: "running", 0.001: "current"}.items():
        monkeypatch.setattr(runs, "SIGN_OF_LIFE", timedelta(seconds=patience))
        soon(".badge", state)
    shutil.rmtree(next(semlake_.lake.glob("raw/attempts/*/*/paradigm=odd")))
    soon(".badge", "incomplete")
    assert f"{MODEL}, odd: 0 of 6" in said(tab)
