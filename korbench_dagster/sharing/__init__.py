"""Passing responses between projects."""
