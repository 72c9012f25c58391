import random

import pytest

from support.models import WORDS


@pytest.fixture
def add_people(semlake_, tmp_path):
    """Imports made-up associations of more participants into the study `s`."""

    def add(*people):
        rows = [
            ",".join([person, cue, *random.Random(person + cue).sample([*WORDS, "Paris", "nothing"], 3)])
            for person in people
            for cue in WORDS
        ]
        (path := tmp_path / f"{people[0]}.csv").write_text("\n".join(["participant,cue,R1,R2,R3", *rows]))
        semlake_("import", "trials", path, "--study", "s", "--model", "m", "--paradigm", "free_association")

    add("p1", "p2")
    return add
