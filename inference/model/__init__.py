"""Models and their files: loading, opsets, saving and quantising."""
