"""The families of the basic splits: one mechanism each, on a small phone, mostly with dictated text."""
