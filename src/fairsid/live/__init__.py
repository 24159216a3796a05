"""Events that are posted to the service: their stores, and what a worker makes of them."""
