"""The ML component, and its place in the frame."""
