# The Slurm under which tests/dist/slurm.sh runs trainer.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - slurm=22.05.9
