"""The report's templates, and what only they show."""
