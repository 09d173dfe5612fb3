"""The two ways to carry a request: straight to an OpenAI-compatible server, or through LiteLLM.

Both run on the I/O loop, and give an `Answer` of plain data.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Protocol
from urllib.parse import parse_qsl, urlsplit

import msgspec

from ...protocols.base import JsonObject, to_json
from ..catalog import OPENAI_COMPATIBLE, load_litellm, load_openai
from .parameters import Outgoing
from .streams import Answer, Assembler

_CALLBACK_LISTS = (
    "callbacks", "input_callback", "success_callback", "failure_callback",
    "_async_input_callback", "_async_success_callback", "_async_failure_callback",
)  # fmt: skip


class Timer(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...


def goes_direct(outgoing: Outgoing) -> bool:
    """Unless LiteLLM has something to translate, or the host has set its callbacks and so expects to see each call."""
    if outgoing.provider not in OPENAI_COMPATIBLE or not outgoing.address or outgoing.uses_responses:
        return False
    litellm = sys.modules.get("litellm")
    return not (litellm and any(vars(litellm).get(name) for name in _CALLBACK_LISTS))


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
        "/chat/completions",
        content=content,
        cast_to=object if streams else bytes,
        stream=streams,
        stream_cls=openai.AsyncStream[object],
    )
    if streams:
        async with result:
            if "json" not in result.response.headers.get("content-type", ""):
                return await _read_stream(result, timer, hear)
            result = await result.response.aread()  # a server that doesn't stream
    timer.stop()
    try:
        completion = msgspec.json.decode(result)
    except msgspec.DecodeError:  # also half a surrogate pair, which is mended later
        completion = json.loads(result)
    if isinstance(completion, dict) and (error := completion.get("error")):
        raise openai.APIError(to_json(error), None, body=error)
    return _whole(completion)


async def _read_stream(stream: Any, timer: Timer, hear: Callable[[str], None]) -> Answer:
    assembler = Assembler(hear)
    async for chunk in stream:
        assembler.add(chunk)
    timer.stop()
    if not (assembler.answer.finish_reason or assembler.answer.usage):
        raise ValueError("the stream ended before the reply did")
    return assembler.answer


def _whole(completion: Any) -> Answer:
    try:
        return Answer.of(completion)
    except (LookupError, TypeError):
        raise ValueError(f"its answer is no chat completion: {to_json(completion):.200}") from None


async def send_through_litellm(
    outgoing: Outgoing, key: str | None, timer: Timer, hear: Callable[[str], None], timeout: float
) -> Answer:
    litellm, streams = load_litellm(), "stream" in outgoing.body

    def hook(details: JsonObject) -> None:
        if details.get("log_event_type") == "pre_api_call":
            timer.start()
        elif details.get("log_event_type") == "post_api_call" and not streams:
            timer.stop()

    response = await litellm.acompletion(
        model=f"{outgoing.provider}/{outgoing.model}",
        api_base=outgoing.address,
        api_key=key,
        timeout=timeout,
        max_retries=0,
        drop_params=True,
        logger_fn=hook,
        **outgoing.body,
    )
    if streams:
        answer, response = await _read_litellm_stream(response, timer, hear)
    else:
        answer = _whole(_plain(response))
    if getattr(response, "usage", None):
        with suppress(Exception):  # a model that it doesn't list
            name = f"{outgoing.provider}/{outgoing.model.removeprefix('responses/')}"
            answer.listed_cost = response._hidden_params.get("response_cost") or (
                outgoing.provider != "ollama_chat" and litellm.completion_cost(response, model=name)
            )
    return answer


async def _read_litellm_stream(stream: Any, timer: Timer, hear: Callable[[str], None]) -> tuple[Answer, Any]:
    assembler, chunks = Assembler(hear), list[Any]()
    try:
        async for chunk in stream:
            chunks.append(chunk)
            assembler.add(_plain(chunk))
    finally:
        await stream.aclose()
    timer.stop()
    # Its builder knows each provider's thinking blocks, but loses tool calls that have no id.
    built, answer = load_litellm().stream_chunk_builder(chunks), assembler.answer
    answer.message = _whole(_plain(built)).message | {"content": None, "tool_calls": None} | answer.message
    # It also makes up the usage that a server left out, and doesn't say so.
    if not any(getattr(chunk, "usage", None) for chunk in getattr(stream, "chunks", chunks)):
        answer.usage = None
    return answer, built


def _plain(response: Any) -> JsonObject:
    return response.model_dump(exclude_none=True, warnings=False)
