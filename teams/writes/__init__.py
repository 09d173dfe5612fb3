"""The gate that every write passes, with its ledger and its checks."""
