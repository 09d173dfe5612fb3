"""Runs a team on real tools: conversations, approvals, restarts, hosts and A2A."""

from ..environment.live.mcp_config import McpServer
from .a2a.entry import a2a_app, remote_executor
from .conversations.approval import Approval, PendingApproval, Policy
from .conversations.conversation import Conversation
from .conversations.encoding import as_json
from .conversations.scripts import ask
from .conversations.stream import Reply, Skipped, Text
from .hosting.host import Host
from .hosting.hosted import HostedConversation
from .replay import replay_conversation

__all__ = [
    "Approval", "Conversation", "Host", "HostedConversation", "McpServer", "PendingApproval", "Policy", "Reply",
    "Skipped", "Text", "a2a_app", "as_json", "ask", "remote_executor", "replay_conversation",
]  # fmt: skip
