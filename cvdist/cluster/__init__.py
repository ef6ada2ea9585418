"""Finding or starting Dask workers. Nothing here imports Dask until a cluster is wanted."""
