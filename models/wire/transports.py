"""The two ways to carry a request: straight to an OpenAI-compatible server, or through LiteLLM.

Both run on the I/O loop, and give an `Answer` of plain data.
"""

import json
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from functools import lru_cache
from typing import Any, Protocol
from urllib.parse import parse_qsl, urlsplit

from ...protocols.base import JsonObject, to_json
from ..catalog import OPENAI_COMPATIBLE, load_litellm, load_openai
from .parameters import Outgoing
from .responses import ResponseAssembler, read_response
from .streams import Answer, Assembler, ReportedError

_CALLBACK_LISTS = (
    "callbacks", "input_callback", "success_callback", "failure_callback",
    "_async_input_callback", "_async_success_callback", "_async_failure_callback",
)  # fmt: skip


class Timer(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...


def goes_direct(outgoing: Outgoing) -> bool:
    """Unless LiteLLM has something to translate, or the host has set its callbacks and so expects to see each call."""
    if outgoing.provider not in OPENAI_COMPATIBLE or not outgoing.address:
        return False
    settings: JsonObject = vars(litellm) if (litellm := sys.modules.get("litellm")) else {}
    # It adds "cache" to these lists by itself, even if the host has set no cache.
    has_callbacks = any(callback != "cache" for name in _CALLBACK_LISTS for callback in settings.get(name) or ())
    return not (has_callbacks or settings.get("cache"))


@lru_cache(maxsize=4)
def _connections(process: int) -> Any:
    """By process id: a fork must not share its parent's sockets."""
    return load_openai().DefaultAsyncHttpxClient()


@lru_cache(maxsize=256)
def _client(process: int, address: str, key: str | None) -> Any:
    parts = urlsplit(address)
    return load_openai().AsyncOpenAI(
        base_url=parts._replace(query="", fragment="").geturl(),
        default_query=dict(parse_qsl(parts.query, keep_blank_values=True)),
        api_key=key,
        max_retries=0,
        timeout=None,
        http_client=_connections(process),
    )


def prepare_direct() -> None:
    _connections(os.getpid())


async def send_direct(outgoing: Outgoing, key: str | None, timer: Timer, hear: Callable[[str], None]) -> Answer:
    # Bytes out and plain data back: the package's typed requests and responses would cost more than all the rest.
    openai, client = load_openai(), _client(os.getpid(), outgoing.address, key)
    content = to_json({"model": outgoing.model, **outgoing.body}).encode(errors="replace")
    streams = "stream" in outgoing.body
    timer.start()
    result = await client.post(
        "/responses" if outgoing.uses_responses else "/chat/completions",
        content=content,
        cast_to=object if streams else bytes,
        stream=streams,
        stream_cls=openai.AsyncStream[object],
    )
    if streams:
        async with result:
            if "json" not in result.response.headers.get("content-type", ""):
                return await _assembled(result, outgoing, timer, hear)
            result = await result.response.aread()  # a server that doesn't stream
    timer.stop()
    try:
        return _whole(json.loads(result), outgoing)
    except json.JSONDecodeError:
        raise ValueError(f"its answer is not JSON: {result[:200]!r}") from None


async def _assembled(
    chunks: AsyncIterator[JsonObject], outgoing: Outgoing, timer: Timer, hear: Callable[[str], None]
) -> Answer:
    assembler = ResponseAssembler(hear) if outgoing.uses_responses else Assembler(hear)
    async for chunk in chunks:
        assembler.add(chunk)
    timer.stop()
    if not (assembler.answer.finish_reason or assembler.answer.usage):
        raise ValueError("the stream ended before the reply did")
    return assembler.answer


def _whole(answer: Any, outgoing: Outgoing) -> Answer:
    try:
        if error := answer.get("error"):
            raise ReportedError(error)
        return read_response(answer) if outgoing.uses_responses else Answer.of(answer)
    except (LookupError, TypeError, AttributeError):
        raise ValueError(f"its answer is no reply: {to_json(answer):.200}") from None


async def send_through_litellm(
    outgoing: Outgoing, key: str | None, timer: Timer, hear: Callable[[str], None], timeout: float
) -> Answer:
    litellm, streams = load_litellm(), "stream" in outgoing.body

    def hook(details: JsonObject) -> None:
        if details.get("log_event_type") == "pre_api_call":
            timer.start()
        elif details.get("log_event_type") == "post_api_call" and not streams:
            timer.stop()

    name = f"{outgoing.provider}/{outgoing.model}"
    response = await (litellm.aresponses if outgoing.uses_responses else litellm.acompletion)(
        model=name,
        api_base=outgoing.address,
        api_key=key,
        timeout=timeout,
        max_retries=0,
        drop_params=True,
        logger_fn=hook,
        **outgoing.body,
    )
    if not streams:
        answer = _whole(_plain(response), outgoing)
    elif outgoing.uses_responses:
        async with aclosing(getattr(response, "response", response)):
            return await _assembled((_plain(event) async for event in response), outgoing, timer, hear)
    else:
        async with aclosing(response):
            answer, response = await _read_chat_stream(response, outgoing, timer, hear)
    if answer.usage and outgoing.provider not in (*OPENAI_COMPATIBLE, "ollama_chat"):
        with suppress(Exception):  # a model that it doesn't list
            listed = response._hidden_params.get("response_cost")
            answer.listed_cost = listed or litellm.completion_cost(response, model=name)
    return answer


async def _read_chat_stream(
    stream: Any, outgoing: Outgoing, timer: Timer, hear: Callable[[str], None]
) -> tuple[Answer, Any]:
    chunks, refusal = list[Any](), list[str]()
    if hasattr(source := getattr(stream, "completion_stream", None), "__aiter__"):
        stream.completion_stream = _RefusalTap(source, refusal)

    async def plain_chunks() -> AsyncIterator[JsonObject]:
        async for chunk in stream:
            chunks.append(chunk)
            yield _plain(chunk)

    answer = await _assembled(plain_chunks(), outgoing, timer, hear)
    # Its builder knows each provider's thinking blocks, but loses tool calls that have no id.
    built = load_litellm().stream_chunk_builder(chunks)
    ours = {"content": None, "tool_calls": None} | answer.message | {"refusal": "".join(refusal)}
    answer.message = Answer.of(_plain(built)).message | ours
    # It also makes up the usage that a server left out, and doesn't say so.
    if not any(getattr(chunk, "usage", None) for chunk in getattr(stream, "chunks", chunks)):
        answer.usage = None
    return answer, built


class _RefusalTap:
    """Stands before LiteLLM's stream reader, which drops the chunks of a refusal."""

    def __init__(self, source: Any, refusal: list[str]) -> None:
        self._source, self._chunks, self._refusal = source, aiter(source), refusal

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def __aiter__(self) -> "_RefusalTap":
        return self

    async def __anext__(self) -> Any:
        chunk: Any = await anext(self._chunks)
        with suppress(AttributeError, LookupError, TypeError):  # each provider has its own kind of chunk
            self._refusal.append(chunk.choices[0].delta.refusal or "")
        return chunk


def _plain(response: Any) -> JsonObject:
    return response.model_dump(exclude_none=True, warnings=False)
