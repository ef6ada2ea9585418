"""Job files, run folders, and the commands that work on them."""
