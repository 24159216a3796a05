"""The workspace, and the steps that a flow runs in it."""
