"""Many episodes: planning them, and playing them side by side."""
