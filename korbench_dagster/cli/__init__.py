"""The `korbench` command."""
