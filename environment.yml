name: samewise
channels:
  - conda-forge
dependencies:
  # Toolchain. nvcc 13.0 takes no compiler newer than GCC 15.
  - gxx_linux-64=15
  - sysroot_linux-64=2.28
  - cmake=4
  - ninja
  - pkg-config
  - patchelf
  - pyelftools=0.32
  - pyproject-metadata=0.12
  - wheel
  # Libraries. oneDNN and OpenBLAS must be the OpenMP builds, so that all share one thread pool.
  - onednn=3.13=omp_*
  - openblas=0.3=openmp_*
  - libhwy=1.4
  - sleef=3.9
  - libboost-headers=1.91
  - nlohmann_json=3.12
  - cli11=2.7
  - dlpack=1.3
  - libonnx=1.22
  - libprotobuf
  - zlib  # Protobuf's CMake package asks for it.
  - libzip=1.12
  - fmt=12
  - nanobind=2.12
  # Tests and checks.
  - catch2=3
  - mpfr=4.2
  - python=3.11
  - numpy=2
  - safetensors
  - pytest
  - clang-tools=22
  - clang-22  # For its own headers, which clang-tidy needs.
  - ruff=0.16
  - mypy=2
  # PyPI has newer releases of these than conda-forge, and they are what users run.
  - pip
  - pip:
      - onnx==1.24.*
      - onnxruntime==1.32.*
