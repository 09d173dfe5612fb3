"""Finds the best mix of models for the money."""
