"""One module or package per benchmark: files -> items -> requests -> scores."""
