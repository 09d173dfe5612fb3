"""Real tools on the real clock: functions, classes and MCP servers."""
