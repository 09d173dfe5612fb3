"""Work on recorded episodes."""
