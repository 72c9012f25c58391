"""Small studies, and the commands run on them."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from typer.testing import CliRunner

import semlake
from semlake.cli import app
from semlake.lake.sealed import checksum
from support.models import WORDS

CASES = Path(__file__).parents[1] / "cases"
HOSTILE = ["<script>", "=1+1", "{cue}", "{{ x }}", "'); drop"]
PARADIGMS = """
[forced_choice]
style = "few_shot"
candidates = 6
max_new_tokens = 24
sampled_retries = 1
constrain = "last"
retest_cues = 12
[free_association]
style = "few_shot"
runs = 4
max_new_tokens = 8
[scored_choice]
candidates = 6
shuffles = 2
[states]
strategies = ["meaning"]
"""


def write_study(path, models, body=PARADIGMS, *, name="tiny", words=WORDS, top=""):
    """`models` are folders, or inline tables as text."""
    listed = ", ".join(model if isinstance(model, str) else json.dumps(str(model)) for model in models)
    vocabulary = f"[vocabulary]\nwords = {json.dumps(list(words), ensure_ascii=False)}\n" if words else ""
    path.write_text(f"name = {json.dumps(name)}\ncues_per_shard = 12\n{top}\nmodels = [{listed}]\n{vocabulary}{body}")
    return path


@dataclass
class Commands:
    lake: Path

    def __call__(self, *arguments, status=0):
        """In this process, where a `SemlakeError` propagates. Returns stdout."""
        result = CliRunner().invoke(app, [*map(str, arguments), "--lake", str(self.lake)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "semlake", *map(str, arguments), "--lake", str(self.lake)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    def rows(self, query, *parameters):
        return semlake.Lake(self.lake).sql(query, list(parameters)).fetchall()

    def value(self, query, *parameters):
        [(value,)] = self.rows(query, *parameters)
        return value

    def counts(self):
        return self.rows("from counts order by all")

    def files(self, pattern="**/*"):
        """What each file holds, and when it was written."""
        found = (path for path in self.lake.glob(pattern) if path.is_file() and path.parent.name != "tmp")
        return {path: (checksum(path), path.stat().st_mtime_ns) for path in found}
