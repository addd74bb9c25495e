"""Asking models, through the cache of all that they have answered."""
