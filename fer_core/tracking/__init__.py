"""MLflow: where the records go, how the ledger is copied there, and the model registry."""
