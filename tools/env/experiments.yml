# What the slow tests of experiments run against: a browser, an MLflow server, and Optuna.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12.15
  - firefox=157.0
  - gtk3=3.24.52  # Firefox loads these two, and its package does not ask for them
  - alsa-lib=1.2.16.1
  - geckodriver=0.37.1
  - selenium=4.51.0
  - mlflow=3.10.1
  - optuna=4.8.0
