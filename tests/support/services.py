"""Long-lived programs for tests: a whole Prefect server, and whatever else `python -m` starts."""

import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress

import psutil

from support.servers import PROBE_PROMPT, Watched
from support.studies import write_study


def wait_for(condition, seconds=420, every=0.05):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(every)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        return reserved.getsockname()[1]


@contextmanager
def running(*command, **options):
    """At the end, the program and all that it started are killed, as in a power cut."""
    process = subprocess.Popen([sys.executable, "-m", *map(str, command)], start_new_session=True, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            for each in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


@contextmanager
def prefect_server(port):
    """A server that can fire schedules, with its database in $PREFECT_HOME."""

    def is_up():
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/api/health").status == 200

    with running("prefect", "server", "start", "--host", "127.0.0.1", "--port", port):
        wait_for(is_up, every=0.5)
        yield


class Gated(Watched):
    """A hosted model that holds back its answers to trials until `gate` is set, and lists the cues that wait."""

    def __init__(self):
        super().__init__()
        self.gate, self.asked = threading.Event(), set()

    def __exit__(self, *exception):
        self.gate.set()
        super().__exit__(*exception)

    def reply(self, path, authorization, body):
        if (prompt := body["messages"][-1]["content"]) != PROBE_PROMPT:
            self.asked.add(prompt.split()[-1])
            self.gate.wait()
        return super().reply(path, authorization, body)


def hosted_study(path, server, label="hosted", **options):
    """A study of `Watched` or `Gated` that needs no torch."""
    model = f'{{id = "m", label = "{label}", backend = "http", base_url = "{server.url}"}}'
    return write_study(path, [model], '[free_association]\nruns = 2\nprompt = "words {cue}"', **options)
