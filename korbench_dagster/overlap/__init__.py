"""Finding questions in a training corpus."""
