#include "plan/plan.hpp"

#include <cstdlib>
#include <limits>

#include "kernels/kernels.hpp"
#include "kernels/walk.hpp"

namespace samewise::onednn {
namespace {

// An order in which `x` can take the shape `to`, and which is otherwise as near to its own as can
// be. So a channel shuffle leaves the channels last.
Ints order_for_reshape(const View& x, const Ints& to) {
  Ints cuts = {1};
  for (const int64_t size : to) cuts.push_back(cuts.back() * size);
  // Between two points where both shapes are cut, axes must stay together, in row-major order.
  struct Run {
    Ints axes;
    int64_t least_stride = std::numeric_limits<int64_t>::max();
  };
  std::vector<Run> runs;
  int64_t before = 1;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(cuts, before) != 0) runs.emplace_back();
    Run& run = runs.back();
    run.axes.push_back(axis);
    if (x.shape[axis] > 1 && x.strides[axis] != 0) {
      run.least_stride = std::min(run.least_stride, std::abs(x.strides[axis]));
    }
    before *= x.shape[axis];
  }
  Ints order;
  while (!runs.empty()) {
    const auto outermost = std::ranges::max_element(runs, {}, &Run::least_stride);
    order = joined(order, outermost->axes);
    runs.erase(outermost);
  }
  return order;
}

void drop_unneeded_steps(std::vector<Step>& steps, const std::vector<Buffer>& buffers) {
  std::vector<bool> needed;
  for (const Buffer& buffer : buffers) needed.push_back(buffer.home == Buffer::Home::output);
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (std::ranges::any_of(step->writes, [&](const View& y) { return needed[y.buffer]; })) {
      for (const View& x : step->reads) needed[x.buffer] = true;
    } else {
      step->run = nullptr;
    }
  }
  std::erase_if(steps, [](const Step& step) { return !step.run; });
}

}  // namespace

View Plan::add_buffer(Buffer buffer, sw_dtype dtype, const Ints& shape, const Ints& order) {
  constexpr int64_t limit = int64_t{1} << 56;
  buffer.bytes = std::ranges::count(shape, 0) != 0 ? 0 : sdk::element_size(dtype);
  for (const int64_t size : shape) {
    if (size != 0 && buffer.bytes > limit / size) {
      throw sdk::Error(SW_BACKEND_ERROR, "a tensor would take more than 2^56 bytes");
    }
    buffer.bytes *= size;
  }
  buffers.push_back(std::move(buffer));
  return {static_cast<int>(buffers.size() - 1), dtype, shape, strides_in_order(shape, order)};
}

View Plan::input(const sw_value& value, int64_t index) {
  return add_buffer({.home = Buffer::Home::input, .place = index}, value.dtype,
                    to_ints(sdk::shape(value)), row_major(value.rank));
}

View Plan::constant(const sw_value& value) {
  return add_buffer({.home = Buffer::Home::constant, .source = &value}, value.dtype,
                    to_ints(sdk::shape(value)), row_major(value.rank));
}

View Plan::constant(sw_dtype dtype, int64_t count, const void* data,
                    std::shared_ptr<const void> owner) {
  return add_buffer({.home = Buffer::Home::constant, .data = data, .owner = std::move(owner)},
                    dtype, {count}, {0});
}

View Plan::allocate(sw_dtype dtype, const Ints& shape, const Ints& order) {
  return add_buffer({.home = Buffer::Home::workspace}, dtype, shape, order);
}

View Plan::allocate(sw_dtype dtype, const Ints& shape) {
  return allocate(dtype, shape, row_major(std::ssize(shape)));
}

void Plan::add(Step step) {
  if (step.writes[0].count() != 0) steps.push_back(std::move(step));
}

void Plan::read_constant(const View& view, const Ints& order, float* out) const {
  const sdk::ConstantData data(*source_of(view));
  std::vector<std::byte> narrow(view.dtype == SW_F32 ? 0 : view.count() * view.element_size());
  copy_strided(view.element_size(), view.shape,
               data.get<std::byte>() + view.offset * view.element_size(), view.strides,
               narrow.empty() ? static_cast<void*>(out) : narrow.data(),
               strides_in_order(view.shape, order), threads);
  if (narrow.empty()) return;
  conversion_kernel(view.dtype, SW_F32)(narrow.data(), nullptr, nullptr, out, view.count());
}

void Plan::hold(const View& view) {
  Buffer& buffer = buffers[view.buffer];
  if (buffer.source == nullptr || buffer.owner) return;
  auto held = std::make_shared<const sdk::ConstantData>(*buffer.source);
  buffer.data = held->get();
  buffer.owner = std::move(held);
}

std::optional<float> Plan::scalar_of(const View& view) {
  if (view.buffer < 0 || view.dtype != SW_F32 || source_of(view) == nullptr || view.count() == 0 ||
      view.distinct_count() != 1) {
    return std::nullopt;
  }
  hold(view);
  return static_cast<const float*>(buffers[view.buffer].data)[view.offset];
}

void Plan::copy(const View& from, const View& to) {
  const auto run = [from, to](const Frame& frame) {
    copy_strided(to.element_size(), to.shape, frame.at(from), from.strides, frame.at(to),
                 to.strides, frame.threads);
  };
  add({.name = "copy", .reads = {from}, .writes = {to}, .run = run, .is_copy = true});
}

View Plan::dense(const View& x, const Ints& order) {
  const auto tidied = [&](View view) {
    view.strides = strides_in_order(view.shape, order);
    return view;
  };
  if (x.is_dense(order)) return tidied(x);
  return tidied(once(x, x.dtype, order, [&] {
    View y = allocate(x.dtype, x.shape, order);
    copy(x, y);
    return y;
  }));
}

View Plan::reshape(const View& x, const Ints& shape) {
  if (std::optional<View> view = x.reshaped(shape)) return *view;
  return dense(x, order_for_reshape(x, shape)).reshaped(shape).value();
}

void Plan::output(const View& view, int64_t index) {
  const Ints order = row_major(view.rank());
  Buffer& buffer = buffers[view.buffer];
  if (buffer.home == Buffer::Home::workspace && view.is_dense(order) &&
      view.count() * view.element_size() == buffer.bytes) {
    buffer.home = Buffer::Home::output;
    buffer.place = index;
    return;
  }
  copy(view,
       add_buffer({.home = Buffer::Home::output, .place = index}, view.dtype, view.shape, order));
}

int64_t Plan::finish() {
  drop_unneeded_steps(steps, buffers);
  merge_steps(buffers, steps);
  for (const Step& step : steps) {
    for (const View& x : step.reads) hold(x);
  }
  return place_buffers(buffers, steps);
}

}  // namespace samewise::onednn
