# What the slow tests of experiments run against: a browser, an MLflow server, and Optuna.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12.15
  - firefox=157.0
  - geckodriver=0.37.1
  - selenium=4.51.0
  - mlflow=3.10.1
  - optuna=4.8.0
