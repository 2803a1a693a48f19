"""Running a compiled model: its tasks, the meters that fit them to a budget, and both backends."""
