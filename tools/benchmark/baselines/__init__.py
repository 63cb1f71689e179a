"""The Python contenders. Each runs in the folder that `prepare` has filled."""
