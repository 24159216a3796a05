"""What is stored: bundles, snapshots and amendments, and which of them are live."""
