"""The OpenGL side: contexts, the device record, and running a plan."""
