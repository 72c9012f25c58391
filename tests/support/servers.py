"""Servers on loopback: a scriptable stand-in for the OpenAI API, and a real llama.cpp."""

import json
import os
import random
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from semlake.extract.backends.http import PROBE_PROMPT
from support.studies import write_study

OPENAI_FIELDS = {"model", "messages", "prompt", "temperature", "top_p", "seed", "stop"}
OPENAI_FIELDS |= {"max_completion_tokens", "frequency_penalty", "presence_penalty"}


class StandIn:
    """An OpenAI-compatible server, as a context manager. Its address is `url`.

    `answer(prompt, seed)` gives the text; the seed is 0 at temperature 0. A token is a word with the
    space before it. The back end's own checks are answered without `answer`.

    Each entry of `faults` spoils one request, in order: an HTTP status, "hang", "drop", "cut" (half a
    body), bytes to send as the body, `(status, bytes)`, or None to let one through.

    `constraint` is the field that it honours, if any. With `fields`, it rejects all others. `ignores`
    may hold "seed", "stop", "temperature" (it always samples) and "sampling" (it never does).
    """

    def __init__(
        self,
        answer=lambda prompt, seed: f"{prompt} {seed}",
        *,
        constraint="grammar",
        ignores=(),
        fields=None,
        key=None,
        paths=("/v1/chat/completions", "/v1/completions"),
    ):
        self.answer, self.constraint, self.ignores = answer, constraint, ignores
        self.fields, self.key, self.paths = fields, key, paths
        self.faults = deque()
        self.requests = []
        self.authorizations, self.headers = set(), {}
        self._unseeded = random.Random(0)
        self._closing = threading.Event()

    def __enter__(self):
        self._server = _Listener(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def reply(self, path, authorization, body):
        if self.key and authorization != f"Bearer {self.key}":
            return 401, _error(f"Wrong key: {authorization}")
        if path not in self.paths:
            return 404, _error("No such endpoint")
        if self.fields and (unknown := sorted(set(body) - self.fields)):
            return 400, _error(f"Unknown fields: {unknown}")
        text = self._text(body)
        for stop in [] if "stop" in self.ignores else body.get("stop", []):
            text = text.partition(stop)[0]
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        tokens = re.findall(r"\s*\S+|\s+", text)
        text = "".join(tokens[:limit])
        choice = {"message": {"role": "assistant", "content": text}} if "messages" in body else {"text": text}
        choice["finish_reason"] = "stop" if len(tokens) < limit else "length"
        usage = {"completion_tokens": min(len(tokens) + 1, limit)}
        return 200, json.dumps({"choices": [choice], "usage": usage}).encode()

    def _text(self, body):
        prompt = body["messages"][-1]["content"] if "messages" in body else body["prompt"]
        seed = body.get("seed")
        if seed is None or "seed" in self.ignores:
            seed = self._unseeded.getrandbits(31)
        if "sampling" in self.ignores or (body["temperature"] == 0 and "temperature" not in self.ignores):
            seed = 0
        text = f"word {seed}" if prompt.endswith(PROBE_PROMPT) else self.answer(prompt, seed)
        if grammar := body.get(self.constraint):
            allowed = sentences(grammar if self.constraint == "grammar" else grammar["grammar"])
            return text if text in allowed else random.Random(f"{prompt} {seed}").choice(allowed)
        return text


class Watched(StandIn):
    """A hosted model for the study that `watching` writes. It answers the cues in `changed` in a new way."""

    def __init__(self):
        super().__init__(self._answer)
        self.changed, self.filtered, self.credit, self.n_paid = (), None, 10**6, 0
        self._paying = threading.Lock()

    def reply(self, path, authorization, body):
        if (prompt := body["messages"][-1]["content"]) != PROBE_PROMPT:
            with self._paying:
                if self.n_paid >= self.credit:
                    return 429, _error("insufficient_quota")
                self.n_paid += 1
        if prompt.split()[-1] == self.filtered:
            return 400, _error("content_filter")
        status, content = super().reply(path, authorization, body)
        return status, json.dumps(
            json.loads(content) | {"model": "m-1", "system_fingerprint": f"fp_{len(self.changed)}"}
        ).encode()

    def _answer(self, prompt, seed):
        task, cue = prompt.split()
        if task == "size":
            return str(1 + len(cue) % 3 + 3 * (cue in self.changed))
        words = [f"{'new' if cue in self.changed else 'old'}{chr(97 + len(cue) + place)}" for place in range(6)]
        return f"output: {', '.join(random.Random(seed).sample(words, 5))}."


def watching(path, server):
    """A study with one sampled and one greedy paradigm."""
    served = f'backend = "http", base_url = "{server.url}"'
    model = f'{{id = "m", label = "hosted-{{date}}", {served}}}'
    size = 'items = "words"\nanswer = "number"\nscale = [1, 7]\nstyle = "chat"\nprompt = "size {cue}"'
    return write_study(
        path, [model], f'[free_association]\nruns = 8\nprompt = "words {{cue}}"\n[paradigms.size]\n{size}'
    )


def sentences(grammar):
    """Every text that a grammar of literals and rule names allows."""
    rules = dict(line.split(" ::= ", 1) for line in grammar.rstrip("\n").split("\n"))

    def expand(name):
        finished, texts = [], [""]
        for symbol in re.findall(r'"(?:\\.|[^"\\])*"|\S+', rules[name]):
            if symbol == "|":
                finished, texts = finished + texts, [""]
            else:
                endings = [json.loads(symbol)] if symbol.startswith('"') else expand(symbol)
                texts = [text + ending for text in texts for ending in endings]
        return finished + texts

    return expand("root")


def _error(message):
    return json.dumps({"error": {"message": message}}).encode()


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        stand_in = self.server.stand_in
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        authorization = self.headers["Authorization"]
        stand_in.requests.append(body)
        stand_in.authorizations.add(authorization)
        stand_in.headers.update(self.headers)
        fault = None
        with suppress(IndexError):
            fault = stand_in.faults.popleft()
        if fault == "hang":
            stand_in._closing.wait()
        if fault in ("hang", "drop"):
            return
        match fault:
            case int(status):
                content = _error(f"Failed for {authorization}")
            case bytes(content):
                status = 200
            case (status, content):
                pass
            case _:
                status, content = stand_in.reply(self.path, authorization, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Request-Id", authorization)  # Careless, to show that the key stays out of logs.
        if status != 200:
            self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # The client cancelled.
            super().handle()

    def log_message(self, *arguments):
        pass


def write_gguf(model_folder, path):
    """Writes a Llama model with SmolLM's tokenizer for llama.cpp, in float32."""
    import gguf
    from safetensors.torch import load_file
    from transformers import AutoConfig, AutoTokenizer

    folder = Path(model_folder)
    config, tokenizer = AutoConfig.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    if config.model_type != "llama":
        raise ValueError(f"Only Llama models can be written, not {config.model_type}.")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_rope_dimension_count(config.head_dim)

    merges = json.loads((folder / "tokenizer.json").read_bytes())["model"]["merges"]
    ids = range(config.vocab_size)
    special = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in ids])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id)
    writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for file in sorted(folder.glob("model*.safetensors")):
        for name, tensor in load_file(file).items():
            weight = tensor.float().numpy()
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # transformers rotates a head's two halves together, and llama.cpp neighbouring rows.
                halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
                weight = halves.swapaxes(1, 2).reshape(weight.shape)
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def find_llama_server():
    """The program, or None."""
    return shutil.which(os.environ.get("LLAMA_SERVER", "llama-server"))


@contextmanager
def llama_server(gguf_path, *options, threads=1, slots=4, context=1024):
    """Yields the base URL of llama.cpp's server, in float32 throughout. `context` is tokens a slot."""
    program = find_llama_server()
    if program is None:
        raise FileNotFoundError("Put llama-server on PATH, or its path in LLAMA_SERVER.")
    command = [program, "--model", gguf_path, "--offline", "--no-webui", "--threads", threads]
    command += ["--parallel", slots, "--ctx-size", slots * context, "--flash-attn", "off"]
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32", *options]
    with serve(command) as url:
        yield url


@contextmanager
def serve(command, patience=600):
    """Yields the base URL of a program that takes `--host` and `--port`, and answers at /health."""
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    with tempfile.TemporaryFile() as log:
        command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + patience
            while not _is_healthy(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"The server did not start:\n{log.read().decode()[-4000:]}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _is_healthy(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
