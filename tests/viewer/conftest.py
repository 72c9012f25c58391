"""One lake, one viewer of it and one browser serve all of the viewer's tests."""

import csv
import json
import random
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

import semlake
from semlake.extract.backends.local.backend import LocalBackend
from support.studies import Commands, write_study
from support.viewing import ALARM, HOSTILE, MODEL, STUDY, serving

WORDS = [*HOSTILE, *"dog cat horse cow apple bread milk".split()]
BODY = """
[forced_choice]
candidates = 6
max_new_tokens = 12
sampled_retries = 1
constrain = "last"
retest_cues = 2
models = [MODEL]
[free_association]
style = "few_shot"
runs = 5
associations = 3
prompt = "Name {n} words for {cue}:"
max_new_tokens = 2
models = [MODEL]
[paradigms.odd]
items = "triplets"
answer = "choice"
prompt = "Which is odd: {a}, {b} or {c}?"
corrective_prompt = "Not {answer}. One of {a}, {b} or {c}:"
sample = 6
sampled_retries = 1
max_new_tokens = 2
models = [MODEL]
[paradigms.written]
items = "texts"
answer = "choice"
style = "chat"
prompt = "{text} ({kind}) Is it so?"
options = ["yes", "no"]
sampled_retries = 1
max_new_tokens = 2
models = [MODEL]
[paradigms.scored]
items = "texts"
answer = "choice"
read = "probabilities"
prompt = "{text} Is it so?"
options = ["yes", "no"]
models = [MODEL]
[states]
strategies = ["meaning"]
[texts]
file = "texts.csv"
surprisal = true
[analysis]
alignment_layers = 0
specificity = false
strata = false
controls = []
budgets = []
neighbors = [5]
choice_permutations = 9
comparison_permutations = 9
""".replace("MODEL", json.dumps(MODEL))
TEXTS = [["yes", "The dog saw the cat.", "plain"], *([each, f"The {each} saw {ALARM}", each] for each in HOSTILE)]
SCRIPTED = {
    "Is it so?": ["yes", "no", "No.", ALARM],
    "dd:": ["dog", "cat", "<script>"],
    "": ["dog, cat, cow", "Sure: dog, milk, bread", "1. cat 2. apple 3. cow", "output: dog, cat", *HOSTILE[:2], ALARM],
}


def _save(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return path


@pytest.fixture(scope="session")
def given():
    """It has the text that the model was given for each attempt, by the attempt's seed."""
    return {}


@pytest.fixture(scope="session")
def shared(tmp_path_factory, models, prefect_url, given):
    """Do not change this lake. A random model writes nothing that can be repaired, so most answers are scripted."""
    folder, answer = tmp_path_factory.mktemp("viewed"), LocalBackend._answer

    def record(self, prompts, requests, *rest):
        answers = answer(self, prompts, requests, *rest)
        for place, (prompt, request) in enumerate(zip(prompts, requests, strict=True)):
            given[request.seed] = self.model.tokenizer.decode(prompt.ids)
            script = next(SCRIPTED[sign] for sign in SCRIPTED if sign in request.prompt)
            if not request.choice and (text := random.Random(request.seed).choice([*script, None])):
                answers[place] = replace(answers[place], text=text, finish_reason="stop")
        return answers

    run, draw = Commands(folder / "lake"), random.Random(0)
    _save(folder / "texts.csv", "item text kind", TEXTS)
    first = f"{{ id = {json.dumps(str(models['llama']))}, label = {json.dumps(MODEL)}, system_prompt = 'Be <b>.' }}"
    top = f"question = {json.dumps(ALARM)}"
    study = write_study(folder / "study.toml", [first, models["gpt2"]], BODY, name=STUDY, words=WORDS, top=top)
    answers = [[person, cue, *draw.sample([*WORDS, ALARM], 3)] for person in ("ann", "bob") for cue in WORDS]
    people = _save(
        folder / "people.csv", "participant cue R1 R2 R3", [*answers, ["leaver", "dog", "secret", "cat", ""]]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", prefect_url)
        patch.setattr(LocalBackend, "_answer", record)
        run("import", "trials", people, "--study", STUDY, "--model", "people", "--paradigm", "free_association")
        run("run", study)
    return run


@pytest.fixture(scope="session")
def lake(shared):
    return semlake.Lake(shared.lake)


@pytest.fixture(scope="session")
def viewer(shared):
    """Whatever the tests look at, it changes no file."""
    before = shared.files(), sorted(shared.lake.rglob("*"))
    with serving(shared.lake) as running:
        yield running
    assert (shared.files(), sorted(shared.lake.rglob("*"))) == before


@pytest.fixture
def own(shared, semlake_):
    """This is a viewer of a copy, which `semlake_` may change."""
    shutil.copytree(shared.lake, semlake_.lake)
    with serving(semlake_.lake) as running:
        yield running


@pytest.fixture(scope="module")
def watched():
    """Playwright allows a thread only one driver at a time, so it must end before the report's tests start theirs."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    quiet = [f"--disable-{each}" for each in "gpu quic background-networking component-update sync".split()]
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page(), []
        page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or events.append(sent.url))
        page.on("console", lambda message: "Failed to load" in message.text or events.append(message.text))
        page.on("pageerror", lambda error: events.append(error.message))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        yield page, events


@pytest.fixture
def tab(watched):
    """Whatever it shows, no dialog opens, no script fails, no policy is broken, and only the viewer is asked."""
    page, events = watched
    events.clear()
    page.set_viewport_size({"width": 800, "height": 500})
    yield page
    assert events == []
