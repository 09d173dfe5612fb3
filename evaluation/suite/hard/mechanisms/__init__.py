"""The parts of hard tasks. Each writes one paragraph, with its events and its expected writes.

A mechanism builds on what those before it left in the `Story`: people, facts, a count and a moment.
"""
