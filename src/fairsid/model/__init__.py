"""The generative model and its decoding."""
