# Laid over build.yml for the "cuda" preset. The -dev packages have the headers that LibTorch's
# NCCL header includes.
dependencies:
  - libtorch=2.10.0=cuda130*
  - openmpi=5.0.10  # later builds need CUDA 12
  - nccl=2.29.3.1
  - cuda-version=13.0
  - cuda-crt-dev_linux-64
  - cuda-cudart-dev
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
