"""What every other package builds on: records, settings, errors, hashing and files."""
