"""The tasks that one agent has given to others."""
