"""Training the generative model."""
