"""What was served, joined to what users did next: A/B tests, and impressions."""
