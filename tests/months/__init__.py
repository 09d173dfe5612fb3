"""A seeded simulation of a service over 90 days: its users, its outages, and what must hold through them all.

`python -m months --help` in `tests/` plays any number of them. It uses only the public API.
"""
