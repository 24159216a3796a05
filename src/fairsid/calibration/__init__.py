"""The Isotonic Layer, and probabilities made with it."""
