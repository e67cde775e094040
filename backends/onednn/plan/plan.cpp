#include "plan/plan.hpp"

#include "dnnl/isa.hpp"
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
    int64_t min_stride = INT64_MAX;
  };
  std::vector<Run> runs;
  int64_t before = 1;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (cuts.contains(before)) runs.emplace_back();
    Run& run = runs.back();
    run.axes.push_back(axis);
    if (x.shape[axis] > 1 && x.strides[axis] != 0) {
      run.min_stride = std::min(run.min_stride, std::abs(x.strides[axis]));
    }
    before *= x.shape[axis];
  }
  Ints order;
  while (!runs.empty()) {
    const auto outermost = std::ranges::max_element(runs, {}, &Run::min_stride);
    order = joined(order, outermost->axes);
    runs.erase(outermost);
  }
  return order;
}

}  // namespace

Plan::Plan(const sw_subgraph& subgraph, DeviceState& device)
    : device(device),
      threads(subgraph.max_threads),
      allow(subgraph.allow),
      uses_bf16((allow & SW_ALLOW_BF16) != 0 && dnnl_can_use_bf16()),
      constants(subgraph),
      values_(subgraph.value_count) {
  const auto add = [&](const sw_value& value, Buffer::Kind kind, int64_t index) {
    return add_buffer(buffers, value.dtype, sdk::shape(value), row_major(value.rank),
                      {{kind, index}});
  };
  for (const sw_value* value : constants.sources()) add(*value, Buffer::constant, 0);
  int64_t index = 0;
  for (const sw_value* value : sdk::inputs(subgraph))
    define(*value, add(*value, Buffer::input, index++));
}

Views Plan::operands_of(const Node& node) const {
  Views operands;
  operands.reserve(node.inputs().size());
  for (const sw_value* input : node.inputs()) operands.push_back(view_of(*input));
  return operands;
}

View Plan::constant(sw_dtype dtype, int64_t count, const void* data,
                    std::shared_ptr<const void> owner) {
  return add_buffer(buffers, dtype, {count}, {0}, {{Buffer::constant}, data, std::move(owner)});
}

void Plan::read_constant(const View& view, const Ints& order, float* out) const {
  const sdk::ConstantData data(*constants.source(view));
  std::vector<std::byte> narrow(view.dtype == SW_F32 ? 0 : view.count() * view.element_size());
  copy_strided(view.element_size(), view.shape,
               data.get<std::byte>() + view.offset * view.element_size(), view.strides,
               narrow.empty() ? static_cast<void*>(out) : narrow.data(),
               strides_in_order(view.shape, order), threads);
  if (narrow.empty()) return;
  conversion_kernel(view.dtype, SW_F32)(narrow.data(), nullptr, nullptr, out, view.count());
}

std::vector<float> Plan::read_vector(const View& vector) {
  if (sdk::element_count(*constants.source(vector)) <= vector.count()) constants.hold(vector);
  std::vector<float> elements(vector.count());
  read_constant(vector, {0}, elements.data());
  return elements;
}

void Plan::copy(const View& from, const View& to) {
  const auto run = [from, to](const RunContext& ctx) {
    copy_strided(to.element_size(), to.shape, ctx.at(from), from.strides, ctx.at(to), to.strides,
                 ctx.threads);
  };
  add({.name = "copy", .reads = {from}, .writes = {to}, .run = run, .is_copy = true});
}

void Plan::update(const View& from, Step step) {
  step.reads.insert(step.reads.begin(), from);
  step.overwritable = 1;
  step.run = [from, to = step.writes[0], change = std::move(step.run)](const RunContext& ctx) {
    if (ctx.at(from) != ctx.at(to)) {
      copy_strided(to.element_size(), to.shape, ctx.at(from), from.strides, ctx.at(to), to.strides,
                   ctx.threads);
    }
    change(ctx);
  };
  add(std::move(step));
}

View Plan::dense(const View& x, const Ints& order) {
  View result = x.is_dense(order) ? x : cached_copy(x, x.dtype, order, [&] {
    View y = allocate(x.dtype, x.shape, order);
    copy(x, y);
    return y;
  });
  // Axes of size 1 get the usual strides too.
  result.strides = strides_in_order(x.shape, order);
  return result;
}

View Plan::reshape(const View& x, const Ints& shape) {
  if (std::optional<View> view = x.reshaped(shape)) return *view;
  return dense(x, order_for_reshape(x, shape)).reshaped(shape).value();
}

void Plan::output(const View& view, int64_t index) {
  if (make_output(buffers[view.buffer], view, index)) return;
  copy(view, add_buffer(buffers, view.dtype, view.shape, row_major(view.rank()),
                        {{Buffer::output, index}}));
}

void Plan::drop_unneeded_steps() {
  std::vector<bool> needed;
  for (const Buffer& buffer : buffers) needed.push_back(buffer.kind == Buffer::output);
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (std::ranges::any_of(step->writes, [&](const View& y) { return needed[y.buffer]; })) {
      for (const View& x : step->reads) needed[x.buffer] = true;
    } else {
      step->run = nullptr;
    }
  }
  std::erase_if(steps, [](const Step& step) { return !step.run; });
}

}  // namespace samewise::onednn
