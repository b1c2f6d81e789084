"""A sweep from start to end: plan, prepare, search, test, and write the results."""
