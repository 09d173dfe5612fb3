"""Gets a reply from a role's models in time, and logs each call."""
