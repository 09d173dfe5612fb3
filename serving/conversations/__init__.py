"""One team at work for one user, on real tools."""
