"""What the engine draws over a frame: the profiler's pages, and the errors of scripts."""
