// A channels-first image is read as channels-last. Samewise refuses the node as it is added, with
// one message for every backend, instead of failing later to allocate a negative size.
#include <algorithm>
#include <cstdio>
#include <samewise/samewise.hpp>

namespace sw = samewise;

namespace {

// A 5x5 convolution with no padding, and a 3x3 max pool.
sw::Graph network(const sw::Tensor& image, const std::string& layout) {
  const sw::Graph graph;
  const sw::Value x = graph.input("image", SW_F32, image.shape());
  // As in most frameworks, the kernel takes as many channels as the input seems to have.
  const int64_t channels = image.shape()[layout.find('C')];
  const sw::Value kernel = sw::full(graph, SW_F32, {5, 5, channels, 1}, 1.0 / 25);
  graph.name_nodes("stem");
  const sw::Value y = sw::conv(x, kernel, {.data_layout = layout, .kernel_layout = "HWIO"});
  graph.name_nodes("pool");
  graph.output("features", sw::max_pool(y, {3, 3}, {.layout = layout}));
  return graph;
}

}  // namespace

int main() try {
  const sw::Tensor image = sw::Tensor::empty(SW_F32, {1, 1, 512, 512});
  std::ranges::fill(image.elements<float>(), 1.0F);

  try {
    network(image, "NHWC");
    std::fputs("the mix-up went unnoticed\n", stderr);
    return 1;
  } catch (const sw::Error& error) {
    std::printf("With the wrong layout:\n\n%s\n\n", error.what());
  }

  const sw::Executable executable(sw::Context(), network(image, "NCHW"));
  const sw::Tensor features = executable.run(sw::Stream(), {image})[0];
  std::printf("With NCHW it runs, and gives %s.\n", sw::shape_text(features.shape()).c_str());
  return 0;
} catch (const sw::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
