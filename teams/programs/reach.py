"""What one role's programs can name, and the check of a program against that."""

import re
from collections import OrderedDict
from functools import lru_cache

from ...protocols.errors import ToolError
from ...protocols.model import Tool
from ..spec.roles import Role
from .library import NAMES, STAFF_STUB, STUBS, TOP_STUB, library
from .sandbox import has_module, type_report
from .signatures import Signatures
from .source import Source, read_source
from .type_errors import sure_errors

_KEPT = 256
_PLACE = re.compile(r"^.*?:(\d+)(:\d+: .*)$", re.MULTILINE)
_BOUND = r"(?m)^\s*(?:\w+, *)*{0}(?:, *\w+)* *=(?!=)|\b{0} *:=|\bfor (?:\w+, *)*{0}\b"
_known = OrderedDict[tuple[int, ...], "Reach"]()


class Reach:
    def __init__(self, tools: list[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.signatures = Signatures(tools, NAMES)
        self._held = tools
        self._texts: dict[tuple[str, ...], str] = {}
        self._stubs: dict[tuple[str, ...], str] = {}

    @staticmethod
    def of(role: Role) -> "Reach":
        """Episodes share their tools, so the signatures are worked out once in a process."""
        tools = [tool for app in role.reach for tool in app.tools]
        if (reach := _known.get(key := tuple(map(id, tools)))) is None:
            reach = _known[key] = Reach(tools)
            if len(_known) > _KEPT:
                _known.popitem(last=False)
        return reach

    def text(self, *apps: str) -> str:
        if apps not in self._texts:
            self._texts[apps] = self.signatures.text(*apps)
        return self._texts[apps]

    def named_in(self, source: Source) -> dict[str, dict[str, Tool]]:
        return {app: tools for app, tools in self.signatures.apps.items() if app in source.names}

    def whole_code(self, source: Source, task_began: float) -> str:
        return source.function + library(self.named_in(source), self.signatures.app_names, task_began)

    def check(self, code: str, role: Role) -> None:
        """Raises `ToolError` for what would surely stop the program."""
        source = read_source(code)
        stubs = STUBS + TOP_STUB * role.is_top + STAFF_STUB * bool(role.staff or role.experts) + self._stubs_for(source)
        stubs += f"{source.implied}\n"
        # The checker would go on taking a name that the program rebinds for the library's.
        stubs += "".join(f"{name}: _t.Any = None\n" for name in NAMES if re.search(_BOUND.format(name), source.text))
        lacking = [f"line {line}: there is no module {name}" for line, name in source.imports if not has_module(name)]
        if problems := [*source.problems, *lacking] or _type_errors(stubs, source.text):
            found = "\n".join(problems[:8])
            raise ToolError(
                f"Nothing ran. Mend the program and run it again:\n{found}{self._help(found, role)}", "invalid"
            )

    def _stubs_for(self, source: Source) -> str:
        apps = self.named_in(source)
        if (key := tuple(apps)) not in self._stubs:
            renamed = (
                tool.model_copy(update={"app": app, "name": f"{app}__{name}"})
                for app, tools in apps.items()
                for name, tool in tools.items()
            )
            self._stubs[key] = Signatures(renamed).stubs() + "".join(f"{app} = _App_{app}()\n" for app in apps)
        return self._stubs[key]

    def _help(self, problems: str, role: Role) -> str:
        words = set(re.findall(r"\w+", problems))
        reached = {app.name for app in role.reach}
        if closed := [app.name for app in role.all_apps if app.name in words and app.name not in reached]:
            return f'\n{closed[0]} is closed to you. Use notifications("{closed[0]}") and delegate(...).'
        if apps := [app for app in self.signatures.apps if app in words]:
            return f"\n{self.text(apps[0])}"
        if "not defined" in problems:
            return f"\nCall a tool as `await App.tool(...)`. Your apps: {', '.join(self.signatures.apps) or 'none'}."
        return ""


@lru_cache(maxsize=_KEPT)
def _type_errors(stubs: str, text: str) -> tuple[str, ...]:
    above = stubs.count("\n")
    own = [
        f"main.py:{int(line) - above}{rest}"
        for line, rest in _PLACE.findall(type_report(stubs + text))
        if int(line) > above and "outside of a function" not in rest
    ]
    return tuple(sure_errors("\n".join(own), text)) if own else ()
