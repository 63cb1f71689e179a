"""The scaling study of tools/bench --scaling."""
