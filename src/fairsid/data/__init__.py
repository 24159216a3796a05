"""Readers, checks, splits and the sample shop."""
