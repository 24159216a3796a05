"""The training loop, its losses and the two stages."""
