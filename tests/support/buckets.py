"""A real S3 server on loopback, and a relay in front of it that records requests and spoils some."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

KEY_ID, SECRET = "TESTKEYID0123", "test-secret-0123456789"
PRIVATE, PUBLIC = "private", "public"
WEED = shutil.which("weed") or shutil.which("weed", path=Path(__file__).parents[2] / ".tools/bin")
PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
RUNNING = pytest.StashKey()
IDENTITIES = [
    {"name": "lab", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]},
    {"name": "anonymous", "actions": [f"Read:{PUBLIC}", f"List:{PUBLIC}"]},
]


class Server:
    """SeaweedFS with the buckets PRIVATE and PUBLIC, as a context manager."""

    def __init__(self, folder):
        self._folder = Path(folder)
        with ExitStack() as stack:
            self._ports = {
                name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in PORTS
            }
        self.port = self._ports["s3.port"]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        (self._folder / "s3.json").write_text(json.dumps({"identities": IDENTITIES}))
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        options = {"dir": ".", "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": "127.0.0.1", **self._ports}
        options |= {"s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0, "master.telemetry": "false"}
        options |= {"s3.localSocket": "s3.sock", "filer.localSocket": "filer.sock", "master.peers": "none"}
        options |= {"master.volumeSizeLimitMB": 1000, "volume.max": 100, "volume.minFreeSpace": "100MiB"}
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [WEED, "server", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self._folder,
                # A new server waits 15 s before it adds a second volume to a bucket.
                env={"HOME": str(self._folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self._wait_until_it_stores()
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self._process.kill()
        self._process.wait()
        for name, port in self._ports.items():  # no option puts these in its own folder
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)

    def objects(self, bucket=PRIVATE):
        """A plain client, to look at what semlake wrote and to harm it."""
        from obstore.store import S3Store

        return S3Store(
            bucket,
            config={"endpoint": self.url, "region": "us-east-1", "access_key_id": KEY_ID, "secret_access_key": SECRET},
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def _wait_until_it_stores(self):
        from obstore.exceptions import BaseError

        deadline = time.monotonic() + 120
        for bucket in (PRIVATE, PUBLIC):
            while True:
                with suppress(BaseError, FileNotFoundError):
                    self.objects(bucket).put("ready", b"yes")  # an administrator's first write makes the bucket
                    break
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"SeaweedFS did not start:\n{(self._folder / 'log').read_text()[-4000:]}")
                time.sleep(0.1)


def environment(url, cache):
    """Of a machine with its own cache. None takes a variable away, so that no key of the developer's is used."""
    variables = {name: None for name in os.environ if name.startswith(("AWS_", "SEMLAKE_"))}
    variables |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
    variables |= {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
    return variables | {"SEMLAKE_CACHE": str(cache), "NO_PROXY": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true"}


def new_address(bucket=PRIVATE):
    return f"s3://{bucket}/{uuid.uuid4().hex}"


@pytest.fixture
def server(tmp_path_factory, pytestconfig):
    """One for all tests, whichever file imports this fixture, since each takes seconds to start."""
    if not WEED:
        pytest.skip("needs SeaweedFS's `weed`")
    if RUNNING not in pytestconfig.stash:
        pytestconfig.add_cleanup((stack := ExitStack()).close)
        pytestconfig.stash[RUNNING] = stack.enter_context(Server(tmp_path_factory.mktemp("s3")))
    return pytestconfig.stash[RUNNING]


@pytest.fixture
def machine(server, tmp_path, monkeypatch):
    """Makes this process, and those that it starts, the machine of that name. Returns its cache."""

    def become(name, url=server.url, **variables):
        for variable, value in (environment(url, tmp_path / name) | variables).items():
            monkeypatch.delenv(variable, raising=False) if value is None else monkeypatch.setenv(variable, value)
        return tmp_path / name

    become("first")
    return become


@pytest.fixture
def relay(server):
    with Relay(server.port) as running:
        yield running


class Relay(ThreadingHTTPServer):
    """`requests` has each method and path. `spoil(method, path, headers)` may change the headers, and may return
    a status to answer with, "lose" to pass the request on and drop the answer, or "cut" for half of the answer.
    """

    request_queue_size = 64

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.target = f"http://127.0.0.1:{self.server_port}", port
        self.requests, self.spoil = [], lambda method, path, headers: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def fetched(self, part):
        return [path for method, path in self.requests if method == "GET" and part in path.partition("?")[0]]


class _Handler(BaseHTTPRequestHandler):
    def _pass_on(self):
        body, headers = self.rfile.read(int(self.headers.get("content-length", 0))), dict(self.headers)
        self.server.requests.append((self.command, unquote(self.path)))
        fault = self.server.spoil(self.command, unquote(self.path), headers)
        status, answer, content = fault, [("content-length", "0")], b""
        if not isinstance(fault, int):
            connection = HTTPConnection("127.0.0.1", self.server.target)
            connection.request(self.command, self.path, body, headers)
            response = connection.getresponse()
            status, answer, content = response.status, response.getheaders(), response.read()
            connection.close()
        if fault != "lose":
            self.send_response_only(status)
            for name, value in answer:
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _pass_on
