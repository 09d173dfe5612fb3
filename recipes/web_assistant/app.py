"""A web assistant for many users, on one Host. docs/web-assistant.md walks through it.

With no --model it needs no key, and a scripted stand-in answers.
"""

import argparse
import asyncio
import signal
import socket
import sys
from functools import partial
from pathlib import Path

import routes
import sign_in
import uvicorn
from assistant import conversation
from database import Database
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from stand_in import StandIn

from onbeat.models import warm_up
from onbeat.protocols import InputError, OnbeatError, ToolError
from onbeat.serving import Host

HEADERS = [("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'"), ("Cache-Control", "no-store")]

app = FastAPI(openapi_url=None)
app.include_router(sign_in.router)
app.include_router(routes.router)
app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))


@app.exception_handler(OnbeatError)
async def explain(request: Request, error: OnbeatError) -> JSONResponse:
    """Any error but a wrong input may pass, as a full mailbox does, so the sender should try again."""
    return JSONResponse({"detail": str(error)}, 400 if isinstance(error, InputError | ToolError) else 503)


@app.exception_handler(RequestValidationError)
async def explain_request(request: Request, error: RequestValidationError) -> JSONResponse:
    problems = [f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors()]
    return JSONResponse({"detail": "; ".join(problems).encode(errors="replace").decode()}, 422)


async def serve(options: argparse.Namespace) -> None:
    listener = socket.create_server(("127.0.0.1", options.port))
    options.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    database = Database(options.data / "app.sqlite")
    if options.model:
        warm_up([options.model])
    make = partial(conversation, options.model or StandIn(), database)
    async with make(options.users[0]):
        pass  # a missing key or a faulty tool shows now, and not at someone's first message

    config = uvicorn.Config(app, headers=HEADERS, log_level="warning")  # an access log would hold the tokens
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)  # so that the host closes before the process ends

    async with Host(make, options.data / "conversations.sqlite") as host:
        app.state.host, app.state.database, app.state.model_name = host, database, options.model
        print(f"Model: {options.model or 'a scripted stand-in. For a real one, add --model PROVIDER/NAME.'}")
        for user in options.users:
            link = f"http://127.0.0.1:{listener.getsockname()[1]}{sign_in.sign_in_link(database, user)}"
            print(f"Sign in as {user}: {link}", flush=True)
        await server.serve([listener])
        for user in await host.conversations():
            usage = await host.conversation(user).usage()
            cost = "cost unknown" if usage.cost is None else f"${usage.cost:.4f}"
            print(f"{user}: {usage.input_tokens + usage.output_tokens:,} tokens, {cost}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a LiteLLM name, such as openai/gpt-5.6-luna, whose key is in the environment")
    parser.add_argument("--users", nargs="+", default=["ada", "bob"], help="who gets a sign-in link (default: ada bob)")
    parser.add_argument("--port", type=int, default=8000, help="on 127.0.0.1; 0 picks a free one (default: 8000)")
    parser.add_argument("--data", type=Path, default="assistant-data", help="a folder (default: assistant-data)")
    try:
        asyncio.run(serve(parser.parse_args()))
    except (OnbeatError, OSError, OverflowError) as error:
        sys.exit(f"The assistant can't start: {error}")
