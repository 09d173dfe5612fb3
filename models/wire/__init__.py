"""What is sent to a provider, and how its answer is read. Each provider's own rules are in `rules`."""
