# What tools/wheel builds with. A wheel uses its machine's own C and C++ runtime libraries, so the
# compiler, and the builds of the C++ libraries, are old enough for the manylinux_2_34 rules.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=12.4.0
  - sysroot_linux-64=2.28
  - libsentencepiece=0.1.96  # later builds need a newer C++ runtime
  - mimalloc=3.2.7
  - libboost-devel=1.91.0
  - tomlplusplus=3.3.0
  - spdlog=1.17.0
  - fmt=12.1.0
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - libcrc32c=1.1.2
  - zlib=1.3.2
  - libsndfile=1.2.2
  - soxr=0.1.3
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - libtiff=4.7.1
  - lerc=4.0.0=h27087fc_0  # libtiff loads it, and later builds need a newer C++ runtime
  - libwebp-base=1.6.0
  - leptonica=1.87.0
  - openmpi=5.0.11
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - patchelf=0.19.2
  - python=3.12.15
  - pip=26.2.1
  - pip:
      - auditwheel==6.8.2
      - wheel==0.48.0
      - onednn-cpu-gomp==2023.2.0  # oneDNN 3.2; conda-forge's builds need a newer C++ runtime
      - onednn-devel-cpu-gomp==2023.2.0
