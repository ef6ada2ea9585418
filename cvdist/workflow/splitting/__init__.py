"""The test rows and the folds."""
