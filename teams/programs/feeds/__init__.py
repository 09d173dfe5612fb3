"""What a program follows, and how it tells what is new."""
