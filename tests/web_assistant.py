"""Starts the web assistant recipe as its guide says, in a process of its own."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

RECIPE = Path(__file__).parents[1] / "recipes/web_assistant"


@dataclass
class Assistant:
    links: dict[str, str]
    last_words: str = ""

    @property
    def url(self):
        return self.links["ada"].partition("/sign-in")[0]

    @property
    def port(self):
        return self.url.rpartition(":")[2]


def command(*flags, recipe=RECIPE):
    return [sys.executable, recipe / "app.py", "--port", "0", *flags]


@contextmanager
def running(folder, *flags, recipe=RECIPE, stop=signal.SIGINT, **variables):
    """Fails unless the server stops cleanly, and has had nothing to complain of."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")} | variables
    with open(folder / "stderr.txt", "w+") as errors:
        arguments = command(*flags, recipe=recipe)
        server = subprocess.Popen(
            arguments, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True
        )
        try:
            lines = [server.stdout.readline() for _ in range(3)]
            assert all(lines), Path(errors.name).read_text()
            assistant = Assistant(dict(line.removeprefix("Sign in as ").strip().split(": ") for line in lines[1:]))
            yield assistant
            server.send_signal(stop)
            assistant.last_words = server.communicate(timeout=60)[0]
        finally:
            server.kill()
            server.wait()
        assert Path(errors.name).read_text() == ""
        assert server.returncode == (-stop if stop == signal.SIGKILL else 0)
