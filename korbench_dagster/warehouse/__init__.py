"""The result store, the request cache, SQL assets and publication."""
