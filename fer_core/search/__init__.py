"""The search: spaces, the ledger, and trials on Ray Tune."""
