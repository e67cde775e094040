// Stacked ConvLSTM layers predict the next frame of films of moving squares. The convolutions are
// true ones, with flipped kernels, and run inside a scan. Batch size and film length both vary.
#include "training/session.hpp"

namespace {

using namespace example;

struct Square {
  int64_t x, y, step_x, step_y;
};

// Films of [batch, time, 1, size, size], and the same films one frame later.
sw::Tensors make_films(Session& session, int64_t batch, int64_t length, int64_t size) {
  std::vector<double> films(batch * length * size * size);
  std::vector<double> later(films.size());
  const int64_t side = 2 + size / 12;
  const auto draw = [&](double* frame, const Square& square, int64_t time) {
    for (int64_t i = 0; i < side * side; ++i) {
      const int64_t x = square.x + square.step_x * time + i % side;
      const int64_t y = square.y + square.step_y * time + i / side;
      if (x >= 0 && x < size && y >= 0 && y < size) frame[y * size + x] = 1;
    }
  };
  for (int64_t film = 0; film < batch; ++film) {
    for (int64_t count = 3 + session.random_index(3); count > 0; --count) {
      const Square square{session.random_index(size), session.random_index(size),
                          session.random_index(3) - 1, session.random_index(3) - 1};
      for (int64_t time = 0; time < length; ++time) {
        const int64_t frame = (film * length + time) * size * size;
        draw(&films[frame], square, time);
        draw(&later[frame], square, time + 1);
      }
    }
  }
  const sw::Shape shape = {batch, length, 1, size, size};
  return {session.tensor(shape, films), session.tensor(shape, later)};
}

// The logit of each pixel of each next frame.
sw::Value predict(const nn::Scope& net, sw::Value x, int64_t filters) {
  for (int layer = 0; layer < 4; ++layer) {
    x = nn::conv_lstm(net / "lstm" / layer, x, filters, 3, {.flip = true}).outputs;
    x = nn::batch_norm(net / "norm" / layer, x, {.axis = 2});
  }
  // A 3-D convolution over time and space. Time is padded in front only, so it cannot see ahead.
  x = pad(transpose(x, {0, 2, 1, 3, 4}), {0, 0, 2, 0, 0}, {0, 0, 0, 0, 0});
  x = nn::conv(net / "head", x, 1, 3, {.padding = {0, 1, 1}, .flip = true});
  return transpose(x, {0, 2, 1, 3, 4});
}

void train(Session& session) {
  const int64_t filters = session.is_small ? 4 : 40;
  const int64_t size = session.is_small ? 12 : 40;
  const int64_t longest = session.is_small ? 5 : 15;

  const auto model = [&](const nn::Scope& net, const sw::Values& batch) -> sw::Values {
    return {nn::binary_cross_entropy_with_logits(predict(net, batch[0], filters), batch[1])};
  };
  const nn::Trainer trainer(session.context, session.weights, model,
                            nn::rmsprop({.rate = 2e-3, .alpha = 0.9, .epsilon = 1e-6}),
                            session.options);

  for (int64_t step = 0; step < session.steps; ++step) {
    // Every third batch has fewer and shorter films. The trainer compiles once for each shape.
    const bool is_short = step % 3 == 1;
    const sw::Tensors batch =
        make_films(session, is_short ? (session.batch + 1) / 2 : session.batch,
                   is_short ? longest * 2 / 3 : longest, size);
    session.prepare(trainer, batch);
    session.report({{"loss", trainer.step(batch)[0]}});
  }
}

}  // namespace

int main(int argc, char** argv) {
  const Program program{.about = "Trains stacked ConvLSTM layers to predict a film's next frame.",
                        .batch = 4,
                        .small_batch = 4};
  return run(argc, argv, program, train);
}
