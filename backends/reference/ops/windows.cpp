// Pooling.
#include <algorithm>

#include "call.hpp"
#include "canonical.hpp"
#include "scalars.hpp"

namespace samewise::reference {
namespace {

struct Window {
  int64_t result = 0;  // The offset in y.
  int64_t origin = 0;
  Offsets inside;          // The taps that lie in x, from `origin`.
  double padded_taps = 1;  // How many lie in x or its padding.
};

class Pool {
 public:
  explicit Pool(const Call& call)
      : x_(call.in(), call.text("layout")),
        y_(call.out(), call.text("layout")),
        windows_(call),
        taps_(sdk::Windows::triple(call.ints("window"), 1)) {}

  Window operator[](int64_t index) const {
    std::array<int64_t, 5> place{};
    Window window;
    for (int axis = 4; axis >= 0; --axis) {
      place[axis] = index % y_.shape[axis];
      index /= y_.shape[axis];
      window.result += place[axis] * y_.strides[axis];
    }
    window.origin = place[0] * x_.strides[0] + place[1] * x_.strides[1];
    for (int i = 0; i < 3; ++i) add_axis(window, i, place[2 + i]);
    return window;
  }

 private:
  void add_axis(Window& window, int i, int64_t place) const {
    const int64_t start = place * windows_.strides[i] - windows_.pad_low[i];
    const int64_t dilation = windows_.dilations[i];
    const auto taps_below = [&](int64_t limit) {
      return limit <= start ? 0 : std::min((limit - start - 1) / dilation + 1, taps_[i]);
    };
    const int64_t size = x_.shape[2 + i];
    const int64_t stride = x_.strides[2 + i];
    const int64_t first = taps_below(0);
    const int64_t count = taps_below(size) - first;
    if (count > 0) window.origin += (start + first * dilation) * stride;
    window.inside.add(count, count > 1 ? dilation * stride : 0);
    window.padded_taps *= static_cast<double>(taps_below(size + windows_.pad_high[i]));
  }

  Canonical x_, y_;
  sdk::Windows windows_;
  sdk::Windows::Triple taps_;
};

constexpr int64_t window_cost = 16;

void max_pool(const Call& call) {
  const Pool pool(call);
  with_exact_number(call.in().dtype, [&]<class Number>(Number) {
    const Elements<Number> x(call.in());
    const Elements<Number> y(call.out());
    const auto lowest = identity<Number>(SW_REDUCE_MAX, call.in().dtype);
    call.for_each(sdk::element_count(call.out()), window_cost, [&](int64_t index) {
      const Window window = pool[index];
      Number largest = lowest;
      for (const int64_t i : window.inside.from(window.origin)) largest = maximum(largest, x[i]);
      y.store(window.result, largest);
    });
  });
}

void avg_pool(const Call& call) {
  const Pool pool(call);
  const bool count_padding = call.flag("count_padding");
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    const Elements<Real> x(call.in());
    const Elements<Real> y(call.out());
    call.for_each(sdk::element_count(call.out()), window_cost, [&](int64_t index) {
      const Window window = pool[index];
      Real sum = 0;
      for (const int64_t i : window.inside.from(window.origin)) sum += x[i];
      const auto inside = static_cast<double>(window.inside.count());
      y.store(window.result, sum / (count_padding ? window.padded_taps : inside));
    });
  });
}

}  // namespace

Kernels window_kernels() { return {{SW_OP_MAX_POOL, max_pool}, {SW_OP_AVG_POOL, avg_pool}}; }

}  // namespace samewise::reference
