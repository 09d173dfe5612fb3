"""Many conversations on one store, each awake only while it has something to do."""
