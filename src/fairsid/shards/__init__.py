"""Work that is cut into shards, to be done in this process or on a Dask cluster."""
