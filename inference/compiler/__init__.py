"""From a model to a plan: lower, fuse, lay out, place in memory, check. None of it needs GL."""
