"""What runs inside a Dask task."""
