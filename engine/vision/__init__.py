"""Face tracking, masks and the other parts of a camera lens."""
