"""Requests and their answers, for Python, the command line and HTTP alike."""
