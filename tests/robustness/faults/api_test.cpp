// Failed allocations in the C API, short of compiling and running.
#include <sys/wait.h>
#include <unistd.h>

#include <dlpack/dlpack.h>

#include <catch2/catch_test_macros.hpp>

#include "core/tests/scratch_folder.hpp"
#include "tests/robustness/faults/heap.hpp"
#include "tests/robustness/faults/made.hpp"

namespace samewise::conformance {
namespace {

// All that a caller can read of a graph.
std::string description_of(const sw_graph* graph) {
  const sw_graph_info& info = *sw_graph_describe(graph);
  std::string text = std::to_string(info.value_count) + " " + std::to_string(info.preferred_device);
  const auto add = [&](const char* name, const sw_value* value) {
    text.append(" ").append(name).append(std::to_string(value->id));
  };
  for (uint64_t i = 0; i < info.input_count; ++i) add(info.input_names[i], info.inputs[i]);
  for (uint64_t i = 0; i < info.output_count; ++i) add(info.output_names[i], info.outputs[i]);
  for (const sw_node* node : std::span(info.nodes, info.node_count)) {
    for (uint64_t i = 0; i < node->input_count; ++i) add(node->op_name, node->inputs[i]);
  }
  return text;
}

// A failure must leave the graph and the out parameter as they were.
template <class Result, class Call>
const Result* added(const Graph& graph, const Call& call) {
  const std::string before = description_of(graph.get());
  const Result* result = untouched<const Result>;
  may_fail(
      [&] { return call(&result); },
      [&] { return result == untouched<const Result> && description_of(graph.get()) == before; });
  return result;
}

Graph graph_with_bodies() {
  const Graph twice;
  twice.output("", twice.input("", SW_F32, {2}) * 2);
  const Graph g;
  const Value x = g.input("an input with a name too long to be held in place", SW_F32, {2});
  const Value rows = g.input("rows", SW_F32, {3, 2});
  const auto step = [&](const Values& v, const Values& row) { return Scanned{{v[0] * row[0]}}; };
  const Value y = scan(g.add_custom("test.twice", 1, twice, {x}), {rows}, step).carried[0];
  const auto branch = [&] { return Values{relu(y)}; };
  g.output("y", cond(sum(x, {0}) > 0, branch, [&] { return Values{x}; })[0]);
  for (const char* name : {"x", "again", "and again"}) g.output(name, x);
  return g;
}

TEST_CASE("the first calls of a process may fail", "[.cold]") {
  const auto work = [] {
    const Context context;
    const Graph g;
    const Value x = g.input("", SW_F32, {2});
    g.output("", grad(relu(x), {x})[0]);
    const Executable executable(context, g, {.devices = {context.open("reference")}});
    executable.run(Stream(1), {Tensor::of<float>({2}, {1, 2})});
  };
  // Each allocation fails in a process of its own, so that all that is made only once is made anew.
  enum { survived, wrong_status, not_reached };
  const auto fail_at = [&](int64_t index) {
    heap::plan_failure(index, false);
    heap::set_counting(true);
    sw_status status = SW_OK;
    try {
      work();
    } catch (const Error& error) {
      status = error.status();
    } catch (const std::bad_alloc&) {
      status = SW_OUT_OF_MEMORY;
    }
    heap::set_counting(false);
    if (status != SW_OK && status != SW_OUT_OF_MEMORY) {
      std::fprintf(stderr, "%s\n", sw_last_error());
      return wrong_status;
    }
    return heap::failed_index() < 0 ? not_reached : survived;
  };
  int64_t failures = 0;
  for (; failures < 100'000; ++failures) {
    const pid_t child = fork();
    if (child == 0) _exit(fail_at(failures));
    int ending = 0;
    INFO("allocation " << failures);
    REQUIRE(waitpid(child, &ending, 0) == child);
    REQUIRE(WIFEXITED(ending));
    REQUIRE(WEXITSTATUS(ending) != wrong_status);
    if (WEXITSTATUS(ending) == not_reached) break;
  }
  std::printf("first calls: %lld allocations\n", static_cast<long long>(failures));
  CHECK(failures > 1000);
  CHECK(failures < 100'000);
}

TEST_CASE("a failed allocation makes no backend unavailable") {
  const auto states = [](std::span<const sw_backend_info* const> backends) {
    std::string text;
    for (const sw_backend_info* info : backends) {
      text.append(info->name).append(info->reason != nullptr ? info->reason : " ");
    }
    return text;
  };
  const Context usual;
  const std::string expected = states(usual.backends());
  const std::string path = usual.open("reference").info().backend->path;
  const Graph g;
  g.output("", -g.input("", SW_F32, {2}));
  const Placement usual_placement(usual, g);
  const std::string first_choice = usual_placement.entries()[0]->device;

  fail_each_allocation("contexts", [&] {
    const auto context = made(sw_context_release, sw_context_create);
    made(sw_device_release, sw_device_open, context.get(), path.c_str(), nullptr, 0);
    made(sw_device_release, sw_device_open, context.get(), "legacy", nullptr, 0);
    const sw_backend_info* const* list = nullptr;
    uint64_t count = 7777;
    may_fail([&] { return sw_context_backends(context.get(), &list, &count); },
             [&] { return list == nullptr && count == 7777; });
    require(states({list, count}) == expected, "the backends are now: " + states({list, count}));

    const auto placement =
        made(sw_placement_release, sw_placement_create, context.get(), g.get(), nullptr);
    const sw_place* const* entries = nullptr;
    check(sw_placement_entries(placement.get(), &entries, &count));
    require(entries[0]->device == first_choice, "the first backend was passed over");
  });
}

TEST_CASE("a failed allocation leaves tensors and constants whole, and calls no deleter") {
  const ScratchFolder folder;
  const std::string path = folder.write("weights", std::string("-\1\0\2\0", 5));
  fail_each_allocation("tensors", [&] {
    const int64_t two = 2;
    const int64_t back = -1;
    int16_t cells[] = {2, 1};
    int deletions = 0;
    {
      const sw_view view{sizeof view, SW_I16, 1, &two, &back, cells + 1};
      const auto count = [](void* user) { ++*static_cast<int*>(user); };
      const auto wrapped = made(sw_tensor_release, sw_tensor_wrap, &view, +count, &deletions);
      const auto dense = made(sw_tensor_release, sw_tensor_create, nullptr, SW_I16, &two, 1);
      may_fail([&] { return sw_tensor_copy(wrapped.get(), dense.get()); }, [] { return true; });
      DLManagedTensorVersioned* managed =
          made<DLManagedTensorVersioned>(nullptr, sw_tensor_to_dlpack, dense.get()).release();
      const auto back_again = made(sw_tensor_release, sw_tensor_from_dlpack, managed, nullptr);

      const auto file = made(sw_file_release, sw_file_map, path.c_str());
      for (const auto& constant :
           {made(sw_constant_release, sw_constant_create, wrapped.get()),
            made(sw_constant_release, sw_constant_create, back_again.get()),
            made(sw_constant_release, sw_constant_from_file, file.get(), 1, SW_I16, &two, 1)}) {
        const auto read = made(sw_tensor_release, sw_constant_read, constant.get());
        require(Tensor::share(read.get()).to_vector<int16_t>() == std::vector<int16_t>{1, 2},
                "the elements are wrong");
      }
      require(deletions == 0, "the deleter was called early");
    }
    require(deletions == 1, "the deleter was not called once");
  });
}

TEST_CASE("a graph is as it was after a failed allocation") {
  const Graph model = graph_with_bodies();
  const sw_graph_info& info = model.info();
  fail_each_allocation("graphs", [&] {
    made(sw_graph_release, sw_graph_create);
    const Graph g;
    std::vector<const sw_value*> copies(info.value_count);
    for (uint64_t i = 0; i < info.input_count; ++i) {
      const sw_value& x = *info.inputs[i];
      copies[x.id] = added<sw_value>(g, [&](auto out) {
        return sw_graph_add_input(g.get(), info.input_names[i], x.dtype, x.shape, x.rank, out);
      });
    }
    for (const sw_node* node : model.nodes()) {
      std::vector<const sw_value*> operands;
      for (const sw_value* x : std::span(node->inputs, node->input_count)) {
        const auto add = [&](auto out) { return sw_graph_add_constant(g.get(), x->constant, out); };
        operands.push_back(x->constant != nullptr ? added<sw_value>(g, add) : copies[x->id]);
      }
      if (const sw_value& y = *node->outputs[0]; node->op == SW_OP_BODY_INPUT) {
        copies[y.id] = added<sw_value>(g, [&](auto out) {
          return sw_graph_add_body_input(g.get(), y.dtype, y.shape, y.rank, out);
        });
        continue;
      }
      const sw_graph* const bodies[] = {sw_node_body(node, 0), sw_node_body(node, 1)};
      const bool is_custom = node->op == SW_OP_CUSTOM;
      const sw_node_args args{.struct_size = sizeof args,
                              .op = node->op,
                              .custom_version = is_custom ? 1U : 0U,
                              .inputs = operands.data(),
                              .input_count = operands.size(),
                              .attributes = node->attributes,
                              .attribute_count = node->attribute_count,
                              .custom_name = is_custom ? node->op_name : nullptr,
                              .bodies = bodies,
                              .body_count = uint64_t(2 - std::ranges::count(bodies, nullptr))};
      const sw_node* copy =
          added<sw_node>(g, [&](auto out) { return sw_graph_add_node(g.get(), &args, out); });
      std::copy_n(copy->outputs, copy->output_count, &copies[node->outputs[0]->id]);
    }
    for (uint64_t i = 0; i < info.output_count; ++i) {
      added<void>(g, [&](auto) {
        return sw_graph_add_output(g.get(), info.output_names[i], copies[info.outputs[i]->id]);
      });
    }
    require(description_of(g.get()) == description_of(model.get()), "the copy differs");
  });
}

TEST_CASE("a graph is as it was after a failed allocation in a traced body or a gradient") {
  std::string expected;
  const auto require_usual = [&](const Graph& g) {
    if (expected.empty()) expected = description_of(g.get());
    require(description_of(g.get()) == expected, "the graph differs");
  };
  fail_each_allocation("traced bodies", [&] {
    const Graph g;
    const Value flag = g.input("", SW_BOOL, {});
    const Value x = g.input("", SW_F32, {2});
    const sw_value* const y = (x * 2).get();
    const sw_value* const predicate = flag.get();
    const sw_trace trace{.struct_size = sizeof trace, .outputs = &y, .output_count = 1};
    const sw_trace* const traces[] = {&trace, &trace};
    const sw_node_args args{
        .struct_size = sizeof args, .op = SW_OP_COND, .inputs = &predicate, .input_count = 1};
    added<sw_node>(g,
                   [&](auto out) { return sw_graph_add_traced(g.get(), &args, traces, 2, out); });
    require_usual(g);
  });

  expected.clear();
  fail_each_allocation("gradients", [&] {
    const Graph g = graph_with_bodies();
    check(sw_graph_prefer_device(g.get(), 1));
    const sw_gradient_args args{sizeof args, g.info().outputs, nullptr, 1, g.info().inputs, 1};
    added<sw_value>(g, [&](auto out) { return sw_graph_add_gradients(g.get(), &args, out); });
    require_usual(g);
  });
}

}  // namespace
}  // namespace samewise::conformance
