"""Standing orders, which keep time and act with no model call."""
