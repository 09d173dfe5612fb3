"""Plays a scenario on a simulated clock."""
