"""A scripted model server on 127.0.0.1 that stands in for each provider in `PROVIDERS`, in its own wire format.

    with Loopback([ToolCall(name="get_weather", args={"city": "Oslo"}), "Sunny."]) as server:
        model = connect(server.spec("anthropic"))

A script is a list of steps, a function of the `Seen` request, or a mapping of model names to those. A step is a text,
a `ToolCall` or a list of them, a `Reply`, a `Failure`, or a function that gives one. A request that the real provider
would refuse gets a 400, and fails the test when the `with` block ends.
"""

import json
import os
import re
import selectors
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from loopback_formats import REPLIES, STREAMS
from loopback_rules import RULES, Refused

from onbeat.models import ModelSpec
from onbeat.protocols import ToolCall

FORMATS = ("openai", "anthropic")
PROVIDERS = {
    "openai": "openai/gpt-5.2",
    "responses": "openai/gpt-5.6-luna",
    "anthropic": "anthropic/claude-sonnet-5-5",
    "gemini": "gemini/gemini-3.6-flash",
    "deepseek": "deepseek/deepseek-v4-pro",
    "mistral": "mistral/mistral-large-latest",
    "openrouter": "openrouter/google/gemini-3.6-flash",
    "ollama": "ollama/qwen3",
}
"""A current model for each stand-in."""
_ROUTES = {
    "/(deepseek|mistral|openrouter)/v1/chat/completions": "openai",
    "/v1/chat/completions": "openai",
    "/v1/responses": "responses",
    "/v1/messages": "anthropic",
    "/models/(?P<model>[^/:]+):(?P<stream>streamG|g)enerateContent": "gemini",
    "/api/chat": "ollama",
}


@dataclass
class Reply:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    """A call's `unparsed` is sent as its arguments, and its `id` is kept if it has one."""
    delay: float | None = None
    truncated: bool = False
    input_tokens: int = 100
    output_tokens: int = 20
    cached_tokens: int = 0
    break_stream: bool = False
    """Drop the connection after the streamed text."""
    filtered: bool = False
    """A content filter stopped the reply, after its text."""
    refusal: str | None = None
    has_usage: bool = True


@dataclass
class Failure:
    status: int = 500
    message: str = "scripted failure"
    headers: dict[str, str] = field(default_factory=dict)
    delay: float | None = None
    body: str | None = None
    """Sent as it is, in place of the provider's error object."""
    is_stream: bool = False


@dataclass
class Seen:
    format: str
    body: dict
    headers: dict[str, str]
    number: int = 0
    provider: str = ""
    """Whose rules hold: the format's own, or those of a provider that speaks OpenAI's."""
    path: str = ""
    closed: threading.Event = field(default_factory=threading.Event)
    """Set if the client hung up before its answer was due."""

    @property
    def model(self):
        return self.body["model"]

    @property
    def tools(self):
        return [tool["name"] for tool in self.declarations]

    @property
    def declarations(self):
        tools = self.body.get("tools", [])
        if self.format == "gemini":
            return [
                each for tool in tools for each in tool.get("function_declarations") or tool["functionDeclarations"]
            ]
        return [tool.get("function", tool) for tool in tools]

    @property
    def messages(self):
        """`(role, text)` pairs in any format, the system prompt included. Tool results have the role `tool`."""
        if self.format in ("responses", "gemini"):
            return list((_responses_pairs if self.format == "responses" else _gemini_pairs)(self.body))
        pairs = [("system", _text(self.body["system"]))] if self.body.get("system") else []
        for message in self.body["messages"]:
            blocks = message.get("content") if isinstance(message.get("content"), list) else []
            results = [("tool", _text(block.get("content"))) for block in blocks if block["type"] == "tool_result"]
            text = _text(message.get("content"))
            pairs += results + ([(message["role"], text)] if text or not results else [])
        return pairs

    @property
    def text(self):
        return "\n".join(text for _, text in self.messages)


def _text(content):
    return "\n".join(part["text"] for part in content if "text" in part) if isinstance(content, list) else content or ""


def _responses_pairs(body):
    if body.get("instructions"):
        yield "system", body["instructions"]
    for item in body["input"]:
        if item.get("type") == "function_call_output":
            yield "tool", _text(item["output"])
        elif item.get("type") != "reasoning":
            yield item.get("role", "assistant"), _text(item.get("content"))


def _gemini_pairs(body):
    if system := body.get("system_instruction"):
        yield "system", _text(system["parts"])
    for turn in body["contents"]:
        results = [part["function_response"]["response"] for part in turn["parts"] if "function_response" in part]
        yield from (("tool", json.dumps(result)) for result in results)
        if (text := _text(turn["parts"])) or not results:
            yield "assistant" if turn.get("role") == "model" else "user", text


class Loopback(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, script, *, delay=0.0, keep_requests=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        scripts = script if isinstance(script, dict) else {None: script}
        self.scripts = {model: steps if callable(steps) else deque(steps) for model, steps in scripts.items()}
        self.delay = delay
        self.keep_requests = keep_requests
        self.requests: list[Seen] = []
        self.problems: list[str] = []
        self.count = self.open_now = self.most_open = 0
        self.lock = threading.Lock()
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        """The base URL for `openai/...` models. `anthropic/...` models take `root`."""

    def spec(self, format="openai", model="loopback", **settings):
        base = self.url if format == "openai" else self.root
        return ModelSpec(name=f"{format}/{model}", api_base=base, **settings)

    def stand_in(self, provider, name=None, **settings):
        """The spec of a model that is served here under that provider's rules."""
        if provider == "ollama":  # or LiteLLM would ask about the model at Ollama's usual address
            os.environ["OLLAMA_API_BASE"] = self.root
        prefix = f"/{provider}" if provider in ("deepseek", "mistral", "openrouter") else ""
        return ModelSpec(name=name or PROVIDERS[provider], api_base=f"{self.root}{prefix}/v1", **settings)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, error_type, *_):
        self.shutdown()
        self.server_close()
        assert not self.problems, self.problems

    def answer(self, seen):
        with self.lock:
            self.count = seen.number = self.count + 1
            if self.keep_requests:
                self.requests.append(seen)
        try:
            problem = next(RULES[seen.provider](seen.body, seen.headers), None)
            assert problem is None, problem
            script = self.scripts.get(seen.model, self.scripts.get(None))
            assert script, f"no step left for {seen.model}"
            step = script if callable(script) else script.popleft()
            step = step(seen) if callable(step) else step
        except Exception as error:
            self.problems.append(f"request {seen.number}: {error!r}")
            return Failure(error.status if isinstance(error, Refused) else 400, str(error), delay=0)
        if isinstance(step, Reply | Failure):
            return step
        return Reply(step) if isinstance(step, str) else Reply(calls=[step] if isinstance(step, ToolCall) else step)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_POST(self):
        raw = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(raw) < length:
            raise ConnectionResetError
        path = self.path.partition("?")[0]
        if path.endswith("/api/show"):
            return self.send(200, json.dumps({"template": "{{ .Tools }}", "capabilities": ["completion", "tools"]}))
        routes = ((format, found) for route, format in _ROUTES.items() if (found := re.search(f"{route}$", path)))
        format, found = next(routes, (None, None))
        if format is None:
            self.server.problems.append(f"unknown path {self.path}")
            return self.send(404, "{}")
        body, headers = json.loads(raw), {name.lower(): value for name, value in self.headers.items()}
        if format == "gemini":
            body |= {"model": found["model"], "stream": found["stream"] != "g"}
        provider = found[1] if format == "openai" and found.groups() else format
        seen = Seen(format, body, headers, provider=provider, path=self.path)
        step = self.server.answer(seen)
        if self.client_leaves_within(self.server.delay if step.delay is None else step.delay):
            seen.closed.set()
            self.close_connection = True
        elif isinstance(step, Failure):
            error = {"type": "error", "error": {"type": "scripted_error", "message": step.message}}
            kind = {"Content-Type": "text/event-stream"} if step.is_stream else {}
            self.send(step.status, json.dumps(error) if step.body is None else step.body, kind | step.headers)
        elif seen.body.get("stream"):
            self.stream(STREAMS[format](step, seen), step.break_stream, as_lines=format == "ollama")
        else:
            self.send(200, json.dumps(REPLIES[format](step, seen)))

    def client_leaves_within(self, seconds):
        with self.server.lock:
            self.server.open_now += 1
            self.server.most_open = max(self.server.most_open, self.server.open_now)
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            left = bool(selector.select(seconds))
        with self.server.lock:
            self.server.open_now -= 1
        return left

    def send(self, status, text, headers=()):
        self.send_response(status)
        length = len(text.encode())
        for name, value in {"Content-Type": "application/json", "Content-Length": length, **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def stream(self, events, broken, as_lines):
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson" if as_lines else "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            data = f"{name}data: {json.dumps(event) if isinstance(event, dict) else event}\n\n".encode()
            data = json.dumps(event).encode() + b"\n" if as_lines else data
            if broken and (b'"stop_reason": "' in data or b'"finish_reason": "' in data):
                raise ConnectionResetError
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")
