"""A workspace: its settings, its inputs and its own files."""
