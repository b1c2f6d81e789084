"""Reading data sets, and splitting them so that nothing leaks."""
