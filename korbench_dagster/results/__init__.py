"""Results as they are passed on: the selection, its marks, the report and the exports."""
