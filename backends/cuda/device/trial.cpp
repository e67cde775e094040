// Trying a library's engine on the card before a plan relies on it. The libraries' notes do not
// tell: cuDNN's fast engines keep NaN through relu without promising to, while others turn -inf
// into 0, multiply a neighbouring group's NaN by zero, or round to 16 bits between two additions.
#include <algorithm>
#include <bit>
#include <cmath>

#include "device/launch.hpp"
#include "plan/chain.hpp"

namespace samewise::cuda {
namespace {

// The tensors of a trial, on the card's own stream. Each is known by its role: its number among
// the engine's operands.
class TrialTensors {
 public:
  // No line that is filled or read is longer than that.
  TrialTensors(Card& card, int64_t max_line_length) : card_(card) {
    allocate(line, SW_F32, {max_line_length});
  }
  ~TrialTensors() { cudaStreamSynchronize(card_.own_stream()); }

  char* const* addresses() const { return addresses_.data(); }

  // It has no gaps. With no strides, it is a vector.
  void allocate(int role, sw_dtype dtype, const Ints& shape, const Ints& strides = {1}) {
    views_[role] = {role, dtype, shape, strides};
    if (views_[role].count() == 0) return;
    blocks_.push_back(card_.allocate_block(views_[role].count() * sdk::element_size(dtype)));
    addresses_[role] = blocks_.back().get();
  }

  // These do nothing to a role that has no tensor. The second has a value for each place along the
  // axis.
  void fill(int role, float value) { fill(role, 0, {value}); }
  void fill(int role, int64_t axis, const std::vector<float>& values) {
    if (addresses_[role] == nullptr) return;
    copy(addresses_[line], values.data(), values.size(), cudaMemcpyHostToDevice);
    const View source = views_[line].narrowed(0, 0, std::ssize(values));
    convert(source.broadcast_along({axis}, views_[role].shape), views_[role]);
  }

  // The line along that axis that starts at `start`.
  std::vector<float> read(int role, int64_t axis, const Ints& start) {
    const View& all = views_[role];
    const View source = all.sliced(start, all.shape, Ints(all.rank(), 1)).permuted({axis});
    convert(source, views_[line].narrowed(0, 0, source.count()));
    std::vector<float> values(source.count());
    copy(values.data(), addresses_[line], values.size(), cudaMemcpyDeviceToHost);
    return values;
  }

 private:
  static constexpr int line = max_operands - 1;

  void convert(const View& from, const View& to) {
    Term source = term_in(from);
    Term cast = cast_term(source, to.dtype);
    const Step step = chain_step({&source, &cast}, to);
    KernelLaunch(card_, std::get<KernelCall>(step.call), operands_of(step, addresses_))
        .enqueue(card_.own_stream());
  }

  void copy(void* to, const void* from, size_t count, cudaMemcpyKind kind) {
    SW_CHECKED(cudaMemcpyAsync, to, from, count * sizeof(float), kind, card_.own_stream());
    SW_CHECKED(cudaStreamSynchronize, card_.own_stream());
  }

  Card& card_;
  std::vector<DeviceMemory> blocks_;
  std::array<View, max_operands> views_;
  std::array<char*, max_operands> addresses_{};
};

using Coordinates = std::array<Ints, 3>;

// A place in each of x, w and y, such that the three meet in a term. Nothing if there is no term.
std::optional<Coordinates> first_term(const ConvProblem& problem) {
  const auto& [x, w, y] = problem.sizes;
  Coordinates at = {Ints(x.size()), Ints(x.size()), Ints(x.size())};
  for (size_t axis = 2; axis < x.size(); ++axis) {
    int64_t& in = at[conv_x][axis];
    for (int64_t pair = 0;; ++pair) {
      if (pair == y[axis] * w[axis]) return std::nullopt;
      const int64_t out = at[conv_y][axis] = pair / w[axis];
      const int64_t tap = at[conv_w][axis] = pair % w[axis];
      in = out * problem.strides[axis - 2] + tap * problem.dilations[axis - 2] -
           problem.pads[axis - 2];
      if (in >= 0 && in < x[axis]) break;
    }
  }
  return at;
}

// A sum of at most 2, and an addend and a bias that cancel. The sum is lost if it is rounded to 16
// bits together with either. The first two roles are the factors.
void fill_to_show_rounding(TrialTensors& tensors, int64_t terms, int bias, int addend) {
  tensors.fill(0, 1);
  tensors.fill(1, 2 / static_cast<float>(std::bit_ceil<uint64_t>(terms)));
  tensors.fill(bias, -0x1p14F);
  tensors.fill(addend, 0x1p14F);
}

bool are_positive(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float x) { return x > 0; });
}

class ConvTrial {
 public:
  ConvTrial(Card& card, cudnnHandle_t handle, const ConvProblem& problem, const ConvEngine& engine)
      : handle_(handle),
        problem_(problem),
        engine_(engine),
        term_(first_term(problem)),
        tensors_(card, std::max(problem.sizes[conv_x][1], problem.sizes[conv_y][1])) {
    const auto allocate = [&](int role, const Ints& shape) {
      tensors_.allocate(role, problem.dtype, shape, problem.strides_of(shape));
    };
    for (const int role : {conv_x, conv_w, conv_y}) allocate(role, problem.sizes[role]);
    if (problem.addend) allocate(conv_addend, problem.sizes[conv_y]);
    if (problem.bias) tensors_.allocate(conv_bias, problem.dtype, {problem.sizes[conv_y][1]});
    tensors_.allocate(conv_workspace, SW_U8, {engine.workspace_size()});
  }

  // x, or y if x is the result, is infinite in every other group and 0 in the rest. The other
  // factor is -1, 0 or 1, by the result's channel. So each channel must be -inf, NaN, inf or 0.
  bool keeps_extremes() {
    const int result = problem_.op == SW_OP_CONV             ? conv_y
                       : problem_.op == SW_OP_CONV_TRANSPOSE ? conv_x
                                                             : conv_w;
    const int infinite = result == conv_x ? conv_y : conv_x;
    const int signs = result == conv_w ? conv_y : conv_w;
    const int result_axis = result == conv_w ? 0 : 1;
    const auto by_group = [&](int role, int axis) {
      const int64_t width = problem_.sizes[role][axis] / problem_.groups();
      return along(role, axis, [&](int64_t c) { return c / width % 2 == 0 ? INFINITY : 0; });
    };
    tensors_.fill(infinite, 1, by_group(infinite, 1));
    for (const int role : {conv_bias, conv_addend}) tensors_.fill(role, 0);

    const std::vector<float> sizes = by_group(result, result_axis);
    const int64_t width = std::ssize(sizes) / problem_.groups();
    // Narrow groups take several turns to have each sign.
    for (int64_t turn = 0; turn < 3; turn += width) {
      const auto sign = [&](int64_t c) { return static_cast<float>((c % width + turn) % 3 - 1); };
      const int sign_axis = result == conv_y ? 0 : 1;
      tensors_.fill(signs, sign_axis, along(signs, sign_axis, sign));
      if (!engine_.try_to_enqueue(handle_, tensors_.addresses())) return false;
      // A transform spreads what is not finite, which the user has allowed; but it may not lose it.
      if (engine_.transforms())
        return !problem_.relu || engine_.has(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);
      if (!term_) return true;
      const std::vector<float> given = tensors_.read(result, result_axis, (*term_)[result]);
      for (int64_t c = 0; c < std::ssize(given); ++c) {
        const float right = problem_.relu && sign(c) < 0 ? 0 : sizes[c] * sign(c);
        if (std::isnan(right) ? !std::isnan(given[c]) : given[c] != right) return false;
      }
    }
    return true;
  }

  bool rounds_once() {
    if (!problem_.addend || !term_ || sdk::element_size(problem_.dtype) > 2) return true;
    const Ints& w = problem_.sizes[conv_w];
    fill_to_show_rounding(tensors_, sdk::element_count(w) / w[0], conv_bias, conv_addend);
    engine_.enqueue(handle_, tensors_.addresses());
    return are_positive(tensors_.read(conv_y, 1, (*term_)[conv_y]));
  }

 private:
  std::vector<float> along(int role, int axis, const auto& value_at) const {
    std::vector<float> values(problem_.sizes[role][axis]);
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = value_at(i);
    return values;
  }

  cudnnHandle_t handle_;
  const ConvProblem& problem_;
  const ConvEngine& engine_;
  std::optional<Coordinates> term_;
  TrialTensors tensors_;
};

}  // namespace

bool passes_conv_trial(Card& card, cudnnHandle_t handle, const ConvProblem& problem,
                       const ConvEngine& engine) {
  SW_CHECKED(cudnnSetStream, handle, card.own_stream());
  ConvTrial trial(card, handle, problem, engine);
  const bool passes = trial.keeps_extremes() && trial.rounds_once();
  // A device error says nothing about the engine.
  SW_CHECKED(cudaStreamSynchronize, card.own_stream());
  return passes;
}

bool passes_gemm_trial(Card& card, const GemmCall& product, const GemmEngine& engine) {
  if (sdk::element_size(product.dtype) > 2) return true;
  const auto reach = [](const Matrices& matrix, int64_t rows, int64_t columns) {
    return Ints{matrix.leading * (matrix.is_column_major ? columns : rows)};
  };
  TrialTensors tensors(card, product.n);
  tensors.allocate(gemm_a, product.dtype, reach(product.a, product.m, product.k));
  tensors.allocate(gemm_b, product.dtype, reach(product.b, product.k, product.n));
  for (const int role : {gemm_y, gemm_addend})
    tensors.allocate(role, product.dtype, {product.m, product.n}, {product.n, 1});
  tensors.allocate(gemm_bias, product.dtype, {product.n});
  tensors.allocate(gemm_workspace, SW_U8, {engine.workspace_size()});
  fill_to_show_rounding(tensors, product.k, gemm_bias, gemm_addend);
  engine.enqueue(card.own_stream(), tensors.addresses());
  return are_positive(tensors.read(gemm_y, 1, {0, 0}));
}

}  // namespace samewise::cuda
