"""Wires up one run."""
