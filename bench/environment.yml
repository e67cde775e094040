# What `bench/export` needs. It is large, so it stays out of the project's own environment.
name: samewise-export
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu=2.10
  - timm=1.0
  - onnx
