"""Reading tables from the files that people really have."""
