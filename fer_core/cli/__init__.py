"""The `fer` command. Each command imports what it needs when it runs, so that help and refusals are quick."""
