"""Dagster assets, checks, partitions, resources and automation."""
