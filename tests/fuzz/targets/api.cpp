// Sequences of calls of the C API: build a graph, compile it and run it, among calls of the rest.
#include "targets/api.hpp"

#include <dlpack/dlpack.h>

#include <samewise/cpp/context.hpp>

#include "verdict.hpp"

namespace samewise::fuzz {
namespace {

// A loop need not end, so the work is cancelled after some steps.
int32_t count_down(void* steps_left, uint64_t, uint64_t) {
  return --*static_cast<int*>(steps_left) < 0 ? 1 : 0;
}

void read_timing(void*, const sw_timing* timing) {
  for (const sw_node* node : std::span(timing->nodes, timing->node_count)) sw_node_accuracy(node);
}

void read_placement(Caller& caller, sw_placement* placement) {
  const sw_place* const* entries = nullptr;
  uint64_t count = 0;
  Caller::ok(sw_placement_entries(caller.own(placement, sw_placement_release),
                                  caller.or_null(&entries), caller.or_null(&count)));
  for (const sw_place* entry : std::span(entries, count)) {
    expect(entry->depth <= 32 && std::strlen(entry->node_name) < 100, "a place is garbled");
  }
}

void run_executable(Caller& caller, const sw_executable* executable, sw_device* device) {
  Choices& choices = caller.choices;
  int steps_left = 400;
  const sw_stream_options options{
      .threads = caller.is_faulty() ? choices.of({0UL, 4097UL, ~0UL}) : 1,
      .progress = count_down,
      .progress_user = &steps_left,
      .profiler = choices.one_in(4) ? read_timing : nullptr};
  sw_stream* stream = nullptr;
  // Without its callback a stream could run for ever, so this one is only made.
  if (Caller::ok(sw_stream_create(caller.sized(options), &stream))) sw_stream_release(stream);
  sw_stream_options whole = options;
  whole.struct_size = sizeof whole;
  if (!Caller::ok(sw_stream_create(&whole, &stream))) return;
  caller.own(stream, sw_stream_release);
  if (void* native = nullptr; caller.is_faulty()) {
    Caller::ok(sw_stream_native(stream, caller.or_null(device), caller.or_null(&native)));
    Caller::ok(sw_stream_set_native(stream, caller.or_null(device), native));
  }

  const sw_graph_info& ports = *sw_executable_describe(executable);
  std::vector<sw_tensor*> inputs;
  for (const sw_value* input : std::span(ports.inputs, ports.input_count)) {
    const bool is_reused = !inputs.empty() && caller.is_faulty();
    inputs.push_back(is_reused ? choices.among(inputs) : caller.any_tensor(ValueType::of(*input)));
  }
  for (size_t runs = 1 + choices.below(2); runs > 0; --runs) {
    std::vector<sw_tensor*> given(ports.output_count + (caller.is_faulty() ? 1 : 0));
    for (size_t i = 0; i < ports.output_count; ++i) {
      const size_t way = choices.below(32);
      if (way >= 24) given[i] = caller.dense_tensor(ValueType::of(*ports.outputs[i]));
      if (way == 23) given[i] = caller.any_tensor(ValueType::of(*ports.outputs[i]));
      if (way == 22 && !inputs.empty()) given[i] = choices.among(inputs);
    }
    std::vector<sw_tensor*> outputs = given;
    if (!Caller::ok(sw_run(caller.or_null(executable), caller.or_null(stream),
                           caller.or_null(inputs.data()), inputs.size(),
                           caller.or_null(outputs.data()), outputs.size()))) {
      return expect(outputs == given, "a failed run changed the list of its outputs");
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (given[i] == nullptr) caller.own(outputs[i], sw_tensor_release);
    }
    Caller::ok(sw_stream_wait(caller.or_null(stream)));
  }
}

void compile_and_run(Caller& caller, const sw_graph* graph) {
  static const Context context;
  static const Device reference = context.open("reference");
  Choices& choices = caller.choices;
  const sw_graph_info& ports = *sw_graph_describe(graph);
  Sizes donations(ports.output_count, -1);
  for (size_t i = 0; i < donations.size() && ports.input_count > 0; ++i) {
    const size_t donor = choices.below(ports.input_count);
    if (ValueType::of(*ports.inputs[donor]) == ValueType::of(*ports.outputs[i]) &&
        std::ranges::count(donations, donor) == 0) {
      donations[i] = static_cast<int64_t>(donor);
    }
    if (caller.is_faulty()) donations[i] = choices.wild_integer();
  }
  // The list of devices is never left out, since that would open the other backends.
  const std::vector<sw_device*> devices = {reference.get(), caller.or_null(reference.get())};
  const std::vector<sw_device*> memories(ports.input_count + ports.output_count, devices[1]);
  int steps_left = 400;
  sw_compile_options options{
      .struct_size = sizeof options,
      .devices = devices.data(),
      .device_count = 1 + choices.below(2),
      .allow = caller.is_faulty() ? choices.wild_integer() : choices.below(16),
      .flags = static_cast<uint32_t>(choices.below(caller.is_faulty() ? 256 : 4)),
      .max_threads = caller.is_faulty() ? ~0U : 1,
      .input_devices = choices.one_in(4) ? memories.data() : nullptr,
      .output_devices = choices.one_in(4) ? memories.data() : nullptr,
      .progress = count_down,
      .progress_user = &steps_left,
      .donations = choices.one_in(2) ? donations.data() : nullptr};
  if (caller.is_faulty()) options.struct_size = choices.between(3, 7) * 8;
  sw_placement* placement = nullptr;
  if (choices.one_in(8)) {
    Caller::ok(sw_placement_create(context.get(), graph, &options, caller.or_null(&placement)));
    return read_placement(caller, placement);
  }
  sw_executable* executable = nullptr;
  if (!Caller::ok(sw_compile(caller.or_null(context.get()), caller.or_null(graph), &options,
                             caller.or_null(&executable)))) {
    return;
  }
  caller.own(executable, sw_executable_release);
  Caller::ok(sw_executable_placement(caller.or_null(executable), caller.or_null(&placement)));
  read_placement(caller, placement);
  run_executable(caller, executable, reference.get());
}

void pass_through_dlpack(Caller& caller, sw_tensor* tensor) {
  DLManagedTensorVersioned* managed = nullptr;
  if (!Caller::ok(sw_tensor_to_dlpack(tensor, caller.or_null(&managed)))) return;
  // Each change leaves a tensor that must be refused.
  DLTensor& fields = managed->dl_tensor;
  switch (caller.choices.below(16)) {
    case 11: managed->version.major = 2; break;
    case 12: fields.ndim = caller.choices.of({-1, SW_MAX_RANK + 1, INT32_MIN}); break;
    case 13: fields.dtype.lanes = 0; break;
    case 14: fields.dtype.bits = 4; break;
    case 15: fields.device.device_type = kDLCUDA; break;
    default: break;
  }
  sw_tensor* again = nullptr;
  Caller::ok(sw_tensor_from_dlpack(caller.or_null(managed), nullptr, caller.or_null(&again)));
  again != nullptr ? sw_tensor_release(again) : managed->deleter(managed);
}

void use_tensors(Caller& caller) {
  const ValueType form{caller.some_dtype(), caller.some_shape()};
  sw_tensor* tensor = nullptr;
  if (caller.choices.one_in(4)) {
    Caller::ok(sw_constant_read(caller.some_constant(form), caller.or_null(&tensor)));
    caller.own(tensor, sw_tensor_release);
  } else {
    tensor = caller.any_tensor(form);
  }
  Caller::ok(sw_tensor_copy(tensor, caller.choices.one_in(8) ? tensor : caller.any_tensor(form)));
  pass_through_dlpack(caller, tensor);
  sw_tensor* dense = caller.dense_tensor(form);
  if (!Caller::ok(sw_tensor_copy(tensor, dense))) return;
  const sw_view& view = *sw_tensor_view(dense);
  std::vector<double> numbers(std::min<int64_t>(sw_element_count(view.shape, view.rank), 8));
  Caller::ok(
      sw_dtype_decode(view.dtype, caller.or_null(view.data), numbers.size(), numbers.data()));
}

void use_windows(Caller& caller) {
  const auto number = [&] {
    return caller.choices.one_in(3) ? caller.choices.wild_integer() : caller.some_size();
  };
  const sw_window window{0, number(), number(), number(), number(), number(), number(), number()};
  Caller::ok(sw_window_pad_same(caller.sized(window), caller.choices.below(2)));
  Caller::ok(sw_window_ceil_mode(caller.sized(window)));
}

// No name is a path, and none is that of another backend.
void use_devices(Caller& caller) {
  static const Context context;
  const std::string name = caller.choices.of({"reference:", "reference:0", ":", "", "none:"}) +
                           std::to_string(caller.some_size() / 2);
  const sw_option* option = caller.sized(sw_option{0, caller.or_null("key"), caller.or_null("1")});
  sw_device* device = nullptr;
  Caller::ok(sw_device_open(caller.or_null(context.get()), caller.or_null(name.c_str()),
                            caller.or_null(&option), caller.choices.below(2),
                            caller.or_null(&device)));
  sw_device_describe(caller.own(device, sw_device_release));
  Caller::ok(sw_device_memory(device, caller.sized(sw_memory_figures{})));
  sw_dtype_by_name(sw_dtype_name(caller.some_dtype()));
  sw_op_by_name(caller.or_null(name.c_str()));
}

int test_api(const uint8_t* data, size_t size) {
  const MemoryCap cap(64U << 10U, 1U << 20U);
  Choices choices({data, size});
  Caller caller(choices);
  GraphBuilder builder(caller);
  for (size_t calls = 1 + choices.below(12); calls > 0 && !choices.is_spent(); --calls) {
    switch (choices.below(32)) {
      case 27:
      case 28: use_tensors(caller); break;
      case 29: use_windows(caller); break;
      case 30: use_devices(caller); break;
      case 31: compile_and_run(caller, builder.graph()); break;
      default: builder.add_something();
    }
  }
  builder.add_output();
  compile_and_run(caller, builder.graph());
  caller.release_in_any_order();
  return 0;
}

constexpr size_t longest_program = 768;

Inputs api_seeds() {
  Choices choices(uint64_t{0});
  Inputs seeds(1000, std::string(longest_program / 2, '\0'));
  for (std::string& seed : seeds) {
    for (char& byte : seed) byte = static_cast<char>(choices.byte());
  }
  return seeds;
}

}  // namespace

Target api_target() { return {"api", test_api, api_seeds, {}, nullptr, nullptr, longest_program}; }

}  // namespace samewise::fuzz
