"""What everything else builds on: errors, limits, work in steps, and saving a file whole."""
