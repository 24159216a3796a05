"""From a request to a list: candidate sources, named features and the ranker."""
