"""Runs a team on real tools: conversations, approvals, restarts and A2A."""

from ..environment.live.mcp_config import McpServer
from .a2a.entry import a2a_app, remote_executor
from .conversations.approval import Approval, Policy
from .conversations.conversation import Conversation
from .conversations.scripts import ask
from .conversations.stream import Reply, Skipped, Text

__all__ = [
    "Approval", "Conversation", "McpServer", "Policy", "Reply", "Skipped", "Text", "a2a_app", "ask", "remote_executor",
]  # fmt: skip
