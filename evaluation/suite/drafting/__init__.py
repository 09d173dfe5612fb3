"""What every built-in scenario is made of: a synthetic phone, calls on it, and a graph of events."""
