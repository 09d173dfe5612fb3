"""Where scenarios come from: Python, YAML and JSON files, and Gaia2's dataset."""
