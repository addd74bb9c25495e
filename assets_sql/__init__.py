"""The SQL assets, shipped as package data."""
