"""Running an experiment, from its checks to the test score."""
