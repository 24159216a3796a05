"""From a bundle to what is served: the verdict, the snapshot, the replicas and the Bento."""
