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
  # The converters and exporters, decoding.py's peer, and the photographs of scikit-image.
  - pip:
      - onnxruntime==1.32.*
      - onnxruntime-genai==0.18.*
      - onnx-ir
      - onnxscript
      - onnxslim==0.1.*
      - scikit-image
      # The peers of keras_training.py.
      - keras==3.16.*
      - jax==0.10.*
