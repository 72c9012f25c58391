import asyncio
import itertools
import json
import logging
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from semlake.extract.backends.http import NEUTRAL_FIELDS, PROBE_PROMPT, HttpBackend, check_needs
from semlake.extract.backends.journal import Journaled
from semlake.extract.backends.protocol import Answer, Choice, Decoding, ModelSpec, Needs, Request
from semlake.extract.backends.replies import storable
from semlake.lake.errors import SemlakeError
from support.servers import OPENAI_FIELDS, StandIn

KEY = 'made-up-0123"456789-key'
VARIABLE = "SEMLAKE_KEY_127_0_0_1"
CHAT = Decoding(chat=True, max_new_tokens=10)
PLAIN = Decoding(chat=False, max_new_tokens=10)
ONLY_CHAT = Needs(chat=True)
EVERYTHING = Needs(chat=True, plain_text=True, sampling=True, constraint=True)
CHOICE = Choice(("cat", "dog", "café"), 2, "output: ")
ONE = [Request("hello", 1)]


@pytest.fixture
def connect(monkeypatch):
    monkeypatch.setenv(VARIABLE, KEY)
    with ExitStack() as stack:

        def connect(server, needs=ONLY_CHAT, **settings):
            stack.enter_context(server)
            spec = ModelSpec("m", base_url=server.url, **settings)
            backend = stack.enter_context(closing(HttpBackend(spec, needs)))
            server.requests.clear()
            return backend

        yield connect


def numbered(count):
    return [Request(f"p{index}", index) for index in range(count)]


@pytest.mark.parametrize("decoding", [CHAT, PLAIN])
def test_answers_keep_the_order_of_requests(connect, decoding):
    last_was_asked = threading.Event()

    def answer(prompt, seed):
        if prompt == "p0":
            last_was_asked.wait(20)
        if prompt == "p19":
            last_was_asked.set()
        return f" {prompt}\n"

    backend, counts = connect(StandIn(answer), EVERYTHING), []
    answers = backend.generate(numbered(20), decoding, counts.append)
    assert answers == [Answer(f" p{index}\n", 3, "stop") for index in range(20)]
    assert sum(counts) == 20
    assert backend.generate([], decoding) == []


def test_sends_the_study_settings_and_switches_off_all_others(connect):
    server = StandIn()
    backend = connect(server, EVERYTHING, system_prompt="Be brief.")
    backend.generate([Request("{cue}", 2**63 - 1)], Decoding(True, 7, 0.7, 0.95, (">>",)))
    (body,) = server.requests
    assert body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "{cue}"},
    ]
    assert (body["max_tokens"], body["temperature"], body["top_p"], body["stop"]) == (7, 0.7, 0.95, [">>"])
    assert 0 <= body["seed"] < 2**31
    assert (NEUTRAL_FIELDS | {"top_p": 0.95}).items() <= body.items()


@pytest.mark.parametrize("fields", [OPENAI_FIELDS, OPENAI_FIELDS - {"seed", "stop"} | {"top_k"}])
def test_a_strict_server_gets_exactly_the_fields_that_it_takes(connect, fields):
    server = StandIn(lambda prompt, seed: "a. b", fields=fields)
    (answer,) = connect(server).generate(ONE, Decoding(True, 5, stop=(".",)))
    assert answer.text == "a"
    assert set(server.requests[0]) == fields - {"prompt"}


def test_the_token_limit_and_ignored_stop_strings(connect):
    backend = connect(StandIn(lambda prompt, seed: "a b; c. d e", ignores=["stop"]))
    assert backend.generate(ONE, Decoding(True, 2)) == [Answer("a b;", 2, "length")]
    assert backend.generate(ONE, Decoding(True, 4, stop=(".", ";"))) == [Answer("a b", None, "stop")]


def test_a_refusal_is_the_models_answer(connect):
    server = StandIn()
    backend = connect(server)
    server.faults.append(b'{"choices":[{"finish_reason":"stop","message":{"content":null,"refusal":"No."}}]}')
    assert backend.generate(ONE, CHAT) == [Answer("No.", None, "stop")]


def test_two_threads_share_one_bound_on_concurrency(connect):
    barrier, slots = threading.Barrier(3), threading.Semaphore(3)

    def answer(prompt, seed):
        if not slots.acquire(blocking=False):
            return "too many"
        barrier.wait(20)
        threading.Event().wait(0.03)  # Room for a fourth request to arrive, if one was sent.
        slots.release()
        return "three at once"

    backend = connect(StandIn(answer), concurrency=3, max_retries=0)
    with ThreadPoolExecutor(2) as pool:
        batches = list(pool.map(lambda _: backend.generate(numbered(9), CHAT), range(2)))
    assert [answer.text for batch in batches for answer in batch] == ["three at once"] * 18


@pytest.mark.parametrize(
    "fault",
    [429, 500, 503, "drop", "cut", "hang", b'{"error": {"code": 502}}', b'{"choices": [{"finish_reason": "error"}]}'],
)
def test_a_passing_fault_is_retried(connect, fault):
    server = StandIn()
    backend = connect(server, timeout=1.5, max_retries=2)
    server.faults.append(fault)
    assert backend.generate(ONE, CHAT) == [Answer("hello 0", 3, "stop")]
    assert server.requests[0] == server.requests[1]


@pytest.mark.parametrize(
    ("fault", "tries", "message"),
    [
        (429, 2, "Lower `concurrency`"),
        (500, 2, "HTTP 500"),
        ("drop", 2, "could not be reached in 2 tries"),
        ("hang", 2, "Raise `timeout`"),
        (400, 1, "rejected a request"),
        (401, 1, "Check the key in the environment variable SEMLAKE_KEY_127_0_0_1"),
        ((403, b'{"error": {"message": "Your account was flagged"}}'), 1, "denied access.*account was flagged"),
        ((400, b'{"error": {"message": "Too long", "input": "words for moderation"}}'), 1, "rejected a request"),
        (307, 1, "HTTP 307"),
        (b"<html>", 1, "not a completion"),
        (b"null", 1, "not a completion"),
        (b'{"choices": []}', 1, "not a completion"),
        (b'{"error": {"message": "busy"}}', 2, "busy"),
        (b'{"error": {"code": 400, "message": "no such route"}}', 1, "no such route"),
        ((429, b'{"error": {"code": "insufficient_quota", "message": "See your plan"}}'), 1, "no credit left"),
        (b'{"choices": [{"message": {"content": "a"}}]}', 1, "not a completion"),
        (b'{"choices": [{"finish_reason": "stop", "message": {"content": null}}]}', 1, "not a completion"),
        (b'{"choices": [{"finish_reason": "abort", "message": {"content": "a"}}]}', 1, "abort"),
    ],
)
def test_a_lasting_fault_raises_and_sends_no_more(connect, caplog, fault, tries, message):
    caplog.set_level(logging.DEBUG)
    server = StandIn()
    backend = connect(server, timeout=1.5, max_retries=1, concurrency=1)
    server.faults.extend([None, *[fault] * tries])
    with pytest.raises(SemlakeError, match=message) as raised:
        backend.generate(numbered(50), CHAT)
    assert len(server.requests) == 1 + tries
    assert raised.value.__context__ is raised.value.__cause__ is None
    assert "456789" not in "".join(traceback.format_exception(raised.value)) + caplog.text
    assert backend.generate(ONE, CHAT)[0].text == "hello 0"


def test_progress_can_stop_the_work_and_frees_a_request_in_flight(connect):
    def give_up(count):
        raise KeyboardInterrupt

    barrier = threading.Barrier(2)
    server = StandIn()
    backend = connect(server, concurrency=2, timeout=3600, max_retries=0)
    server.faults.append("hang")
    with pytest.raises(KeyboardInterrupt):
        backend.generate(numbered(50), CHAT, give_up)
    assert len(server.requests) == 2
    server.answer = lambda prompt, seed: str(barrier.wait(20))
    assert {answer.text for answer in backend.generate(numbered(2), CHAT)} == {"0", "1"}


def test_the_key_is_sent_and_never_comes_back(connect):
    server = StandIn(lambda prompt, seed: f"it is {KEY}", key=KEY)
    backend = connect(server)
    assert server.authorizations == {f"Bearer {KEY}"}
    assert "456789" not in repr(vars(backend))
    with pytest.raises(SemlakeError, match="put the API key in an answer"):
        backend.generate(ONE, CHAT)


def test_a_placeholder_key_is_an_ordinary_word(connect, monkeypatch):
    monkeypatch.setenv(VARIABLE, "EMPTY")
    assert connect(StandIn(lambda prompt, seed: "EMPTY")).generate(ONE, CHAT)[0].text == "EMPTY"


def test_no_other_key_or_address_is_taken_from_the_environment(connect, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}")
    with StandIn(key=KEY) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        with pytest.raises(SemlakeError, match=f"Put its key in the environment variable {VARIABLE}"):
            connect(server := StandIn(key=KEY))
        with pytest.raises(SemlakeError, match="base_url"):
            HttpBackend(ModelSpec("m"), ONLY_CHAT)
        assert other.requests == []
        assert server.headers and "456789" not in str(server.headers)
        HttpBackend(ModelSpec("m", base_url=other.url), ONLY_CHAT).close()
        assert other.headers["OpenAI-Project"] == KEY


def test_a_mangled_key_is_refused_unseen(connect, monkeypatch):
    monkeypatch.setenv(VARIABLE, f"{KEY}\nmore")
    with pytest.raises(SemlakeError, match=f"key in {VARIABLE}") as raised:
        connect(StandIn())
    assert "456789" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        None,
        "",
        "127.0.0.1:8000",
        "http://",
        "http://127.0.0.1:port",
        "http://me:secret@127.0.0.1/v1",
        "http://127.0.0.1/v1?key=secret",
    ],
)
def test_a_bad_address_is_refused_with_no_request(url):
    with pytest.raises(SemlakeError, match="base_url") as raised:
        check_needs(ModelSpec("m", base_url=url), ONLY_CHAT)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("quirk", "needs", "message"),
    [
        ({}, Needs(scores=True), "Scored choice"),
        ({"paths": ["/v1/chat/completions"]}, Needs(plain_text=True), "at /completions"),
        ({"paths": ["/v1/completions"]}, ONLY_CHAT, "at /chat/completions"),
        ({"ignores": ["sampling"]}, EVERYTHING, "does not sample"),
        ({"ignores": ["temperature"]}, ONLY_CHAT, "samples even at temperature 0"),
        ({"fields": OPENAI_FIELDS - {"temperature"}}, ONLY_CHAT, "temperature"),
        ({"constraint": None}, EVERYTHING, "cannot constrain"),
        ({"fields": OPENAI_FIELDS}, Needs(chat=True, constraint=True), "cannot constrain"),
    ],
)
def test_a_server_that_cannot_do_the_study_is_refused(connect, quirk, needs, message):
    with pytest.raises(SemlakeError, match=message):
        connect(StandIn(**quirk), needs)
    assert "semlake-http" not in [thread.name for thread in threading.enumerate()]


def test_only_what_is_needed_is_required_or_offered(connect):
    backend = connect(StandIn(ignores=["sampling"], constraint=None, paths=["/v1/chat/completions"]))
    assert backend.generate(ONE, CHAT)[0].text == "hello 0"
    for requests, decoding in [
        (ONE, PLAIN),
        (ONE, Decoding(True, 5, 0.7)),
        ([Request("a", 1, CHOICE)], CHAT),
    ]:
        with pytest.raises(ValueError, match="only checked for"):
            backend.generate(requests, decoding)


@pytest.mark.parametrize("ignores", [[], ["seed"]])
def test_a_server_that_ignores_seeds_is_used_with_a_warning(connect, caplog, ignores):
    connect(StandIn(ignores=ignores), Needs(chat=True, sampling=True))
    assert ("does not repeat a seed" in caplog.text) == bool(ignores)


@pytest.mark.parametrize("field", ["grammar", "structured_outputs"])
def test_a_constraint_is_sent_and_every_answer_is_held_to_it(connect, field):
    server = StandIn(lambda prompt, seed: "output: cat, cat", constraint=field)
    backend = connect(server, EVERYTHING)
    requests = [Request("pick", seed, CHOICE) for seed in range(40)]
    answers = backend.generate(requests, Decoding(True, 10, temperature=1.0))
    pairs = {f"output: {a}, {b}" for a in CHOICE.options for b in CHOICE.options if a != b}
    assert {answer.text for answer in answers} == pairs
    server.constraint = None
    with pytest.raises(SemlakeError, match="did not honour a constraint"):
        backend.generate(requests, CHAT)


def test_no_concurrency_at_all_is_refused(connect):
    with pytest.raises(SemlakeError, match="at least 1"):
        connect(StandIn(), concurrency=0)


@pytest.mark.parametrize(
    "fault",
    [
        (400, b'{"error": {"code": "content_filter", "message": "The prompt triggered a policy"}}'),
        (403, b'{"error": {"code": 403, "message": "This model requires moderation. Your input was flagged"}}'),
        b'{"choices": [{"finish_reason": "content_filter", "message": {"role": "assistant"}}]}',
        b'{"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT", "index": 0}]}',
        b'{"error": {"code": "content_filter"}}',
        (400, b'{"error": {"message": "Content Exists Risk", "type": "invalid_request_error"}}'),
        (403, b'{"code": "No permission", "error": "Content violates usage guidelines. Failed check: BIO"}'),
    ],
)
def test_a_filtered_prompt_is_an_answer_with_that_reason(connect, fault):
    server = StandIn()
    backend = connect(server, EVERYTHING, concurrency=1)
    server.faults.append(fault)
    filtered, other = backend.generate([Request("suicide", 1, CHOICE), *ONE], CHAT)
    assert (filtered, other.text) == (Answer("", None, "content_filter"), "hello 0")


def test_an_answer_has_its_time_and_what_the_server_calls_itself(connect):
    server = StandIn()
    backend = connect(server)
    choice = {"finish_reason": "eos", "message": {"content": "a"}}
    server.faults.append(json.dumps({"model": "m-0125", "system_fingerprint": "fp_1", "choices": [choice]}).encode())
    (answer,) = backend.generate(ONE, CHAT)
    assert answer == Answer("a", None, "stop")
    assert answer.served == {
        "answered_at": answer.served["answered_at"],
        "server_model": "m-0125",
        "fingerprint": "fp_1",
    }


class Provider(StandIn):
    """`quirk` gets a request, and may return a status and a reply in place of the usual ones."""

    def __init__(self, quirk):
        super().__init__()
        self.quirk = quirk

    def reply(self, path, authorization, body):
        found = self.quirk(body)
        return (found[0], json.dumps(found[1]).encode()) if found else super().reply(path, authorization, body)


def completion(text, reason="stop", **message):
    return {"choices": [{"finish_reason": reason, "message": {"content": text, **message}}]}


def opens_the_thought(whole):
    """Its template opens the thought, so the beginning of an answer has no mark."""
    return lambda body: (200, whole if body["max_tokens"] > 100 else completion("Hmm, the", "length"))


def refuses_top_p(body):
    return "top_p" in body and (400, {"error": {"message": "temperature and top_p cannot both be specified"}})


def thinks(field, value):
    reply = {"choices": [{"finish_reason": "length", "message": {"content": "", "reasoning": "Hmm"}}]}
    return lambda body: body.get(field) != value and (200, reply)


@pytest.mark.parametrize(
    ("quirk", "settings"),
    [
        (refuses_top_p, {}),
        (thinks("reasoning_effort", "none"), {}),
        (lambda body: not body["temperature"] and (200, completion("<think>\n\n</think>elm", "length")), {}),
        (thinks("think", False), {"extra_fields": '{"think": false}'}),
    ],
)
def test_a_provider_gets_the_fields_that_it_needs(connect, quirk, settings):
    backend = connect(Provider(quirk), Needs(chat=True, sampling=True), **settings)
    assert backend.generate(ONE, Decoding(True, 5, 0.7))[0].text == "hello 1"


@pytest.mark.parametrize(
    ("quirk", "needs", "message"),
    [
        (refuses_top_p, Needs(chat=True, sampling=True, top_p=0.95), "Set `top_p`"),
        (thinks("think", False), ONLY_CHAT, "thinking"),
        (lambda body: (200, completion("<think>Otters are", "length")), ONLY_CHAT, "thinking"),
        (lambda body: (200, completion("[THINK]Otters.[/THINK] elm")), ONLY_CHAT, "thinking"),
        (opens_the_thought(completion("Hmm, a greeting.</think>Hello")), ONLY_CHAT, "thinking"),
        (opens_the_thought(completion("Hello", reasoning_content="Hmm")), ONLY_CHAT, "thinking"),
        (lambda body: (400, {"error": {"code": "content_filter"}}), ONLY_CHAT, "even a harmless prompt"),
        (
            lambda body: body["max_tokens"] < 16 and (400, {}),
            Needs(chat=True, fewest_tokens=10),
            "Raise `max_new_tokens`",
        ),
        (
            lambda body: (
                200,
                {"system_fingerprint": "fp_ollama", "choices": [{"finish_reason": "stop", "text": "a"}]},
            ),
            Needs(plain_text=True),
            "Ollama",
        ),
    ],
)
def test_what_a_provider_cannot_do_is_said_before_the_run(connect, quirk, needs, message):
    with pytest.raises(SemlakeError, match=message):
        connect(Provider(quirk), needs)


def test_retries_outlast_a_quota_of_a_minute(connect, monkeypatch):
    server, waits = StandIn(), []
    backend = connect(server)

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    server.faults.extend([b'{"error": {"code": 429}}'] * 6)
    assert backend.generate(ONE, CHAT)[0].text == "hello 0"
    assert sum(waits) > 60


def test_paid_answers_are_not_asked_for_again(connect, tmp_path):
    server = StandIn()
    backend = Journaled(connect(server, concurrency=4), tmp_path / "journal")
    server.faults.extend([*[None] * 10, 401])
    with pytest.raises(SemlakeError):
        backend.generate(numbered(30), CHAT)
    with backend.path.open("a") as file:
        file.write('\n["a line that a kill cut sh')
    assert [answer.text for answer in backend.generate(numbered(30), CHAT)] == [f"p{n} 0" for n in range(30)]
    assert len(server.requests) == 31
    assert all(answer.served for answer in backend.generate(numbered(30), CHAT))
    assert len(server.requests) == 31


def test_plain_text_begins_with_the_system_prompt(connect):
    server = StandIn()
    connect(server, Needs(plain_text=True), system_prompt="Be brief.").generate(ONE, PLAIN)
    assert server.requests[0]["prompt"] == "Be brief.\n\nhello"


def test_an_answer_of_another_model_stops_the_work_and_is_not_kept(connect, tmp_path):
    def reply(body):
        prompt = body["messages"][-1]["content"]
        name = "llama" if prompt in (PROBE_PROMPT, "p0", "p1") else "mistral"
        return 200, completion(name) | {"model": name}

    backend = Journaled(connect(Provider(reply), concurrency=1), tmp_path / "journal")
    with pytest.raises(SemlakeError, match="another model, 'mistral', and the earlier answers came from 'llama'"):
        backend.generate(numbered(5), CHAT)
    assert "mistral" not in backend.path.read_text()
    assert len(backend.path.read_text().strip().splitlines()) == 2
    backend = Journaled(backend.backend, backend.path, served_as="gemma")
    with pytest.raises(SemlakeError, match="came from 'gemma'"):
        backend.generate([Request("p0", 99)], CHAT)


@pytest.mark.parametrize(
    ("wishes", "earlier", "provider"),
    [
        ({}, None, "A"),
        ({}, "B", "B"),
        ({"zdr": True}, "B", "B"),
        ({"only": ["C"]}, "B", "C"),
        ({"order": ["C"]}, "B", "C"),
    ],
)
def test_a_router_is_held_to_one_provider(connect, wishes, earlier, provider):
    turns = itertools.cycle("ABC")

    def route(body):
        asked = body.get("provider", {})
        return 200, completion("a") | {"provider": (asked.get("only") or asked.get("order") or [next(turns)])[0]}

    backend = connect(server := Provider(route), extra_fields=json.dumps({"provider": wishes} if wishes else {}))
    backend.expect_model(None, earlier)
    assert {answer.served["provider"] for answer in backend.generate(numbered(6), CHAT)} == {provider}
    assert wishes.items() <= server.requests[0]["provider"].items()


@pytest.mark.parametrize("half", [rb"\ud83d", b"\xf0\x9f"])
def test_half_a_character_can_be_stored_in_any_field(connect, half):
    server = StandIn()
    backend = connect(server)
    reply = completion("fur HALF") | {"system_fingerprint": "fpHALF", "usage": {"completion_tokens": 2**70}}
    server.faults.append(json.dumps(reply).encode().replace(b"HALF", half))
    (answer,) = backend.generate(ONE, CHAT)
    assert (answer, answer.served["fingerprint"]) == (Answer("fur \ufffd", None, "stop"), "fp\ufffd")
    assert storable(Answer("\U0001f415 \udc15", 3, "stop")) == Answer("\U0001f415 \ufffd", 3, "stop")
