"""Turns a plan into the source of a program, and answers the questions that such a program asks."""
