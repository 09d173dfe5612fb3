"""The hard splits: tasks composed of mechanisms, in twins, on phones of Gaia2's size."""
