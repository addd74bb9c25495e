"""One module or package per way to reach a model: requests -> responses."""
