"""The objects that turn responses into scores."""
