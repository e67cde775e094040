// Reverse-mode gradients, as more nodes of the same graph.
#pragma once

#include <samewise/cpp/array.hpp>
#include <samewise/cpp/executable.hpp>

namespace samewise {

// The gradient of the sum of all outputs[i] * seeds[i], by each of `inputs`, which may be any float
// values of the graph. An empty list of seeds, or an empty seed, means ones. An input that no
// output depends on gets zeros.
inline Values grad(const Values& outputs, const Values& seeds, const Values& inputs,
                   const Where& where = Where::current()) {
  if (outputs.empty() || !outputs[0]) {
    throw Error(SW_INVALID_ARGUMENT, "the first output is empty or missing", where);
  }
  if (!seeds.empty() && seeds.size() != outputs.size()) {
    throw Error(SW_INVALID_ARGUMENT, "give a seed for each output, or for none", where);
  }
  const auto ys = detail::handles(outputs);
  const auto dys = detail::handles(seeds);
  const auto xs = detail::handles(inputs);
  const sw_gradient_args args{sizeof(sw_gradient_args),
                              ys.data(),
                              dys.empty() ? nullptr : dys.data(),
                              ys.size(),
                              xs.data(),
                              xs.size()};
  const Graph& graph = outputs[0].graph();
  std::vector<const sw_value*> dxs(xs.size());
  check(sw_graph_add_gradients(graph.get(), &args, dxs.data()), where);
  Values gradients;
  for (const sw_value* dx : dxs) gradients.emplace_back(graph, dx);
  return gradients;
}

// The gradient of the sum of the elements of `output`, such as a loss.
inline Values grad(const Value& output, const Values& inputs,
                   const Where& where = Where::current()) {
  return grad(Values{output}, Values{}, inputs, where);
}

}  // namespace samewise
