# Everything that building, testing and linting need. Editing this file makes a new environment.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10.0=cpu_mkl*
  - libboost-devel=1.91.0
  - tomlplusplus=3.3.0
  - spdlog=1.17.0
  - fmt=12.1.0
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - libcrc32c=1.1.2
  - zlib=1.3.2
  - gtest=1.17.0
  - rapidcheck=2023.4.13
  - clangxx=22.1.0
  - clang-tools=22.1.0
  - compiler-rt=22.1.0
  - gxx=14.4.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - mold=2.40.4
  - shellcheck=0.11.0
  - ruff=0.16.9
  - mypy=2.3.0
