"""Stage 1: every form of paths becomes one table of rows, with its unbroken segments."""
