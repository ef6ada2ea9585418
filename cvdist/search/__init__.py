"""The drop-in classes and functions, and the ways of deciding which pairs to evaluate."""
