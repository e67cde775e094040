#include <samewise/devices.h>

#include "api/entry.hpp"
#include "base/parallel.hpp"
#include "run/stream.hpp"

using namespace samewise::core;

namespace {

std::vector<Device*> port_memories(sw_device* const* devices, size_t count) {
  std::vector<Device*> memories(count);
  for (size_t i = 0; i < count && devices != nullptr; ++i) memories[i] = memory_of(devices[i]);
  return memories;
}

Ints read_donations(const int64_t* given, const Graph& graph, const CompileOptions& options) {
  if (given == nullptr) return Ints(graph.outputs().size(), -1);
  const Ports& in = graph.inputs();
  const Ports& out = graph.outputs();
  std::vector<bool> is_donated(in.size());
  for (size_t i = 0; i < out.size(); ++i) {
    const int64_t donor = given[i];
    if (donor == -1) continue;
    if (donor < 0 || std::cmp_greater_equal(donor, in.size())) {
      invalid("the donation to ", out.label("output", i), " is ", donor,
              ", but must be -1 or the index of one of the ", in.size(), " inputs");
    }
    if (is_donated[donor]) invalid(in.label("input", donor), " is donated twice");
    is_donated[donor] = true;
    if (in[donor].type != out[i].type ||
        options.input_memories[donor] != options.output_memories[i]) {
      invalid(in.label("input", donor), " (", in[donor].type.text(), " on ",
              memory_name(options.input_memories[donor]), ") cannot be donated to ",
              out.label("output", i), " (", out[i].type.text(), " on ",
              memory_name(options.output_memories[i]), ")");
    }
  }
  return {given, given + out.size()};
}

CompileOptions read_options(Context* context, const Graph* graph, const sw_compile_options* raw) {
  need(context, "context");
  need(graph, "graph");
  const sw_compile_options given = read_optional_struct(raw, "options");
  constexpr sw_allow known_modes = SW_ALLOW_TF32 | SW_ALLOW_BF16 | SW_ALLOW_TRANSFORMS |
                                   SW_ALLOW_NONDETERMINISTIC | SW_ALLOW_INT8;
  constexpr uint32_t known_flags = SW_COMPILE_EXPAND_COMPOSITES | SW_COMPILE_VERBATIM;
  if ((given.allow & ~known_modes) != 0) {
    invalid("\"allow\" has the unknown bits ", given.allow & ~known_modes);
  }
  if ((given.flags & ~known_flags) != 0) {
    invalid("\"flags\" has the unknown bits ", given.flags & ~known_flags);
  }
  CompileOptions options{
      .context = context,
      .allow = given.allow,
      .expand_composites = (given.flags & SW_COMPILE_EXPAND_COMPOSITES) != 0,
      .verbatim = (given.flags & SW_COMPILE_VERBATIM) != 0,
      .max_threads = thread_count(given.max_threads),
      .input_memories = port_memories(given.input_devices, graph->inputs().size()),
      .output_memories = port_memories(given.output_devices, graph->outputs().size()),
      .progress = {given.progress, given.progress_user}};
  options.donations = read_donations(given.donations, *graph, options);
  for (Device* device : need_list(given.devices, given.device_count, "devices")) {
    options.devices.emplace_back(&need(device, "an entry of devices"));
  }
  if (options.devices.empty()) options.devices = context->default_devices();
  return options;
}

}  // namespace

sw_status sw_compile(sw_context* context, const sw_graph* graph, const sw_compile_options* options,
                     sw_executable** out_executable) {
  return api_make(out_executable, "out_executable", [&] {
    const CompileOptions checked = read_options(context, graph, options);
    return compile(*graph, checked);
  });
}

void sw_executable_release(sw_executable* executable) { release(executable); }

const sw_graph_info* sw_executable_describe(const sw_executable* executable) {
  return executable != nullptr ? &executable->ports.info() : nullptr;
}

sw_status sw_placement_create(sw_context* context, const sw_graph* graph,
                              const sw_compile_options* options, sw_placement** out_placement) {
  return api_make(out_placement, "out_placement", [&] {
    const CompileOptions checked = read_options(context, graph, options);
    PlacedGraph placed;
    place(*graph, checked, placed);
    return Ref<Placement>::make(*graph, placed, make_schedule(placed, checked));
  });
}

sw_status sw_executable_placement(const sw_executable* executable, sw_placement** out_placement) {
  return api_make(out_placement, "out_placement",
                  [&] { return need(executable, "executable").placement; });
}

void sw_placement_release(sw_placement* placement) { release(placement); }

sw_status sw_placement_entries(const sw_placement* placement, const sw_place* const** out_entries,
                               uint64_t* out_count) {
  return api_list(out_entries, "out_entries", out_count,
                  [&] { return need(placement, "placement").entries(); });
}

sw_status sw_default_threads(uint32_t* out_threads) {
  return api_call([&] { need(out_threads, "out_threads") = default_threads(); });
}

sw_status sw_stream_create(const sw_stream_options* options, sw_stream** out_stream) {
  return api_make(out_stream, "out_stream", [&] {
    const sw_stream_options given = read_optional_struct(options, "options");
    return std::make_unique<Stream>(thread_count(given.threads),
                                    ProgressReport{given.progress, given.progress_user},
                                    Profile(given.profiler, given.profiler_user));
  });
}

void sw_stream_release(sw_stream* stream) { delete stream; }

sw_status sw_run(const sw_executable* executable, sw_stream* stream, sw_tensor* const* inputs,
                 uint64_t input_count, sw_tensor** outputs, uint64_t output_count) {
  return api_call([&] {
    need(stream, "stream")
        .run(need(executable, "executable"), need_list(inputs, input_count, "inputs"),
             need_list(outputs, output_count, "outputs"));
  });
}

sw_status sw_stream_wait(sw_stream* stream) {
  return api_call([&] { need(stream, "stream").wait(); });
}

sw_status sw_stream_set_native(sw_stream* stream, sw_device* device, void* native) {
  return api_call([&] { need(stream, "stream").import_native(need(device, "device"), native); });
}

sw_status sw_stream_native(sw_stream* stream, sw_device* device, void** out_native) {
  return api_call([&] {
    need(out_native, "out_native");
    *out_native = need(stream, "stream").export_native(need(device, "device"));
  });
}

sw_status sw_stream_lend(sw_stream* stream, sw_tensor* tensor, void* native) {
  return api_call([&] { need(stream, "stream").lend(need(tensor, "tensor"), native); });
}

sw_status sw_stream_reclaim(sw_stream* stream, sw_tensor* tensor, void* native) {
  return api_call([&] { need(stream, "stream").reclaim(need(tensor, "tensor"), native); });
}
