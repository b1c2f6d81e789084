"""The store of shared steps: how a step is named, and where its result is kept."""
