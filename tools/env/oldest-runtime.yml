# The C++ runtime of the oldest systems that the wheel runs on, such as RHEL 9. The wheel is linked
# against it, so that it cannot come to need a later one.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libstdcxx-ng=11.2.0
