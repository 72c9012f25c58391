"""A killed `remove`, withdrawal or `export` loses nothing that was meant to stay, and repeating it finishes it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pytest

from semlake.lake import imports, manifest
from semlake.lake.store import Store
from semlake.lake.verify import verify
from support.buckets import new_address
from support.people import LEAVES, STAY, import_people
from support.search import holders
from support.studies import Commands

pytestmark = pytest.mark.filterwarnings("ignore:The (tables|results) of the")
REMOVALS = {
    "study": ([], lambda kind, row: False),
    "reference": (["--reference", "rated"], lambda kind, row: kind != "ratings"),
    "participant": (["--participant", LEAVES], lambda kind, row: row["participant"] != LEAVES),
}
"""Each has its options, and tells which rows are to stay."""


@pytest.fixture
def original(place, request, tmp_path):
    """Returns a function that gives a new copy of a built lake, whose study `s` has the person who leaves."""
    become = request.getfixturevalue("machine") if place == "bucket" else None
    run = Commands(new_address() if become else tmp_path / "original")
    import_people(run, tmp_path, [LEAVES], kinds=["trials"])
    import_people(run, tmp_path, [LEAVES, *STAY], kinds=["trials", "ratings"])
    import_people(run, tmp_path, STAY, "other", ["trials"])
    run("build")

    def copy(name):
        if not become:
            return str(shutil.copytree(run.lake, tmp_path / name))
        objects, address = request.getfixturevalue("server").objects(), new_address()
        old, new = (each.rpartition("/")[2] for each in (run.lake, address))
        for each in objects.list(old).collect():
            objects.put(each["path"].replace(old, new), objects.get(each["path"]).bytes())
        return address

    return copy


@pytest.fixture
def killed_at(original):
    program = [sys.executable, Path(__file__).with_name("killed_commands.py")]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as killer:

        def run(nth, *arguments):
            print(json.dumps([list(map(str, arguments)), nth]), file=killer.stdin, flush=True)
            return json.loads(killer.stdout.readline())

        yield run


def moments(n_changes, n_kills):
    assert n_changes > 0
    return sorted({*np.linspace(1, n_changes, n_kills + 2).round().astype(int)[1:-1].tolist()})


def observations(address, study, is_wanted=lambda kind, row: True):
    shards = ((kind, shard) for kind in imports.KINDS for shard in Store(address).shards(kind, study=study))
    return {repr(row) for kind, shard in shards for row in shard.read().to_pylist() if is_wanted(kind, row)}


def whole(address, study):
    parts = manifest.published_parts(Store(address))
    return observations(address, study), {key: part for key, part in parts.items() if key[1:2] == (study,)}


@pytest.mark.parametrize("n_kills", [3, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("place", ["folder", "bucket"])
def test_a_killed_removal_loses_nothing_and_repeating_it_finishes_it(place, n_kills, original, killed_at):
    for what, (options, stays) in REMOVALS.items():
        command = ["remove", "s", *options, "--yes", "--lake"]
        staying, other = observations(first := original(what), "s", stays), whole(first, "other")
        for nth in moments(killed_at(0, *command, first), n_kills):
            if killed_at(nth, *command, address := original(f"{what}{nth}")) != "killed":
                continue  # clearing scratch space takes a few changes more or less
            assert observations(address, "s") >= staying and not verify(Store(address)).damage
            if Store(address).removals.is_unfinished("s") or observations(address, "s") != staying:
                assert killed_at(0, *command, address) > 0
            assert observations(address, "s") == staying and whole(address, "other") == other
            assert not Store(address).removals.is_unfinished("s") and not verify(Store(address)).damage
            local = [Store(address).root] * Store(address).root.exists()
            assert what == "reference" or not any(holders(each, LEAVES) for each in {address, *map(str, local)})


@pytest.mark.parametrize("n_kills", [1, pytest.param(8, marks=pytest.mark.slow)])
@pytest.mark.parametrize("place", ["folder", pytest.param("bucket", marks=pytest.mark.slow)])
def test_a_killed_export_harms_no_lake_and_repeating_it_finishes_it(place, n_kills, original, killed_at, tmp_path):
    source, query = original("source"), "select cue, response, n from counts order by all"
    before = whole(source, "s"), whole(source, "other")
    expected = Commands(source).rows(query.replace("order", "where study = 's' order"))

    def target(name):
        return str(tmp_path / name) if place == "folder" or name.endswith(".duckdb") else new_address()

    for ending in ("", ".duckdb")[: 1 + (place == "folder")]:
        for nth in moments(killed_at(0, "export", "s", target(f"whole{ending}"), "--lake", source), n_kills):
            command = ["export", "s", to := target(f"killed{nth}{ending}")]
            killed_at(nth, *command, "--lake", source)
            assert (whole(source, "s"), whole(source, "other")) == before and not verify(Store(source)).damage
            if not (ending and Path(to).exists()):
                Commands(source)(*command)
            if ending:
                with duckdb.connect(to, read_only=True) as connection:
                    assert connection.sql(query).fetchall() == expected
            else:
                assert Commands(to).rows(query) == expected and not verify(Store(to)).damage
            assert not holders(to, LEAVES, *STAY)
