# For tests/pytorch and tests/keras. PyTorch brings another OpenMP and another protobuf
# than environment.yml has, so it stays apart. Python must be that file's, to load the package.
name: samewise-torch
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu=2.10
  - numpy=2
  - pytest
  - pip
  - pip:
      - keras==3.16.*
      - onnx==1.24.*
      - onnxscript==0.7.*
