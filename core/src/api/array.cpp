#include "api/entry.hpp"
#include "array/function.hpp"

using namespace samewise::core;

namespace {

Terms build_call(array::FunctionCall& call, const array::Function& function) {
  if (function.build.index() == 1) return std::get<1>(function.build)(call);
  const auto one = std::get<0>(function.build);
  return one != nullptr ? Terms{one(call)} : call.add_op(call.operands());
}

const std::vector<const sw_value*>& add_call(Graph& graph, const sw_call_args& args) {
  thread_local std::vector<const sw_value*> results;
  const array::Function& function = array::function_named(text_or_empty(args.function));
  try {
    array::FunctionCall call(graph, function, args);
    const Terms terms = build_call(call, function);
    if (!call.range_checks.empty() && args.require_range == nullptr) {
      refuse("this frontend cannot check indices after a run; choose an out_of_range that clamps");
    }
    for (const auto& [indices, least, most, message] : call.range_checks) {
      args.require_range(args.user, &indices.value(), least, most, message.c_str());
    }
    results.resize(function.result_count != 0 ? function.result_count : terms.size());
    for (size_t i = 0; i < results.size(); ++i) results[i] = &terms.at(i).value();
    return results;
  } catch (const CallError& error) {
    fail(error.status(), node_label(function.name, text_or_empty(args.name)), ": ", error.what());
  }
}

}  // namespace

const sw_function_info* sw_function_at(uint64_t index) {
  const sw_function_info* found = nullptr;
  guarded([&] {
    if (index < array::all_functions().size()) found = &array::all_functions()[index];
  });
  return found;
}

sw_status sw_graph_call(sw_graph* graph, const sw_call_args* args,
                        const sw_value* const** out_results, uint64_t* out_count) {
  return api_call([&] {
    need(out_results, "out_results");
    need(out_count, "out_count");
    const Graph::Mark before = need(graph, "graph").mark();
    try {
      const auto& results = add_call(*graph, read_struct(args, "args"));
      *out_results = results.data();
      *out_count = results.size();
    } catch (...) {
      graph->rewind(before);
      throw;
    }
  });
}
