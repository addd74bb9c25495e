"""Everything that judges a response. A change here redoes scores, and never a model call."""
