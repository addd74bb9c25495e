"""The work behind each asset, and the plan of what is out of date. Nothing here knows of Dagster."""
