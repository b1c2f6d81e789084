"""Starting Ray so that it listens and talks only where it should."""
