"""Where the rows live: in this process's threads, or on a dask cluster."""
