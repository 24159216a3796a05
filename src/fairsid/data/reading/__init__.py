"""Events, items and impressions, read from the files that users really have."""
