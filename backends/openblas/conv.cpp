// conv: for each image and group, filters [O, terms] times patches [terms, positions]. The patches
// are laid out one block at a time, so the workspace does not grow with the image.
#include <array>

#include "programs.hpp"

namespace samewise::openblas {
namespace {

constexpr int64_t max_positions = 512;
constexpr int64_t max_terms = 576;

// As Layout::canonical gives them: the batch or the filters, the channels, D, H and W.
using Axes = std::array<int64_t, 5>;
// The four axes of one filter, from the outermost in memory.
using TermOrder = std::array<int, 4>;

// The one step that walks these axes in this order, if there is one.
std::optional<int64_t> even_step(const Axes& sizes, const Axes& steps, std::span<const int> order) {
  std::optional<int64_t> step;
  int64_t count = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (sizes[*axis] == 1) continue;
    if (!step) step = steps[*axis];
    if (steps[*axis] != *step * count) return {};
    count *= sizes[*axis];
  }
  return step.value_or(1);
}

std::optional<int64_t> position_step(const Axes& sizes, const Axes& steps) {
  return even_step(sizes, steps, std::array{2, 3, 4});
}

template <class T>
struct Operand {
  T* data;
  Axes steps;

  Operand(const sw_view& view, const sdk::Layout& layout)
      : data(sdk::origin<T>(view)), steps(layout.canonical(sdk::strides(view), 0)) {}

  T* at(int64_t outer, int64_t channel, int64_t d, int64_t h, int64_t w) const {
    return data +
           (outer * steps[0] + channel * steps[1] + d * steps[2] + h * steps[3] + w * steps[4]);
  }
};

template <class T>
struct Filters {
  Matrix<const T> matrix;
  TermOrder order;
};

// Some positions of one image, and some filters of one group.
struct Job {
  int64_t image, group;
  int64_t position, positions;
  int64_t filter, filters;  // Counted over all groups.
};

template <class T>
class Conv final : public sdk::Program {
 public:
  Conv(const sdk::Node& node, uint64_t max_threads) : node_(node), max_threads_(max_threads) {}

  // Strides are known only in a run, so there is room for a copy of the filters.
  uint64_t workspace_size() const override {
    return (w_[0] * terms_ + max_threads_ * scratch_) * sizeof(T);
  }

  void run(const sw_run_args& args) const override {
    const int64_t count = sdk::element_count(*args.outputs[0]);
    const Operand<T> y(*args.outputs[0], data_layout_);
    if (terms_ == 0) {
      std::fill_n(y.data, count, T{0});
      return;
    }
    T* const workspace = static_cast<T*>(args.workspace);
    const Operand<const T> x(*args.inputs[0], data_layout_);
    const Filters<T> filters = filters_of({*args.inputs[1], kernel_layout_}, workspace);

    // A job's positions are evenly spaced in y: all of an image's are, or else those of a row.
    const int64_t stretch = position_step(y_, y.steps) ? positions_ : y_[4];
    const int64_t width = divide_up(stretch, divide_up(stretch, max_positions));
    const int64_t cuts = divide_up(stretch, width);
    const int64_t across = positions_ / stretch * cuts;
    const int64_t workers = useful_threads(args.threads, count, terms_);
    const int64_t whole = y_[0] * groups_ * across;
    const int64_t group_size = w_[0] / groups_;
    const int64_t height = divide_up(group_size, pieces_for(whole, workers));
    const int64_t down = divide_up(group_size, height);

    const auto do_item = [&](int64_t item, T* scratch) {
      const int64_t filter = item % down * height;
      const int64_t piece = item / down % across;
      const int64_t group = item / down / across % groups_;
      const int64_t start = piece % cuts * width;
      const Job job{.image = item / down / across / groups_,
                    .group = group,
                    .position = piece / cuts * stretch + start,
                    .positions = std::min(width, stretch - start),
                    .filter = group * group_size + filter,
                    .filters = std::min(height, group_size - filter)};
      convolve(job, x, filters, y, scratch);
    };
    for_each_item(args, workers, whole * down, workspace + w_[0] * terms_, scratch_, do_item);
  }

 private:
  // The terms take the order that they have in memory, so that OIHW and HWIO need no copy.
  Filters<T> filters_of(const Operand<const T>& w, T* room) const {
    TermOrder order{1, 2, 3, 4};
    std::ranges::sort(order, std::greater{}, [&](int axis) { return w.steps[axis]; });
    if (const auto step = even_step(w_, w.steps, order)) {
      return {{w.data, w_[0], terms_, w.steps[0], *step}, order};
    }
    const Matrix<T> copy{room, w_[0], terms_, terms_, 1};
    for (int64_t term = 0; term < terms_; ++term) {
      const Axes tap = tap_of(term, order);
      for (int64_t filter = 0; filter < w_[0]; ++filter) {
        copy.at(filter, term) = *w.at(filter, tap[1], tap[2], tap[3], tap[4]);
      }
    }
    return {copy, order};
  }

  Axes tap_of(int64_t term, const TermOrder& order) const {
    Axes tap{};
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      tap[*axis] = term % w_[*axis];
      term /= w_[*axis];
    }
    return tap;
  }

  std::array<int64_t, 3> place_of(int64_t position) const {
    return {position / y_[4] / y_[3], position / y_[4] % y_[3], position % y_[4]};
  }

  void convolve(const Job& job, const Operand<const T>& x, const Filters<T>& filters,
                const Operand<T>& y, T* scratch) const {
    const auto [d, h, w] = place_of(job.position);
    const Matrix<T> result{y.at(job.image, job.filter, d, h, w), job.filters, job.positions,
                           y.steps[1], position_step(y_, y.steps).value_or(y.steps[4])};
    const Matrix<const T> weights = filters.matrix.block(job.filter, 0, job.filters, terms_);
    T* const room = scratch + patch_size_;

    if (const auto step = position_step(x_, x.steps); step && is_pointwise()) {
      const T* first = x.at(job.image, job.group * terms_, d, h, w);
      return gemm<T>(weights, {first, terms_, job.positions, x.steps[1], *step}, result, false,
                     room);
    }
    for (int64_t term = 0; term < terms_; term += max_terms) {
      const Matrix<T> patches{scratch, std::min(max_terms, terms_ - term), job.positions,
                              job.positions, 1};
      for (int64_t row = 0; row < patches.rows; ++row) {
        gather(job, x, tap_of(term + row, filters.order), &patches.at(row, 0));
      }
      gemm<T>(weights.block(0, term, job.filters, patches.rows), patches, result, term > 0, room);
    }
  }

  // Whether the image is its own matrix of patches.
  bool is_pointwise() const {
    constexpr sdk::Windows::Triple ones{1, 1, 1};
    constexpr sdk::Windows::Triple zeros{};
    return terms_ == w_[1] && windows_.strides == ones && windows_.pad_low == zeros &&
           windows_.pad_high == zeros;
  }

  // Writes what one tap meets at each of the job's positions. Padding gives zeros.
  void gather(const Job& job, const Operand<const T>& x, const Axes& tap, T* out) const {
    const auto source = [&](int axis, int64_t place) {
      const int64_t index = flip_ ? w_[axis + 2] - 1 - tap[axis + 2] : tap[axis + 2];
      return place * windows_.strides[axis] - windows_.pad_low[axis] +
             index * windows_.dilations[axis];
    };
    // The places of a row whose tap lies in the image.
    const int64_t stride = windows_.strides[2];
    const auto places_before = [&](int64_t column) {
      const int64_t distance = column - source(2, 0);
      return distance <= 0 ? 0 : (distance - 1) / stride + 1;
    };
    const int64_t first_inside = places_before(0);
    const int64_t end_inside = places_before(x_[4]);

    auto [d, h, w] = place_of(job.position);
    for (T* const end = out + job.positions; out < end; w = 0) {
      const int64_t stop = std::min(y_[4], w + (end - out));
      const int64_t depth = source(0, d);
      const int64_t line = source(1, h);
      const bool is_inside = depth >= 0 && depth < x_[2] && line >= 0 && line < x_[3];
      const int64_t from = is_inside ? std::clamp(first_inside, w, stop) : stop;
      const int64_t count = std::clamp(end_inside, from, stop) - from;
      out = std::fill_n(out, from - w, T{0});
      if (count > 0) {
        const T* in = x.at(job.image, job.group * w_[1] + tap[1], depth, line, source(2, from));
        const int64_t step = count > 1 ? stride * x.steps[4] : 1;
        if (step == 1) {
          std::copy_n(in, count, out);
        } else {
          for (int64_t i = 0; i < count; ++i) out[i] = in[i * step];
        }
      }
      out = std::fill_n(out + count, stop - from - count, T{0});
      if (++h == y_[3]) {
        h = 0;
        ++d;
      }
    }
  }

  sdk::Node node_;
  uint64_t max_threads_;
  sdk::Layout data_layout_{node_.text("data_layout")}, kernel_layout_{node_.text("kernel_layout")};
  sdk::Windows windows_{node_};
  Axes x_ = data_layout_.canonical(sdk::shape(node_.input(0)), 1);
  Axes w_ = kernel_layout_.canonical(sdk::shape(node_.input(1)), 1);
  Axes y_ = data_layout_.canonical(sdk::shape(node_.output()), 1);
  int64_t groups_ = node_.integer("groups");
  bool flip_ = node_.flag("flip");
  int64_t terms_ = sdk::element_count(node_.input(1)) / w_[0];
  int64_t positions_ = y_[2] * y_[3] * y_[4];
  int64_t patch_size_ = std::min(terms_, max_terms) * std::min(positions_, max_positions);
  int64_t scratch_ = patch_size_ + gemm_scratch(w_[0] / groups_, positions_, terms_);
};

}  // namespace

std::unique_ptr<sdk::Program> compile_conv(const sdk::Node& node, uint64_t max_threads) {
  if (node.output().dtype == SW_F32) return std::make_unique<Conv<float>>(node, max_threads);
  return std::make_unique<Conv<double>>(node, max_threads);
}

}  // namespace samewise::openblas
