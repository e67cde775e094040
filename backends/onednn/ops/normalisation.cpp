// Softmax and the norms, a row at a time. oneDNN's softmax gives zeros beside a NaN.
#include <samewise/sdk/layout.hpp>

#include "ops/ops.hpp"

namespace samewise::onednn {
namespace {

// The order of `x`, with `axes` moved to the end.
Ints order_ending_in(const View& x, const Ints& axes) {
  Ints order = x.order();
  erase_if(order, [&](int64_t axis) { return std::ranges::count(axes, axis) != 0; });
  return joined(order, axes);
}

// Calls kernel(frame, x, y, length) on each row in f32. A row is `axes`, in that order.
template <class RowKernel>
View map_rows(Plan& plan, std::string_view name, const View& given, const Ints& axes,
              const Views& parameters, RowKernel kernel) {
  const Ints order = order_ending_in(given, axes);
  const View x = working_copy(plan, given, order);
  View y = plan.allocate(SW_F32, x.shape, order);
  const int64_t length = sdk::element_count(picked(x.shape, axes));
  Step step{.name = std::string(name), .reads = {x}, .writes = {y}, .overwritable = 1};
  for (const View& parameter : parameters) step.reads.push_back(parameter);
  step.run = [=](const Frame& frame) {
    frame.for_each(x.count() / length, length * 4, [&](int64_t row, uint32_t) {
      kernel(frame, frame.at<float>(x) + row * length, frame.at<float>(y) + row * length, length);
    });
  };
  plan.add(std::move(step));
  return y;
}

RowNorm norm_of(const Node& node) {
  return {.centred = node.op() != SW_OP_RMS_NORM, .epsilon = node.real("epsilon")};
}

}  // namespace

View normalise_rows(Plan& plan, const View& x, const Ints& axes, const RowNorm& plain,
                    Views parameters) {
  for (View& parameter : parameters) {
    parameter = working_copy(plan, parameter, row_major(parameter.rank()));
  }
  return map_rows(plan, plain.centred ? "layer_norm" : "rms_norm", x, axes, parameters,
                  [=](const Frame& frame, const float* from, float* to, int64_t length) {
                    RowNorm norm = plain;
                    if (!parameters.empty()) norm.scale = frame.at<float>(parameters[0]);
                    if (parameters.size() > 1) norm.bias = frame.at<float>(parameters[1]);
                    vector_kernels().normalise(norm, from, to, length);
                  });
}

View lower_softmax(Plan& plan, const Node& node, const Views& in) {
  const auto kernel =
      node.op() == SW_OP_SOFTMAX ? vector_kernels().softmax : vector_kernels().log_softmax;
  const View y = map_rows(plan, node.op_name(), in[0], {node.integer("axis")}, {},
                          [=](const Frame&, const float* from, float* to, int64_t length) {
                            kernel(from, to, length);
                          });
  return converted(plan, y, in[0].dtype);
}

View lower_layer_norm(Plan& plan, const Node& node, const Views& in) {
  Ints axes = row_major(in[0].rank());
  axes.erase(axes.begin(), axes.begin() + node.integer("axis"));
  return converted(plan,
                   normalise_rows(plan, in[0], axes, norm_of(node), {in.begin() + 1, in.end()}),
                   in[0].dtype);
}

View lower_group_norm(Plan& plan, const Node& node, const Views& in) {
  const sdk::Layout layout(node.text("layout"));
  const Ints& shape = in[0].shape;
  Ints split = shape;
  split[layout.channel] /= node.integer("groups");
  split.insert(split.begin() + layout.channel, node.integer("groups"));
  const View grouped = plan.reshape(in[0], split);
  Ints axes = grouped.order();
  erase(axes, layout.channel);
  erase(axes, layout.outer + (layout.outer > layout.channel ? 1 : 0));
  const View standard = normalise_rows(plan, grouped, axes, norm_of(node), {});

  Chain chain(plan, split);
  const auto parameter = [&](size_t i) {
    return chain.cast(chain.read(plan.reshape(in[i].along(layout.channel, shape), split)), SW_F32);
  };
  const Term scaled = chain.apply(SW_OP_MUL, {chain.read(standard), parameter(1)});
  const Term y = chain.cast(chain.apply(SW_OP_ADD, {scaled, parameter(2)}), in[0].dtype);
  return plan.reshape(chain.write(y, grouped.order(), "group_norm scale"), shape);
}

}  // namespace samewise::onednn
