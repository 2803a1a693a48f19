"""The `framefit` command."""
