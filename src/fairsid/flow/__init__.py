"""Runs: Prefect's tasks, DVC, and `fit`, which needs neither."""
