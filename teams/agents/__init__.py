"""The readers of a mailbox."""
