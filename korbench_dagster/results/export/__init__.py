"""Results as files to pass on: which rows, with which marks, and in which format."""
