"""Finding what would leak through a random split: repeated subjects, dependence in time, and repeated records."""
