// A pix2pix GAN paints a retina from a map of its vessels. A loader thread calls the generator
// while the main thread trains the discriminator.
#include <future>

#include "training/session.hpp"

namespace {

using namespace example;

const nn::Initialiser small_noise = nn::init::normal(0, 0.02);

// A U-Net, which halves the picture down to one pixel and doubles it back.
sw::Value generator(const nn::Scope& net, sw::Value x, int64_t width) {
  sw::Values skips;
  for (int64_t level = 0; x.shape()[2] > 1; ++level) {
    x = nn::conv(net / "down" / level, level > 0 ? leaky_relu(x, 0.2) : x,
                 width << std::min<int64_t>(level, 3), 4,
                 {.stride = 2, .padding = 1, .bias = level == 0, .init = small_noise});
    if (level > 0 && x.shape()[2] > 1) x = nn::batch_norm(net / "down_norm" / level, x);
    skips.push_back(x);
  }
  for (int64_t level = std::ssize(skips) - 2; level >= 0; --level) {
    x = nn::conv_transpose(net / "up" / level, relu(x), skips[level].shape()[1], 2,
                           {.stride = 2, .bias = false, .init = small_noise});
    x = nn::batch_norm(net / "up_norm" / level, x);
    if (level >= std::ssize(skips) - 4 && level > 1) x = nn::dropout(net, x, 0.5);
    x = sw::concat({x, skips[level]}, 1);
  }
  return tanh(nn::conv_transpose(net / "paint", relu(x), 3, 2, {.stride = 2}));
}

// For each patch, the logit that the photo is a real one of these vessels.
sw::Value discriminator(const nn::Scope& net, const sw::Value& vessels, const sw::Value& photo,
                        int64_t width) {
  sw::Value x = sw::concat({vessels, photo}, 1);
  for (int64_t level = 0; level < 4; ++level) {
    x = nn::conv(
        net / "conv" / level, x, width << level, 4,
        {.stride = level < 3 ? 2 : 1, .padding = 1, .bias = level == 0, .init = small_noise});
    x = leaky_relu(level > 0 ? nn::batch_norm(net / "norm" / level, x) : x, 0.2);
  }
  return nn::conv(net / "verdict", x, 1, 4, {.padding = 1, .init = small_noise});
}

// The same memory with its axes in another order, and so with permuted strides.
sw::Tensor permuted(const sw::Tensor& tensor, const sw::Ints& order) {
  sw::Shape shape;
  sw::Ints strides;
  for (const int64_t axis : order) {
    shape.push_back(tensor.shape()[axis]);
    strides.push_back(tensor.strides()[axis]);
  }
  return sw::Tensor::wrap(tensor.dtype(), shape, strides, tensor.data(),
                          std::make_shared<sw::Tensor>(tensor));
}

// Vessel maps, and photos of an orange disc with those vessels. Photos are stored as an image
// library would, with the channels last, and passed on without a copy.
sw::Tensors make_retinas(Session& session, int64_t size) {
  std::vector<double> maps;
  std::vector<double> photos;
  for (int64_t sample = 0; sample < session.batch; ++sample) {
    const double bend = session.random(2, 6);
    const double phase = session.random(0, 6.28);
    for (int64_t pixel = 0; pixel < size * size; ++pixel) {
      const int64_t row = pixel / size;
      const double x = 2.0 * (pixel % size) / size - 1;
      const double y = 2.0 * row / size - 1;
      const double glow = std::max(0.0, 1 - x * x - y * y);
      const bool is_vessel = glow > 0 && std::sin(9 * y + 2 * std::sin(bend * x + phase)) > 0.8;
      maps.push_back(is_vessel ? 1 : -1);
      for (const double tint : {1.6, 0.9, 0.3}) {
        photos.push_back(tint * std::sqrt(glow) * (is_vessel ? 0.4 : 1) - 0.8);
      }
    }
  }
  return {session.tensor({session.batch, 1, size, size}, maps),
          permuted(session.tensor({session.batch, size, size, 3}, photos), {0, 3, 1, 2})};
}

// The last kernel, 128x3x2x2, as it would come from a framework that keeps the taps first.
void import_last_kernel(Session& session, int64_t width) {
  if (session.weights.contains("generator.paint.weight")) return;  // It came from a checkpoint.
  std::vector<double> numbers(24 * width);
  for (double& number : numbers) number = session.random(-0.05, 0.05);
  session.weights.borrow("generator.paint.weight",
                         permuted(session.tensor({2, 2, 3, 2 * width}, numbers), {3, 2, 0, 1}));
}

void train(Session& session) {
  const int64_t width = session.is_small ? 8 : 64;
  const int64_t size = session.is_small ? 32 : 256;
  import_last_kernel(session, width);

  const auto paint = [&](const nn::Scope& net, const sw::Values& batch) -> sw::Values {
    return {generator(net / "generator", batch[0], width)};
  };
  const auto misjudged = [&](const nn::Scope& net, const sw::Value& vessels, const sw::Value& photo,
                             double is_real) {
    return nn::binary_cross_entropy_with_logits(
        discriminator(net / "discriminator", vessels, photo, width), is_real);
  };
  const auto critic_loss = [&](const nn::Scope& net, const sw::Values& batch) -> sw::Values {
    const sw::Value on_real = misjudged(net, batch[0], batch[1], 1);
    return {(on_real + misjudged(net, batch[0], batch[2], 0)) / 2};
  };
  const auto painter_loss = [&](const nn::Scope& net, const sw::Values& batch) -> sw::Values {
    const sw::Value fake = paint(net, batch)[0];
    return {misjudged(net, batch[0], fake, 1) + 100 * nn::l1_loss(fake, batch[1])};
  };

  // All three share one set of weights. Each trainer updates only its own scope.
  const nn::Optimiser adam = nn::adam({.rate = session.is_small ? 1e-3 : 2e-4, .beta1 = 0.5});
  const nn::Predictor predict(session.context, session.weights, paint, session.options);
  const nn::Trainer critic(session.context, session.weights, critic_loss, adam, session.options,
                           {.only = "discriminator"});
  const nn::Trainer painter(session.context, session.weights, painter_loss, adam, session.options,
                            {.only = "generator"});

  const auto load = [&] {
    sw::Tensors batch = make_retinas(session, size);
    batch.push_back(predict({batch[0]})[0]);
    return batch;
  };
  sw::Tensors next = std::async(std::launch::async, load).get();
  for (int64_t step = 0; step < session.steps; ++step) {
    const sw::Tensors batch = next;
    std::future<sw::Tensors> loader = std::async(std::launch::async, load);
    session.prepare(critic, batch);
    const sw::Tensor critic_result = critic.step(batch)[0];
    // The loader could safely go on while the generator trains. Waiting here settles which weights
    // it sees, so that a run can be repeated.
    next = loader.get();
    session.prepare(painter, batch);
    session.report({{"loss", painter.step(batch)[0]}, {"discriminator's loss", critic_result}});
  }
}

}  // namespace

int main(int argc, char** argv) {
  const Program program{.about = "Trains a pix2pix GAN, while another thread runs its generator.",
                        .batch = 1,
                        .small_batch = 2,
                        .has_several_models = true};
  return run(argc, argv, program, train);
}
