// A siamese network: two pictures pass through one ResNet-50, which learns to put them close
// together if they show the same pattern. The metric rounds the distance, in two explicit modes.
#include "training/resnet.hpp"
#include "training/session.hpp"

namespace {

using namespace example;

// Stripes of one of four kinds, each with its own direction and tint, at any phase, under noise.
void draw_stripes(Session& session, int64_t kind, int64_t size, std::vector<double>& pixels) {
  const double across = std::cos(0.8 * kind) * 25 / size;
  const double down = std::sin(0.8 * kind) * 25 / size;
  const double phase = session.random(0, 6.28);
  for (int64_t channel = 0; channel < 3; ++channel) {
    for (int64_t y = 0; y < size; ++y) {
      for (int64_t x = 0; x < size; ++x) {
        pixels.push_back(0.5 * std::sin(phase + across * x + down * y) + (channel == kind ? 1 : 0) +
                         session.random(-0.3, 0.3));
      }
    }
  }
}

// Left pictures, right pictures, and 1 where a pair differs.
sw::Tensors make_pairs(Session& session, int64_t size) {
  std::vector<double> left;
  std::vector<double> right;
  std::vector<double> differs;
  const int64_t first = session.random_index(8);
  const int64_t shift = 1 + session.random_index(3);
  for (int64_t pair = first; pair < first + session.batch; ++pair) {
    const int64_t kind = pair / 2 % 4;
    differs.push_back(static_cast<double>(pair % 2));
    draw_stripes(session, kind, size, left);
    draw_stripes(session, (kind + pair % 2 * shift) % 4, size, right);
  }
  const sw::Shape shape = {session.batch, 3, size, size};
  return {session.tensor(shape, left), session.tensor(shape, right),
          session.tensor({session.batch}, differs)};
}

void train(Session& session) {
  const ResNet50 resnet{.width = session.is_small ? 4 : 64, .outputs = 16};
  const int64_t size = session.is_small ? 48 : 224;

  const auto model = [&](const nn::Scope& net, const sw::Values& batch) -> sw::Values {
    // One scope, used twice: the branches share their weights, and their gradients add up.
    const sw::Value left = resnet(net, batch[0]);
    const sw::Value gap = left - resnet(net, batch[1]);
    const sw::Value distance = sqrt(clip(sum(gap * gap, {1}), 1e-7, INFINITY));
    const sw::Value& differs = batch[2];
    // The contrastive loss pulls a like pair together, and pushes an unlike one to a distance of 1.
    const sw::Value error = select(differs > 0, relu(1 - distance), distance);
    const auto accuracy = [&](int64_t rounding) {
      return mean(cast(equal(minimum(round(distance, rounding), 1), differs), SW_F32), {0});
    };
    return {mean(error * error, {0}), accuracy(SW_ROUND_HALF_TO_EVEN),
            accuracy(SW_ROUND_HALF_AWAY_FROM_ZERO)};
  };
  const nn::Trainer trainer(session.context, session.weights, model,
                            nn::sgd({.rate = 3e-3, .momentum = 0.9}), session.options);

  for (int64_t step = 0; step < session.steps; ++step) {
    const sw::Tensors batch = make_pairs(session, size);
    session.prepare(trainer, batch);
    const sw::Tensors results = trainer.step(batch);
    session.report({{"loss", results[0]},
                    {"accuracy (half to even)", results[1]},
                    {"(half away from zero)", results[2]}});
  }
}

}  // namespace

int main(int argc, char** argv) {
  const Program program{.about = "Trains a shared ResNet-50 to tell whether two pictures match.",
                        .batch = 8,
                        .small_batch = 16};
  return run(argc, argv, program, train);
}
