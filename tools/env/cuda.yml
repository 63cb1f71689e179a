# Laid over build.yml for the "cuda" preset. LibTorch's CMake package wants nvcc and the headers.
dependencies:
  - libtorch=2.10.0=cuda130*
  - openmpi=5.0.10  # later builds need CUDA 12
  - cuda-version=13.0
  - cuda-nvcc=13.0.88
  - cuda-libraries-dev=13.0.2
  - cuda-nvtx-dev=13.0.85
  - nccl=2.29.3.1
