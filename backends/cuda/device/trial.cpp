// x, or y if x is the result, is infinite in every other group and 0 in the rest. The other factor
// is 1, -1 or 0, by the result's channel. So each channel must be inf, -inf, NaN or 0.
#include "device/trial.hpp"

#include <cmath>

#include "plan/chain.hpp"

namespace samewise::cuda {
namespace {

using Place3 = std::array<Ints, 3>;

// A place in each of x, w and y, such that the three meet in a term. Nothing if there is no term.
std::optional<Place3> first_meeting(const ConvProblem& problem) {
  const auto& [x, w, y] = problem.sizes;
  Place3 at = {Ints(x.size()), Ints(x.size()), Ints(x.size())};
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

class Trial {
 public:
  Trial(Card& card, const ConvProblem& problem, const ConvEngine& engine)
      : card_(card), problem_(problem), engine_(engine), groups_(problem.groups()) {
    for (const int role : {conv_x, conv_w, conv_y})
      allocate(role, problem.dtype, problem.sizes[role]);
    if (problem.bias) allocate(conv_bias, problem.dtype, {problem.sizes[conv_y][1]});
    if (problem.addend) allocate(conv_addend, problem.dtype, problem.sizes[conv_y]);
    allocate(conv_workspace, SW_U8, {engine.workspace_size()});
    allocate(scratch, SW_F32, {std::max(problem.sizes[conv_x][1], problem.sizes[conv_y][1])});
  }
  // The memory is about to be freed.
  ~Trial() { cudaStreamSynchronize(card_.own_stream()); }

  bool passes(cudnnHandle_t handle) {
    const int result = problem_.op == SW_OP_CONV             ? conv_y
                       : problem_.op == SW_OP_CONV_TRANSPOSE ? conv_x
                                                             : conv_w;
    const int wild = result == conv_x ? conv_y : conv_x;
    const int signs = result == conv_w ? conv_y : conv_w;
    const auto axis_of = [](int role) { return role == conv_w ? 0 : 1; };
    const int64_t channels = views_[result].shape[axis_of(result)];
    const int64_t width = channels / groups_;
    const auto value_in = [](int64_t group) { return group % 2 == 0 ? INFINITY : 0; };
    fill(wild, 1, [&](int64_t c) { return value_in(c / (views_[wild].shape[1] / groups_)); });
    for (const int role : {conv_bias, conv_addend}) fill(role, 0, nullptr);

    const std::optional<Place3> meeting = first_meeting(problem_);
    for (int64_t turn = 0; turn < 3; turn += width) {
      const auto sign = [&](int64_t c) { return static_cast<float>((c % width + turn) % 3 - 1); };
      fill(signs, result == conv_x ? 1 : axis_of(signs), sign);
      if (!engine_.try_to_enqueue(handle, addresses_.data())) return false;
      // A transform spreads what is not finite, which the user has allowed.
      if (!meeting || engine_.transforms()) return true;
      const std::vector<float> given = read(result, axis_of(result), (*meeting)[result]);
      for (int64_t c = 0; c < channels; ++c) {
        float right = value_in(c / width) * sign(c);
        if (problem_.relu && right < 0) right = 0;
        if (std::isnan(right) ? !std::isnan(given[c]) : given[c] != right) return false;
      }
    }
    return true;
  }

 private:
  static constexpr int scratch = conv_workspace + 1;

  void allocate(int role, sw_dtype dtype, const Ints& shape) {
    views_[role] = {role, dtype, shape, shape.size() > 1 ? problem_.strides_of(shape) : Ints{1}};
    if (views_[role].count() == 0) return;
    blocks_.push_back(card_.allocate_block(views_[role].count() * sdk::element_size(dtype)));
    addresses_[role] = blocks_.back().get();
  }

  void launch(const std::vector<Term*>& terms, const View& target) {
    const Step step = chain_step(terms, target);
    card_.launch(std::get<KernelCall>(step.call), operands_of(step, addresses_),
                 card_.own_stream());
  }

  void convert(const View& from, const View& to) {
    Term source = term_in(from);
    Term cast = cast_term(source, to.dtype);
    launch({&source, &cast}, to);
  }

  void copy(void* to, const void* from, const std::vector<float>& values, cudaMemcpyKind kind) {
    SW_CHECKED(cudaMemcpyAsync, to, from, values.size() * sizeof(float), kind, card_.own_stream());
    SW_CHECKED(cudaStreamSynchronize, card_.own_stream());
  }

  // By the place along that axis. With no function, zeros.
  void fill(int role, int64_t axis, const std::function<float(int64_t)>& value_at) {
    if (addresses_[role] == nullptr) return;
    const View& target = views_[role];
    std::vector<float> values(value_at ? target.shape[axis] : 1);
    for (int64_t i = 0; value_at && i < std::ssize(values); ++i) values[i] = value_at(i);
    copy(addresses_[scratch], values.data(), values, cudaMemcpyHostToDevice);
    convert(views_[scratch].narrowed(0, 0, std::ssize(values)).spread({axis}, target.shape),
            target);
  }

  std::vector<float> read(int role, int64_t axis, const Ints& through) {
    const View& all = views_[role];
    const View line = all.sliced(through, all.shape, Ints(all.rank(), 1)).transposed({axis});
    convert(line, views_[scratch].narrowed(0, 0, line.count()));
    std::vector<float> values(line.count());
    copy(values.data(), addresses_[scratch], values, cudaMemcpyDeviceToHost);
    return values;
  }

  Card& card_;
  const ConvProblem& problem_;
  const ConvEngine& engine_;
  int64_t groups_;
  std::vector<Block> blocks_;
  std::array<View, scratch + 1> views_;
  std::array<char*, scratch + 1> addresses_{};
};

}  // namespace

bool passes_trial(Card& card, cudnnHandle_t handle, const ConvProblem& problem,
                  const ConvEngine& engine) {
  SW_CHECKED(cudnnSetStream, handle, card.own_stream());
  const bool passes = Trial(card, problem, engine).passes(handle);
  // A fault of the device is no verdict on the engine.
  SW_CHECKED(cudaStreamSynchronize, card.own_stream());
  return passes;
}

}  // namespace samewise::cuda
