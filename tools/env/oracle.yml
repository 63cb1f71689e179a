# The Python that the tests compare against. tools/run does not need it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12.15
  - pytorch=2.10.0=cpu_mkl*
  - numpy=2.5.4
  - safetensors=0.8.0
  - tensorboard=2.20.0
  - pillow=12.3.0
