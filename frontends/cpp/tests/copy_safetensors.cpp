// For test_safetensors.py: loads a file, prints what it found, and saves it under another name.
#include <samewise/cpp/safetensors.hpp>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  samewise::Metadata metadata;
  const samewise::TensorMap tensors = samewise::load_safetensors(argv[1], &metadata);
  for (const auto& [name, tensor] : tensors) {
    std::printf("%s %s %s", name.c_str(), samewise::dtype_name(tensor.dtype()).c_str(),
                samewise::shape_text(tensor.shape()).c_str());
    for (const double number : tensor.to_doubles()) std::printf(" %g", number);
    std::puts("");
  }
  samewise::save_safetensors(argv[2], tensors, metadata);
}
