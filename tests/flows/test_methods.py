"""The methods claim no more than the lake holds, and their references are just the works that they cite."""

import ast
import re
import sys
from pathlib import Path

import pytest

from semlake.analysis.report import methods as of_analysis
from semlake.analysis.report.topics import topics
from semlake.flows import methods
from semlake.flows.methods import write_methods
from semlake.flows.prose import block, code, listed
from semlake.lake.contents import Contents
from semlake.lake.records import Description, Model, PlanPart
from semlake.lake.store import Store

CITATION = re.compile(
    r"([A-Z][\w’-]+)(?:(?:, | and )(?:others|(?:[a-z]+ )*[A-Z][\w’-]+))*(?:'s|’s)?(?:,| \() ?((?:19|20)\d\d)\b"
)


def works_by_file():
    found = {of_analysis.__file__: of_analysis.GATE_CITES}
    for name, topic in topics().items():
        file = sys.modules[f"semlake.analysis.report.topics.{name}"].__file__
        found[file] = tuple(work for method in topic.methods for work in method.cites)
    for passage in methods._passages():
        file = passage.write.__code__.co_filename
        found[file] = (*found.get(file, ()), *passage.cites)
    return found


def test_each_citation_has_its_reference_and_each_reference_is_cited():
    for file, works in works_by_file().items():
        nodes = ast.walk(ast.parse(Path(file).read_text(encoding="utf-8")))
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        prose = " | ".join(text for text in texts if text not in works)
        for author, year in CITATION.findall(prose):
            assert any(author in work and year in work for work in works), (file, author, year)
        assert all(methods._is_cited(work, prose.replace("`", "")) for work in works), file


def test_a_work_has_one_reference_wherever_it_is_cited():
    works = {work for own in works_by_file().values() for work in own}
    assert len({(work.split()[0].strip(","), re.search(r"\(\d{4}\w?\)", work)[0]) for work in works}) == len(works)


def test_a_name_in_a_users_text_is_no_citation():
    assert methods._is_cited("Oh and Schuler (2024). Title.", "as in Oh and Schuler (2024)")
    assert not methods._is_cited("Oh and Schuler (2024). Title.", f"{code('Oh `2024`')} Ohm\n\n{block('Oh')}")


def test_what_was_only_planned_is_not_said_to_have_run(tmp_path):
    store = Store(tmp_path)
    store.create()
    planned = Description(
        "s",
        models={"m": Model("m", id="some/model", backend="transformers")},
        plan={PlanPart("m", "free_association", "default"): 10},
        prompts=[{"paradigm": "free_association", "condition": "default", "role": "prompt", "template": "{cue}:"}],
    )
    store.update_study("s", lambda _: planned)
    text = write_methods(Contents.load(store, "s"))
    assert "is incomplete" in text and re.findall("## (.+)", text) == ["Analysis"] and "no current results" in text


@pytest.mark.parametrize(
    ("value", "written"),
    [("a `b`\n# c", '`` x = "a `b`\\n# c" ``'), ([0.1 + 0.2], "`x = [0.3]`"), ([1] * 25, "1, and 5 more]`")],
)
def test_a_setting_stays_text_and_is_short(value, written):
    assert written in listed({"x": value})
