"""A viewer in this process, and a browser's tab that reads its pages."""

import csv
import io
import re
import socket
import threading
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx
import uvicorn

from semlake.lake.store import Store
from semlake.viewer.reader import Reader
from semlake.viewer.server import HOST, make_app

STUDY = "<script>'); drop {{ x }} $x"
MODEL = "<i>{{ x }}'$x"
HOSTILE = ["<script>", "{{ x }}", "'); drop", "$x", "=1+1"]
ALARM = "<img src=x onerror=alert(1)>"
TOKEN = "the-token"


class Viewer:
    def __init__(self, origin):
        self.origin, self.client = origin, httpx.Client(verify=False, trust_env=False, timeout=60)

    def at(self, path="", /, **state):
        return f"{self.origin}/{TOKEN}/{path}?{urlencode({'study': STUDY} | state)}"

    def get(self, path="", /, **state):
        return self.client.get(self.at(path, **state))

    def rows(self, path, block, /, **state):
        return list(csv.DictReader(io.StringIO(self.get(path, csv=block, **state).raise_for_status().text)))


@contextmanager
def serving(lake):
    config = uvicorn.Config(make_app(Reader(Store(lake)), TOKEN), log_config=None, ws="none", lifespan="off")
    with socket.create_server((HOST, 0)) as listener:
        server, viewer = uvicorn.Server(config), Viewer(f"http://{HOST}:{listener.getsockname()[1]}")
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield viewer
        finally:
            viewer.client.close()
            server.should_exit = server.force_exit = True
            thread.join()


def n_trials(answer):
    """Returns the number that a page of trials gives, or None."""
    found = re.search(r"leave\s+(\d+) trial", answer.raise_for_status().text)
    return found and int(found[1])


def texts(within, selector):
    return within.locator(selector).all_text_contents()


def said(tab, selector="main"):
    return " ".join(" ".join(tab.locator(selector).all_inner_texts()).split())
