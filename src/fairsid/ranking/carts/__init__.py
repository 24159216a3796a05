"""What goes with a cart. It is counted and fitted with each snapshot, apart from any bundle."""
