"""Each kind of input: events, impressions, items, users and the smaller ones."""
