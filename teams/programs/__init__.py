"""Standing orders written in Python, which run in a sandbox."""
