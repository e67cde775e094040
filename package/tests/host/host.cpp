// A user's program: host MODEL INPUT BACKEND...
// It lists the plugins, writes BACKEND.npy for each backend in front of the reference, and lists
// the files that the process has mapped.
#include <fstream>
#include <iostream>
#include <samewise/onnx/files.hpp>
#include <samewise/onnx/session.hpp>

namespace sw = samewise;

int main(int count, char** arguments) {
  const sw::Context context;
  for (const sw_backend_info* backend : context.backends()) {
    std::cout << "plugin " << backend->name << (*backend->version ? " loaded\n" : " failed\n");
  }
  try {
    sw::onnx::Model::load("absent.onnx");
  } catch (const sw::Error& error) {
    std::cout << "caught " << error.what() << '\n';
  }
  const auto model = sw::onnx::Model::load(arguments[1]);
  const sw::Tensor x = sw::onnx::read_tensors(arguments[2]).at(0).tensor;
  for (const std::string name : std::span(arguments + 3, count - 3)) {
    const sw::onnx::Session session(context, model,
                                    {.devices = context.open_all({name, "reference"})});
    sw::onnx::write_tensors(name + ".npy", {{"", session.run(sw::Stream(), {x}).at(0)}});
  }
  std::cout << std::ifstream("/proc/self/maps").rdbuf();
}
