"""What a column is, and what its cells mean."""
