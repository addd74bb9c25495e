"""Scoring by a model's verdict."""
