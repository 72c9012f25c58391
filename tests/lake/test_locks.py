"""Whatever a dead holder leaves of a lock comes free, and a live holder's lock does not."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from semlake.lake.errors import SemlakeError
from semlake.lake.storage import lock, scratch


def leave(path, content, age_seconds):
    path.write_bytes(content)
    os.utime(path, (time.time() - age_seconds,) * 2)


@pytest.mark.parametrize("content", [b"", b"filelock/2\npi"])
def test_a_lock_that_was_never_fully_written_goes_to_one_waiter_at_a_time(content, tmp_path):
    leave(tmp_path / "lock", content, lock.LEASE_SECONDS - 0.3)
    events = []

    def work(_):
        with lock.held(tmp_path / "lock", 30):
            events.append("in")
            time.sleep(0.05)
            events.append("out")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert events == ["in", "out"] * 4


def test_an_empty_lock_is_left_alone_while_its_holder_may_be_alive(tmp_path):
    leave(tmp_path / "lock", b"", 0)
    with pytest.raises(SemlakeError, match="has held the lake's lock"), lock.held(tmp_path / "lock", 0.2):
        pass
    assert (tmp_path / "lock").read_bytes() == b""


def test_an_old_private_folder_goes_if_its_owner_left_no_name_and_stays_if_its_owner_lives(tmp_path):
    long_ago = (time.time() - scratch.ABANDONED_AFTER_SECONDS - 1,) * 2
    with scratch.private_folder(tmp_path) as in_use:
        (abandoned := tmp_path / f"{'d' * 32}@{socket.gethostname()}").mkdir()
        (tmp_path / f"{'d' * 32}.owner").touch()
        for folder in (abandoned, in_use.parent):
            os.utime(folder, long_ago)
        with scratch.private_folder(tmp_path):
            assert in_use.exists() and not abandoned.exists()
