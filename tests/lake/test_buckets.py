"""A lake's files in a real S3 server, without any model."""

import json
import multiprocessing
import pickle
import socket
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import semlake
from semlake.lake import manifest, verify
from semlake.lake.activations import Activations, write_activations
from semlake.lake.contents import Contents
from semlake.lake.errors import BucketError, DamagedFileError, RemovedError
from semlake.lake.identity import refuse_changes
from semlake.lake.records import Description
from semlake.lake.removal import Removal
from semlake.lake.sql import Snapshot
from semlake.lake.storage import client
from semlake.lake.storage.cache import find_cache
from semlake.lake.store import Store
from semlake.lake.transfer import export_study
from support.buckets import KEY_ID, PRIVATE, PUBLIC, SECRET, new_address

pytestmark = pytest.mark.filterwarnings("ignore:The tables of the study")

STATES = np.random.default_rng(0).normal(size=(300, 4, 64)).astype(np.float32)
RATING = pa.table({"word1": ["a"], "word2": ["b"], "rating": [1.0]})
NO_KEY = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.fixture
def address(machine):
    return new_address()


def describe(store, study="s", **more):
    store.update_study(study, lambda before: replace(before or Description(study), **more))


def rate(store, rating=1.0, study="s", reference="r", identity=None):
    table = pa.table({"word1": ["a"], "word2": ["b"], "rating": [rating]})
    return store.write("ratings", {"study": study, "reference": reference, "shard": "all"}, table, identity or {})


def add_states(store, study="s", model="m"):
    key = {"study": study, "model": model, "strategy": "meaning"}
    return write_activations(store, key, list(map(str, range(300))), range(4), [STATES], {})


def publish_number(store, number, part="numbers"):
    with store.scratch() as scratch:
        files = manifest.stage_tables(scratch, {name: pa.table({"n": [number]}) for name in ("first", "second")})
        manifest.publish(store, [manifest.Part((part,), str(number), files)])


def names(server, address):
    prefix = address.split("/", 3)[3]
    return [each["path"] for each in server.objects().list(prefix).collect()]


def flip(content):
    return content[:9] + bytes([content[9] ^ 1]) + content[10:]


def test_of_many_workers_with_one_shard_one_commits_and_the_others_leave_nothing(address, server):
    Store(address).create()
    with ThreadPoolExecutor(3) as pool:
        seen = list(pool.map(lambda rating: rate(Store(address), rating).read(), range(3)))
    seen.append(rate(Store(address), 9).read())
    assert all(table == Store(address).read("ratings", study="s") for table in seen)
    assert sum(name.endswith(".parquet") for name in names(server, address)) == 1


def test_the_loser_of_a_race_for_the_manifest_merges(address, machine, relay):
    publish_number(rival := Store(address), 1, "a")
    machine("second", relay.url)

    def overtake(method, path, headers):
        if method == "PUT" and path.endswith("manifest.json") and ("b",) not in manifest.published_parts(rival):
            publish_number(rival, 2, "b")

    relay.spoil = overtake
    publish_number(Store(address), 3, "c")
    assert Snapshot(rival).sql("from first order by n").fetchall() == [(1,), (2,), (3,)]


@pytest.mark.parametrize("fault", [408, 409, 429, 503, "lose"])
def test_each_write_survives_passing_failures(address, machine, relay, fault):
    machine("first", relay.url)
    tries = Counter()

    def spoil(method, path, headers):
        tries[method, path] += 1
        return fault if method == "PUT" and tries[method, path] % 3 else None

    relay.spoil = spoil
    describe(store := Store(address))
    rate(store, 2)
    publish_number(store, 1)
    machine("second")
    assert Store(address).read("ratings", study="s")["rating"].to_pylist() == [2]
    assert semlake.Lake(address).sql("from first").fetchall() == [(1,)]
    assert not verify.verify(Store(address)).damage


def test_a_download_that_is_cut_short_is_repeated(address, machine, relay):
    shard = rate(Store(address))
    machine("second", relay.url)
    relay.spoil = lambda method, path, headers: "cut" if relay.requests.count((method, path)) < 4 else None
    assert Store(address).read("ratings", study="s") == shard.read()


@pytest.mark.parametrize("how", ["if-none-match", "if-match", 501])
def test_a_server_without_conditional_writes_is_read_but_not_written(address, machine, relay, server, monkeypatch, how):
    publish_number(Store(address), 1)
    before, plain = names(server, address), client.S3Store

    class Careless:
        """A signed request cannot be changed on its way, so the condition is left out before it is signed."""

        def __init__(self, *arguments, **options):
            self._store = plain(*arguments, **options)

        def __getattr__(self, name):
            return getattr(self._store, name)

        def put(self, *arguments, mode=None, **options):
            is_ignored = how == ("if-none-match" if mode == "create" else "if-match")
            return self._store.put(*arguments, mode=None if is_ignored else mode, **options)

    monkeypatch.setattr(client, "S3Store", Careless)
    monkeypatch.setattr(client, "RETRY_SECONDS", 0.2)
    conditions = {"if-match", "if-none-match"} if how == 501 else set()
    relay.spoil = lambda method, _, headers: 501 if method == "PUT" and conditions & headers.keys() else None
    machine("second", relay.url)
    with pytest.raises(BucketError, match="does not honour conditional writes"):
        rate(Store(address))
    assert semlake.Lake(address).sql("from first").fetchall() == [(1,)]
    assert names(server, address) == before


@pytest.mark.parametrize("late", ["shard", "settings"])
def test_a_commit_and_a_change_of_settings_that_cross_never_mix(address, machine, relay, late):
    describe(direct := Store(address), identity={"seed": 1})
    machine("second", relay.url)

    def change_seed(store):
        def change(before):
            refuse_changes("s", Contents.load(store, "s").identity, {"seed": 2})
            return replace(before, identity={"seed": 2})

        store.update_study("s", change)

    def commit(store):
        rate(store, identity={"seed": 1})

    slow, fast = (commit, change_seed) if late == "shard" else (change_seed, commit)
    waiting = [fast]
    relay.spoil = lambda method, path, _: (
        waiting.pop()(direct) if method == "PUT" and "/studies/" in path and waiting else None
    )
    with pytest.raises(semlake.SemlakeError, match="seed"):
        slow(Store(address))
    held = Contents.load(direct, "s")
    expected = ({"seed": 2}, {}) if late == "shard" else ({"seed": 1}, {"seed": 1})
    assert (held.description.identity, held.identity) == expected


def test_any_name_goes_to_a_bucket_and_back(address, machine, tmp_path):
    study, models = "é 100%/+,=?#.", ["org/m", "org/m-2", "org%2Fm", "x" * 200, ".."]
    describe(folder := Store(tmp_path / "lake"), study)
    for model in models:
        add_states(folder, study, model)
        rate(folder, study=study, reference=model + "y" * (len(model) < 200) * 180)
    export_study(folder, study, Store(address := f"{address}/a b+é%41"))
    machine("second")
    export_study(Store(address), study, back := Store(tmp_path / "back"))
    assert len({Contents.load(store, study).data for store in (folder, Store(address), back)}) == 1
    assert len(Store(address).shards("activations", study=study, model="org/m")) == 1
    Removal.plan(Store(address), study, {"model": "org/m"}).carry_out()
    assert {shard.key["model"] for shard in Store(address).shards("activations")} == set(models[1:])
    assert not verify.verify(Store(address)).damage and not verify.verify(back).damage


def test_a_lake_can_be_a_whole_bucket(machine, server, tmp_path):
    server.objects("whole").put("made", b"")
    server.objects("whole").delete("made")
    describe(folder := Store(tmp_path / "lake"))
    rate(folder, 3)
    export_study(folder, "s", Store("s3://whole/"))
    machine("second")
    assert Store("s3://whole").read("ratings", study="s")["rating"].to_pylist() == [3]


def test_names_in_someone_elses_lake_stay_inside_the_cache(address):
    shard = rate(Store(address))
    for files in ({"../data.parquet": shard.files["data.parquet"]}, {"data.parquet": "../tmp"}):
        with pytest.raises(semlake.SemlakeError, match=r"outside itself|as a checksum"):
            replace(shard, files=files).laid_out(files).__enter__()


def test_removing_a_study_leaves_no_object_of_it_and_all_of_its_namesake(address, server):
    store = Store(address)
    for study in ("s", "s2"):
        describe(store, study)
        rate(store, study=study)
        store.write_report(study, {"report.html": b'<a href="figures/a.pdf">', "figures/a.pdf": b"a"})
    before = names(server, address)
    Removal.plan(store, "s", {}).carry_out()
    assert {name for name in names(server, address) if "manifest" not in name} == {n for n in before if "/s/" not in n}
    assert not store.layout.report("s").exists()


def test_a_layer_fetches_its_own_chunks_once_and_the_cache_keeps_its_limit(address, machine, relay):
    describe(store := Store(address))
    add_states(store)
    publish_number(store, 1)
    cache = machine("second", relay.url, SEMLAKE_CACHE_GB="0.00015")
    lake = pickle.loads(pickle.dumps(semlake.Lake(address)))
    unread, states = lake.sql("from first"), lake.activations("s", "m", "meaning")
    for _ in range(2):
        np.testing.assert_array_equal(states.layer(2), STATES[:, 2])
    assert sorted(path[-7:] for path in relay.fetched("/c/")) == ["c/0/2/0", "c/1/2/0"]
    for layer in range(4):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(states)).layer(layer), STATES[:, layer])
    assert unread.fetchall() == [(1,)]
    find_cache().close()
    assert 0 < sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) <= 150_000


def test_a_cache_of_no_size_still_gives_whole_states(address, machine):
    machine("first", SEMLAKE_CACHE_GB="0")
    np.testing.assert_array_equal(Activations(add_states(Store(address))).layer(3), STATES[:, 3])


def test_a_repeated_query_asks_twice_and_sees_what_is_new(address, machine, relay):
    describe(store := Store(address))
    rate(store)
    publish_number(store, 1)
    machine("second", relay.url)
    lake = semlake.Lake(address)
    with pytest.warns(UserWarning, match="out of date"):
        lake.sql("from first")
        relay.requests.clear()
        assert lake.sql("from first").fetchall() == [(1,)] and len(relay.requests) == 2
        publish_number(store, 2)
        assert lake.sql("from first").fetchall() == [(2,)]


def test_superseded_files_stay_a_day(address, server, monkeypatch):
    for number in (1, 2):
        publish_number(Store(address), number)
    later = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    publish_number(Store(address), 3)
    assert sum("/first/" in name for name in names(server, address)) == 2


@pytest.mark.parametrize("harm", [flip, lambda content: content[:-1], None])
def test_a_damaged_cache_is_fetched_again(address, machine, harm):
    describe(store := Store(address))
    add_states(store)
    rate(store, 4)
    publish_number(store, 1)
    cache = machine("second")
    for _ in ("fills the cache", "finds it damaged"):
        store = Store(address)
        assert Snapshot(store).sql("from first").fetchall() == [(1,)]
        assert store.read("ratings", study="s")["rating"].to_pylist() == [4]
        np.testing.assert_array_equal(Activations(store.shards("activations")[0]).layer(0), STATES[:, 0])
        for path in cache.glob("files/*") if harm else [path for path in cache.rglob("*") if path.is_file()]:
            path.write_bytes(harm(path.read_bytes())) if harm else path.unlink()


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_damaged_object_is_never_data_and_is_restored_or_set_aside(address, machine, server, is_deleted):
    describe(writer := Store(address))
    add_states(writer)
    rate(writer)
    publish_number(writer, 1)
    harmed = [name for name in names(server, address) if name.endswith("c/1/2/0") or "/first/" in name]

    def harm():
        for name in harmed:
            objects = server.objects()
            objects.delete(name) if is_deleted else objects.put(name, flip(bytes(objects.get(name).bytes())))

    harm()
    findings = verify.verify(writer)
    assert [writer.storage.name_of(path) for path in findings.damage] == [f"s3://{PRIVATE}/{name}" for name in harmed]
    assert verify.restore(writer, findings) == 2 and not verify.verify(writer).damage
    harm()
    machine("second")
    store = Store(address)
    with pytest.raises(DamagedFileError, match=f"{address}/data/s/.*c/1/2/0"):
        Activations(store.shards("activations")[0]).layer(2)
    with pytest.raises(DamagedFileError, match=f"{address}/tables/first"):
        Snapshot(store).sql("from first")
    findings = verify.verify(store)
    assert verify.restore(store, findings) == 0
    verify.repair(store, findings)
    assert not verify.verify(store).damage and not store.shards("activations") and store.shards("ratings")
    assert sum("/damaged/" in name for name in names(server, address)) == (9 if is_deleted else 11)


def test_a_damaged_record_is_named_and_set_aside(address, server):
    describe(store := Store(address))
    rate(store)
    [name] = [name for name in names(server, address) if "/shards/" in name]
    server.objects().put(name, b"{}")
    with pytest.raises(DamagedFileError, match=f"{name} cannot be read"):
        Contents.load(store, "s")
    verify.repair(store, verify.verify(store))
    assert rate(store, 5).read()["rating"].to_pylist() == [5]


def test_a_public_bucket_is_read_unsigned_and_a_private_one_is_not(machine, relay):
    publish_number(Store(public := new_address(PUBLIC)), 1)
    machine("second", relay.url, **NO_KEY, AWS_METADATA_ENDPOINT=relay.url)
    signatures = []
    relay.spoil = lambda method, path, headers: signatures.append(headers.get("authorization"))
    assert semlake.Lake(public).sql("from first").fetchall() == [(1,)]
    for refused in (lambda: publish_number(Store(public), 2), lambda: Store(new_address())):
        with pytest.raises(BucketError, match="The request had no key"):
            refused()
    assert set(signatures) == {None} and not any("/latest/" in path for _, path in relay.requests)


@pytest.mark.parametrize("profile", ["lab", "program"])
def test_a_profile_gives_the_key_and_the_server(address, machine, server, tmp_path, profile):
    publish_number(Store(address), 1)
    (tmp_path / "key").write_text(json.dumps({"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET}))
    (tmp_path / "config").write_text(
        f"[profile lab]\nendpoint_url = {server.url}\n"
        f"[profile program]\nendpoint_url = {server.url}\ncredential_process = cat {tmp_path / 'key'}\n"
    )
    (tmp_path / "keys").write_text(f"[lab]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n")
    files = {"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys")}
    machine("second", None, **NO_KEY, **files, AWS_PROFILE=profile)
    assert semlake.Lake(address).sql("from first").fetchall() == [(1,)]


ROLE = "role_arn = arn:aws:iam::123456789012:role/lab\n"


@pytest.mark.parametrize(
    "profile",
    [
        "",
        f"{ROLE}credential_source = Ec2InstanceMetadata",
        f"{ROLE}source_profile = inner\n[profile inner]\n{ROLE}credential_source = EcsContainer",
        f"{ROLE}source_profile = inner\ndefaults_mode = auto\n"
        "[profile inner]\naws_access_key_id = a\naws_secret_access_key = b",
    ],
)
@pytest.mark.parametrize("is_allowed", ["false", "true"])
def test_a_metadata_address_is_asked_only_if_the_setting_says_so(machine, relay, tmp_path, profile, is_allowed):
    """The relay stands in for the bucket, the metadata addresses and the service that grants roles."""
    (tmp_path / "config").write_text(f"[default]\nregion = us-east-1\n{profile}\n")
    stand_ins = dict.fromkeys(("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT"), relay.url)
    stand_ins |= {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{relay.url}/latest/role" if "Ecs" in profile else None}
    variables = {"AWS_CONFIG_FILE": str(tmp_path / "config"), "SEMLAKE_INSTANCE_CREDENTIALS": is_allowed}
    machine("second", relay.url, **NO_KEY, **stand_ins, **variables, AWS_EC2_METADATA_DISABLED=None)
    relay.spoil = lambda *_: 403
    with pytest.raises(semlake.SemlakeError):
        Store(new_address())
    assert any("/latest/" in path for _, path in relay.requests) == (is_allowed == "true")


def test_a_running_command_waits_for_its_server_and_not_for_a_refusal(address, machine, relay, monkeypatch, caplog):
    monkeypatch.setattr(client, "RETRY_SECONDS", 0.2)
    machine("first", relay.url)
    describe(store := Store(address))
    relay.spoil = lambda *_: None if "Waiting for the server" in caplog.text else 503
    assert rate(store, 2).read()["rating"].to_pylist() == [2]
    monkeypatch.setattr(client, "RETRY_SECONDS", 60)
    relay.spoil = lambda *_: 400
    relay.requests.clear()
    with pytest.raises(BucketError, match=r"did not let semlake .*\(400\)"):
        store.shards("ratings")
    assert len(relay.requests) == client.QUICK_TRIES


@pytest.mark.parametrize(
    ("lake", "variables", "message"),
    [
        (f"s3://{PRIVATE}/none", {}, "There is no lake at s3://private/none"),
        ("s3://mistyped/lake", {}, "has no bucket named mistyped"),
        ("s3://", {}, "as s3://bucket/prefix"),
        (f"s3://{PRIVATE}/a/../b", {}, "as s3://bucket/prefix"),
        (f"s3://{KEY_ID}:{SECRET}@{PRIVATE}/a", {}, "with no key"),
        (f"gs://{KEY_ID}:{SECRET}@{PRIVATE}/a", {}, "starts with gs:/"),
        (f"s3://{PRIVATE}/a", {"AWS_SECRET_ACCESS_KEY": SECRET + "x"}, "403 SignatureDoesNotMatch"),
        (f"s3://{PRIVATE}/none", {"AWS_ACCESS_KEY_ID": f" {KEY_ID}\n"}, "There is no lake at"),
        (f"s3://{PRIVATE}/a", {"AWS_SECRET_ACCESS_KEY": None}, "incomplete"),
        (f"s3://{PRIVATE}/a", {"AWS_ACCESS_KEY_ID": KEY_ID + "\nx"}, "spaces or odd characters"),
        (f"s3://{PRIVATE}/a", {"AWS_ENDPOINT_URL": f"http://{SECRET}@127.0.0.1:1"}, "with no key in it"),
        (f"s3://{PRIVATE}/a", {"AWS_PROFILE": "nobody"}, r"profile \(nobody\)"),
        (f"s3://{PRIVATE}/a", {"SEMLAKE_CACHE_GB": "5G"}, "number of gigabytes"),
    ],
)
def test_bad_input_gets_a_clear_error_with_no_key_in_it(machine, lake, variables, message):
    machine("first", **variables)
    with pytest.raises(semlake.SemlakeError, match=message) as refusal:
        semlake.Lake(lake)
    shown = "".join(traceback.format_exception(refusal.value))
    assert KEY_ID not in shown and SECRET not in shown


def test_a_server_that_never_answers_is_given_up_soon(machine, monkeypatch):
    monkeypatch.setattr(client, "RETRY_SECONDS", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        machine("first", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(BucketError, match="does not answer"):
            Store(new_address())


def test_a_forked_process_is_told_to_spawn_and_does_not_hang(address):
    publish_number(Store(address), 1)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(BucketError, match="spawn"):
        pool.apply_async(semlake.Lake, [address]).get(30)


def test_long_names_in_other_scripts_are_taken_and_the_limit_is_given(address, machine, tmp_path):
    study, model = "Свободные ассоциации у больших моделей", "大" * 66
    for place in (tmp_path / "lake", address):
        describe(store := Store(place), study)
        store.write("ratings", {"study": study, "model": model, "reference": "я" * 100, "shard": "all"}, RATING, {})
        machine("second")
        [shard] = Store(place).shards("ratings")
        assert store.layout.key_of(store.layout.shard("ratings", shard.key)) == shard.key and len(shard.read()) == 1
        Removal.plan(Store(place), study, {"model": model}).carry_out()
        assert not Store(place).shards("ratings") and Store(place).study_names() == [study]
    with pytest.raises(semlake.SemlakeError, match="100 Cyrillic"):
        describe(store, "я" * 101)


def test_a_server_that_wants_bare_etags_and_cannot_delete_in_bulk_is_written(address, machine, relay):
    machine("second", relay.url)
    relay.spoil = lambda method, path, headers: (
        501 if method == "POST" else 412 if '"' in headers.get("if-match", "") else None
    )
    describe(store := Store(address))
    for number in (1, 2):
        publish_number(store, number)
    rate(store)
    Removal.plan(store, "s", {}).carry_out()
    assert Snapshot(store).sql("from first").fetchall() == [(2,)] and not store.shards("ratings")


def test_a_lake_is_made_beside_empty_objects_and_not_beside_files(address, server):
    prefix = address.rpartition("/")[2]
    server.objects().put(f"{prefix}/new/folder", b"")
    server.objects().put(f"{prefix}/used/thesis.docx", b"mine")
    describe(Store(f"{address}/new"))
    with pytest.raises(semlake.SemlakeError, match=r"has other files and is not a lake. One of them is thesis\.docx"):
        describe(Store(f"{address}/used"))


@pytest.mark.parametrize("crossed", ["/shards/", "/tables/", "manifest.json"])
def test_a_write_that_a_removal_crosses_is_taken_back(address, machine, relay, server, crossed):
    describe(Store(address))
    publish_number(Store(address), 1)
    remover, waiting = Store(address), [True]
    machine("second", relay.url)

    def remove(method, path, headers):
        if method == "PUT" and crossed in path and waiting and waiting.pop():
            Removal.plan(remover, "s", {}).carry_out()

    store, relay.spoil = Store(address), remove
    with pytest.raises(RemovedError, match="removed the study 's'"), store.scratch() as scratch:
        if crossed == "/shards/":
            rate(store)
        manifest.publish(store, [manifest.Part(("a", "s"), "", manifest.stage_tables(scratch, {"rated": RATING}))])
    assert not [name for name in names(server, address) if "/s/" in name or "/rated/" in name]
