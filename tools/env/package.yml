# What tools/package makes the conda package with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build=0.63.0
