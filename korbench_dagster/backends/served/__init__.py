"""Back ends that start an inference server for a checkpoint, and ask it through the `openai` client."""
