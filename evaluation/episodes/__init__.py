"""One team in one scenario, from its start to its verdict."""
