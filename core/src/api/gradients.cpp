#include "api/entry.hpp"
#include "gradients/backward.hpp"

using namespace samewise::core;

namespace {

Values own_floats(const Graph& graph, const sw_value* const* list, uint64_t count,
                  std::string_view role) {
  Values values = graph.own_all(need_list(list, count, join(role, "s")), role);
  for (size_t i = 0; i < values.size(); ++i) {
    if (is_float(values[i]->dtype)) continue;
    invalid(role, " ", i, " is ", values[i]->type.text(), ", but must be f16, bf16, f32 or f64");
  }
  return values;
}

Values own_seeds(const Graph& graph, const sw_value* const* list, const Values& outputs) {
  Values seeds(outputs.size());
  for (size_t i = 0; i < seeds.size() && list != nullptr; ++i) {
    if (list[i] == nullptr) continue;
    seeds[i] = &graph.own(list[i], join("seed ", i));
    if (seeds[i]->type != outputs[i]->type) {
      invalid("seed ", i, " is ", seeds[i]->type.text(), ", but its output is ",
              outputs[i]->type.text());
    }
  }
  return seeds;
}

}  // namespace

sw_status sw_graph_add_gradients(sw_graph* graph, const sw_gradient_args* args,
                                 const sw_value** out_gradients) {
  return api_call([&] {
    try {
      need(graph, "graph");
      const sw_gradient_args given = read_struct(args, "args");
      const auto results = need_list(out_gradients, given.input_count, "out_gradients");
      const Values outputs = own_floats(*graph, given.outputs, given.output_count, "output");
      const Values seeds = own_seeds(*graph, given.seeds, outputs);
      const Values inputs = own_floats(*graph, given.inputs, given.input_count, "input");
      std::ranges::copy(add_gradients(*graph, outputs, seeds, inputs), results.begin());
    } catch (const Error& error) {
      fail(error.status(), "gradients: ", error.what());
    }
  });
}
