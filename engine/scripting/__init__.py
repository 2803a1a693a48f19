"""Scenes that come from files: scripts that reload, scene files, and behaviours with no code."""
