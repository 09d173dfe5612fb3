"""A scenario as data: its apps, its events and the graph that they form."""
