"""One module for each command. It has a function of its own name, whose parameters are the flags."""
