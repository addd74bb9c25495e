"""Grading replies to maths questions."""
