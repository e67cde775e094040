// Pooling and its gradients.
#include <algorithm>

#include "call.hpp"
#include "offsets.hpp"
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
  explicit Pool(const Call& call) : Pool(call, call.in(), call.out()) {}
  Pool(const Call& call, const sw_view& x, const sw_view& y)
      : x_(x, call.text("layout")),
        y_(y, call.text("layout")),
        windows_(call),
        taps_(sdk::Windows::triple(call.ints("window"), 1)) {}

  // The windows of one channel of one sample follow each other.
  int64_t planes() const { return y_.shape[0] * y_.shape[1]; }
  int64_t windows_in_plane() const { return y_.shape[2] * y_.shape[3] * y_.shape[4]; }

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

// Calls share(window, dy, sums) for each window, to add its gradient to the sums of its elements.
template <class Real, class Share>
void unpool(const Call& call, const sw_view& gradient, const Share& share) {
  const Pool pool(call, call.out(), gradient);
  const Elements<Real> dy(gradient);
  const int64_t count = sdk::element_count(call.out());
  Real* sums = call.scratch<Real>(count);
  std::fill_n(sums, count, Real{0});
  const int64_t windows = pool.windows_in_plane();
  call.for_each(pool.planes(), windows * window_cost, [&](int64_t plane) {
    for (int64_t index = plane * windows; index < (plane + 1) * windows; ++index) {
      const Window window = pool[index];
      if (window.inside.count() > 0) share(window, dy[window.result], sums);
    }
  });
  Elements<Real>(call.out()).store_run(0, count, sums);
}

void max_pool_grad(const Call& call) {
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    const Elements<Real> x(call.in());
    unpool<Real>(call, call.in(1), [&](const Window& window, Real dy, Real* sums) {
      int64_t winner = window.origin;
      for (const int64_t i : window.inside.from(window.origin)) {
        if (!is_nan(x[winner]) && (x[i] > x[winner] || is_nan(x[i]))) winner = i;
      }
      sums[winner] += dy;
    });
  });
}

void avg_pool_grad(const Call& call) {
  const bool count_padding = call.flag("count_padding");
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    unpool<Real>(call, call.in(), [&](const Window& window, Real dy, Real* sums) {
      const auto inside = static_cast<double>(window.inside.count());
      const Real share = dy / (count_padding ? window.padded_taps : inside);
      for (const int64_t i : window.inside.from(window.origin)) sums[i] += share;
    });
  });
}

}  // namespace

Kernels window_kernels() {
  return {{SW_OP_MAX_POOL, max_pool},
          {SW_OP_AVG_POOL, avg_pool},
          {SW_OP_MAX_POOL_GRAD, max_pool_grad},
          {SW_OP_AVG_POOL_GRAD, avg_pool_grad}};
}

}  // namespace samewise::reference
