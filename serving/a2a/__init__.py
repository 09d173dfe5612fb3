"""The A2A protocol, as a server and as a client."""
