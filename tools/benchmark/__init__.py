"""What tools/bench runs: trainer, side by side with baselines of each workload in Python."""
