"""What tools/bench runs: trainer, side by side with twins of each workload in Python."""
