// An SSD detector on a reduced VGG-16, with randomised leaky ReLU, finds coloured boxes. Given two
// backends, such as cuda:0,cuda:1, it splits each batch between them and gets the losses of one.
#include "training/multibox.hpp"
#include "training/session.hpp"

namespace {

using namespace example;

constexpr int64_t classes = 4;  // The background, red, green and blue.
constexpr int64_t objects = 2;  // In each picture.

// The maps on which objects are looked for: from 38x38 down to 1x1, for a picture of 300x300.
sw::Values feature_maps(const nn::Scope& net, sw::Value x, int64_t width) {
  int64_t layer = 0;
  const auto convolve = [&](int64_t filters, int64_t size, nn::Conv options = {}) {
    options.init = nn::init::he_uniform();
    x = nn::rrelu(net, nn::conv(net / "conv" / layer++, x, filters * width, size, options));
  };
  sw::Values maps;
  for (int64_t stage = 0; stage < 5; ++stage) {
    if (stage > 0) x = nn::max_pool(x, 2, {.ceil_mode = true});
    for (int64_t i = 0; i < (stage < 2 ? 2 : 3); ++i) {
      convolve(1 << std::min<int64_t>(stage, 3), 3, {.padding = 1});
    }
    if (stage != 3) continue;
    // This early map has a scale of its own, so each position gets a learnt length.
    const sw::Value length = net.parameter("length", x.dtype(), {8 * width, 1, 1},
                                           nn::init::constant(std::sqrt(6.25 * width)));
    maps.push_back(x * rsqrt(sum(x * x, {1}, true) + 1e-10) * length);
  }
  // VGG's two dense layers, reduced to convolutions. Dilation keeps their field of view.
  x = nn::max_pool(x, 3, {.stride = 1, .padding = 1});
  convolve(16, 3, {.padding = 6, .dilation = 6});
  convolve(16, 1);
  maps.push_back(x);
  for (int64_t extra = 0; x.shape()[2] > 1; ++extra) {
    convolve(extra == 0 ? 4 : 2, 1);
    convolve(extra == 0 ? 8 : 4, 3, extra < 2 ? nn::Conv{.stride = 2, .padding = 1} : nn::Conv{});
    maps.push_back(x);
  }
  return maps;
}

sw::Value detection_loss(const nn::Scope& net, const sw::Values& batch, int64_t width) {
  const sw::Values maps = feature_maps(net, batch[0], width);
  constexpr double scales[] = {0.1, 0.2, 0.37, 0.54, 0.71, 0.88, 1.05};
  std::vector<double> anchors;
  sw::Values offsets;
  sw::Values logits;
  for (size_t i = 0; i < maps.size(); ++i) {
    const auto ratios = i >= 1 && i <= 3 ? std::vector{2.0, 3.0} : std::vector{2.0};
    const size_t size = i + 6 - maps.size();
    multibox::add_anchors(maps[i].shape()[2], scales[size], scales[size + 1], ratios, anchors);
    const auto head = [&](const char* name, int64_t each) {
      const int64_t filters = (2 + 2 * std::ssize(ratios)) * each;
      const sw::Value y = nn::conv(net / name / i, maps[i], filters, 3, {.padding = 1});
      return reshape(transpose(y, {0, 2, 3, 1}), {y.shape()[0], -1, each});
    };
    offsets.push_back(head("offsets", 4));
    logits.push_back(head("logits", classes));
  }
  const sw::Value boxes = net.graph().constant(
      sw::Tensor::from_doubles(batch[0].dtype(), {std::ssize(anchors) / 4, 4}, anchors));
  return multibox::loss(concat(offsets, 1), concat(logits, 1),
                        multibox::match(boxes, batch[1], batch[2]));
}

// Noisy pictures with coloured boxes; the boxes; and their colours.
sw::Tensors make_scenes(Session& session, int64_t size) {
  std::vector<double> pixels(session.batch * 3 * size * size);
  for (double& pixel : pixels) pixel = session.random(-0.2, 0.2);
  std::vector<double> boxes;
  std::vector<int64_t> labels;
  for (int64_t object = 0; object < session.batch * objects; ++object) {
    const double width = session.random(0.25, 0.55);
    const double height = session.random(0.25, 0.55);
    const double left = session.random(0, 1 - width);
    const double top = session.random(0, 1 - height);
    const int64_t colour = session.random_index(3);
    boxes.insert(boxes.end(), {left + width / 2, top + height / 2, width, height});
    labels.push_back(1 + colour);
    double* plane = &pixels[(object / objects * 3 + colour) * size * size];
    const auto at = [&](double share) { return static_cast<int64_t>(share * size); };
    for (int64_t y = at(top); y < at(top + height); ++y) {
      for (int64_t x = at(left); x < at(left + width); ++x) plane[y * size + x] += 1;
    }
  }
  return {session.tensor({session.batch, 3, size, size}, pixels),
          session.tensor({session.batch, objects, 4}, boxes),
          sw::Tensor::of({session.batch, objects}, labels)};
}

void train(Session& session) {
  const int64_t width = session.is_small ? 4 : 64;
  const int64_t size = session.is_small ? 48 : 300;

  // The model is written for the whole batch. `options.split` is all that data parallelism takes.
  const auto model = [&](const nn::Scope& net, const sw::Values& batch) -> sw::Values {
    return {detection_loss(net, batch, width)};
  };
  const nn::Sgd sgd{.rate = session.is_small ? 4e-3 : 2e-4, .momentum = 0.9, .weight_decay = 5e-4};
  const nn::Trainer trainer(session.context, session.weights, model, nn::sgd(sgd), session.options);

  for (int64_t step = 0; step < session.steps; ++step) {
    const sw::Tensors batch = make_scenes(session, size);
    session.prepare(trainer, batch);
    session.report({{"loss", trainer.step(batch)[0]}});
  }
}

}  // namespace

int main(int argc, char** argv) {
  const Program program{.about = "Trains an SSD detector, on two devices if two are given.",
                        .batch = 4,
                        .small_batch = 8,
                        .split = 2};
  return run(argc, argv, program, train);
}
