"""The tools that the runtime gives models. Each has its text, arguments and handler together."""
