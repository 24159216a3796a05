"""From item text to Semantic IDs."""
