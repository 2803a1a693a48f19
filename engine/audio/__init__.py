"""Sound that reaches the speakers: effects and music."""
