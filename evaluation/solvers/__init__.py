"""A solver for each built-in family, which sees only the task's words. Each is named after its family."""
