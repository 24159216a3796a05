"""Bundle, snapshot and the Recommender that joins them."""
