"""What goes with a cart. It is counted and fitted with the snapshot, and needs no network."""
