# What `bench/export` and the benchmark's peers need. It is large, so it stays out of the project's
# own environment.
name: samewise-bench
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu=2.10
  - timm=1.0
  - transformers=5.17
  - onnx
  - safetensors
  - pip
  # The dynamo exporter. For conversions.py: the converters, and the photographs that come with scikit-image.
  - pip:
      - onnxruntime==1.32.*
      - onnx-ir
      - onnxscript
      - onnxslim==0.1.*
      - scikit-image
