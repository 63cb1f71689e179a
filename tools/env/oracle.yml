# The Python that the tests and the benchmark compare against. tools/run does not need it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11.17  # the one that pesq is built for
  - pytorch=2.10.0=cpu_mkl*
  - numpy=2.4.6
  - safetensors=0.8.0
  - tensorboard=2.20.0
  - pillow=12.3.0
  - torchvision=0.25.0
  - transformers=5.17.0
  - timm=1.0.27
  - lightning=2.6.6
  - sentencepiece=0.2.1
  - scipy=1.17.1
  - pysoundfile=0.14.0
  - pesq=0.0.4
  - jsonschema=4.26.0
  - taplo=0.10.0
  - pip=26.2.1
  - pip:
      - pystoi==0.4.1
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - onnxscript==0.7.2
