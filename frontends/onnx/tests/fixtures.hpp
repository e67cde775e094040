// What the tests of this folder build their models and files with.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdlib>
#include <filesystem>
#include <samewise/onnx/session.hpp>

namespace samewise::onnx {

using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;

inline Model model_of(const Definition& definition) {
  return Model::parse(serialize(definition), "test.onnx");
}

inline Session on_reference(const Model& model) {
  const Context context;
  return {context, model, {.devices = {context.open("reference")}}};
}

inline Tensors results_of(const Definition& definition, const Tensors& inputs) {
  return on_reference(model_of(definition)).run(Stream(1), inputs);
}

inline Tensor vector_of(const Ints& numbers) { return Tensor::of({std::ssize(numbers)}, numbers); }

// 0, 1, 2, ...
inline Tensor counting(const Shape& shape) {
  Floats numbers(element_count(shape));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(i);
  return Tensor::of(shape, numbers);
}

class ScratchFolder {
 public:
  ScratchFolder() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "samewise-test-XXXXXX";
};

}  // namespace samewise::onnx
