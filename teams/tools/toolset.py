"""The tools of one role: those of its apps, and those of the runtime."""

from dataclasses import replace

from ..spec.roles import Role
from .order_tools import SCHEDULE, WATCH
from .program_tools import RUN_PROGRAM, SIGNATURES
from .talk_tools import ASK, EXECUTOR_WAIT, FINAL_ANSWER, MESSAGE_USER, REPORT, WAIT
from .task_tools import AMEND, ANSWER, CANCEL, DELEGATE, expert_tool

RUNTIME_TOOLS = (
    *(DELEGATE, ANSWER, RUN_PROGRAM, SIGNATURES, SCHEDULE, WATCH, AMEND, CANCEL),
    *(WAIT, MESSAGE_USER, EXECUTOR_WAIT, ASK, REPORT),
)


class Toolset:
    def __init__(self, role: Role, staff: str = "", guide: str = "") -> None:
        offered = [FINAL_ANSWER] if role.is_expert else [*map(expert_tool, role.experts), *RUNTIME_TOOLS]
        self.runtime = {tool.name: tool for tool in offered if tool.is_for(role)}
        if staff:
            self.runtime["delegate"] = replace(DELEGATE, description=f"{DELEGATE.description}\n\n{staff}")
        if guide:
            self.runtime["run_program"] = replace(RUN_PROGRAM, description=f"{RUN_PROGRAM.description}\n\n{guide}")
        self._app_tools = {tool.name: tool for app in role.usable for tool in app.tools}
        self.tools = (*self._app_tools.values(), *(own.tool for own in self.runtime.values()))

    def resolve(self, name: str) -> str | None:
        """The tool that a model means, also when it leaves out the app or adds a prefix."""
        if name in self.runtime or name in self._app_tools:
            return name
        bare = name.rpartition(".")[2]
        found = [tool.name for tool in self.tools if bare in (tool.name, tool.name.partition("__")[2])]
        return found[0] if len(found) == 1 else None

    def app_of_write(self, name: str) -> str | None:
        tool = self._app_tools.get(self.resolve(name) or "")
        return tool.app if tool and tool.writes else None

    def acts(self, name: str) -> bool:
        own = self.runtime.get(self.resolve(name) or "")
        return own.acts if own else self.app_of_write(name) is not None
