"""A bot's processes on Dask workers. Nothing else imports `distributed`."""
