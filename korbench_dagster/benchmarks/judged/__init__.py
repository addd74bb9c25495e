"""Open-ended questions and conversations, whose replies a model judges."""
