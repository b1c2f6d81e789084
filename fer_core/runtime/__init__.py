"""Everything that touches Ray: starting and joining it, Tune, tasks, and the cache across a cluster."""
