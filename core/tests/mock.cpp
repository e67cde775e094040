#include "mock.hpp"

#include <cstring>
#include <deque>

namespace {

Mock* mock;
bool is_added;

struct MockProgram {
  std::map<uint64_t, Floats> constants;
};

struct MockStream {
  std::deque<std::function<void()>> queue;
  uint64_t enqueued = 0;
  uint64_t done = 0;

  void enqueue(std::function<void()> work) {
    queue.push_back(std::move(work));
    ++enqueued;
  }
  void drain_to(uint64_t mark) {
    for (; done < mark; ++done) {
      queue.front()();
      queue.pop_front();
    }
  }
};

struct MockEvent {
  MockStream* stream;
  uint64_t mark;
};

MockStream& stream_at(void* stream) { return *static_cast<MockStream*>(stream); }

std::byte* host_address(const void* device_address) {
  const auto address = reinterpret_cast<uintptr_t>(device_address);
  const auto block = mock->blocks.find(address >> 32U << 32U);
  if (block == mock->blocks.end()) throw std::logic_error("device memory was used after its free");
  return block->second.data() + (address - block->first);
}

// A view that outlives the call.
struct Held {
  void* origin;
  Ints shape, strides;

  explicit Held(const sw_view& v)
      : origin(sw_view_origin(&v)),
        shape(v.shape, v.shape + v.rank),
        strides(v.strides, v.strides + v.rank) {}
  void* data() const { return mock->table.memory != nullptr ? host_address(origin) : origin; }
};

void compute(const sw_subgraph& graph, std::map<uint64_t, Floats> values,
             const std::vector<Held>& tensors) {
  for (size_t i = 0; i < graph.input_count; ++i) {
    const Held& t = tensors[i];
    values[graph.inputs[i]->id] =
        Tensor::wrap(SW_F32, t.shape, t.strides, t.data()).to_vector<float>();
  }
  for (const sw_node* node : std::span(graph.nodes, graph.node_count)) {
    const Floats& a = values.at(node->inputs[0]->id);
    Floats y(element_count(shape_of(*node->outputs[0])));
    for (size_t i = 0; i < y.size(); ++i) {
      switch (node->op) {
        case SW_OP_NEG: y[i] = -a[i]; break;
        case SW_OP_ADD: y[i] = a[i] + values.at(node->inputs[1]->id)[i]; break;
        case SW_OP_MAXIMUM: y[i] = std::max(a[i], values.at(node->inputs[1]->id)[i]); break;
        case SW_OP_CUSTOM: y[i] = 42; break;
        default: y[i] = a[i % a.size()];  // A reshape, or a broadcast along leading axes.
      }
    }
    values[node->outputs[0]->id] = y;
  }
  for (size_t i = 0; i < graph.output_count; ++i) {
    const Floats& y = values.at(graph.outputs[i]->id);
    std::copy(y.begin(), y.end(), static_cast<float*>(tensors[graph.input_count + i].data()));
  }
}

sw_status mock_run(const sw_run_args* args) {
  if (!mock->run_error.empty()) return mock->host->fail(SW_BACKEND_ERROR, mock->run_error.c_str());
  const sw_subgraph* graph = args->subgraph;
  std::vector<Held> tensors;
  for (size_t i = 0; i < graph->input_count; ++i) tensors.emplace_back(*args->inputs[i]);
  for (size_t i = 0; i < graph->output_count; ++i) tensors.emplace_back(*args->outputs[i]);
  mock->strides_seen.push_back(tensors[0].strides);
  mock->runs_in_place += tensors.front().origin == tensors.back().origin ? 1 : 0;
  const auto* program = static_cast<const MockProgram*>(args->program);
  const auto work = [=] { compute(*graph, program->constants, tensors); };
  mock->table.memory != nullptr ? stream_at(args->stream).enqueue(work) : work();
  return SW_OK;
}

sw_status mock_compile(void*, const sw_subgraph* graph, sw_compiled* out) {
  auto program = std::make_unique<MockProgram>();
  std::string ops;
  for (const sw_node* node : std::span(graph->nodes, graph->node_count)) {
    ops += (ops.empty() ? "" : " ") + std::string(node->op_name);
    for (const sw_value* value : std::span(node->inputs, node->input_count)) {
      if (value->constant == nullptr) continue;
      mock->constant_ids.push_back(mock->host->constant_id(value->constant));
      if ((mock->table.capabilities & SW_CAN_CONSTANTS) == 0) continue;
      const void* data = nullptr;
      mock->host->constant_acquire(value->constant, &data);
      const auto* first = static_cast<const float*>(data);
      program->constants[value->id].assign(first, first + element_count(shape_of(*value)));
      mock->host->constant_release(value->constant);
    }
  }
  mock->compiled.push_back(ops);
  std::fill_n(out->reuses, graph->output_count, mock->reuses ? 1 : 0);
  out->program = program.release();
  ++mock->live_programs;
  return SW_OK;
}

template <bool ToDevice, bool FromDevice>
sw_status mock_copy(void* stream, void* to, const void* from, uint64_t size) {
  stream_at(stream).enqueue([=] {
    std::memcpy(ToDevice ? host_address(to) : to, FromDevice ? host_address(from) : from, size);
  });
  return SW_OK;
}

}  // namespace

Mock::Mock(uint64_t capabilities) {
  mock = this;
  is_added = false;
  table = {.struct_size = sizeof table,
           .abi_major = SW_ABI_MAJOR,
           .opset = 1,
           .capabilities = capabilities,
           .name = "mock",
           .version = "1",
           .accept = [](void*, const sw_node* node, sw_allow) -> sw_status {
             return mock->ops.contains(node->op_name) ? SW_OK
                                                      : mock->host->fail(SW_DECLINED, "not mine");
           },
           .run = mock_run,
           .compile = mock_compile,
           .destroy_program =
               [](void* program) {
                 delete static_cast<MockProgram*>(program);
                 --mock->live_programs;
               }};
}

Mock::~Mock() {
  CHECK(live_programs == 0);
  CHECK(blocks.empty());
}

void Mock::give_own_memory() {
  table.memory = &memory;
  table.count_devices = [](uint64_t* count) -> sw_status { return *count = 2, SW_OK; };
  table.create_stream = [](void*, void** out) -> sw_status { return *out = new MockStream, SW_OK; };
  table.destroy_stream = [](void* stream) { delete &stream_at(stream); };
  memory = {
      .struct_size = sizeof memory,
      .dlpack_device_type = 12,
      .allocate = [](void*, uint64_t size, void** out) -> sw_status {
        static uintptr_t serial = 0;
        if (mock->allocations_left-- <= 0) return mock->host->fail(SW_OUT_OF_MEMORY, "full");
        ++mock->unfreed;
        const uintptr_t address = ++serial << 32U;
        mock->blocks[address].assign(size, std::byte{0xFF});
        return *out = reinterpret_cast<void*>(address), SW_OK;
      },
      .deallocate =
          [](void*, void* stream, void* address) {
            --mock->unfreed;
            const auto work = [=] { mock->blocks.erase(reinterpret_cast<uintptr_t>(address)); };
            stream != nullptr ? stream_at(stream).enqueue(work) : work();
          },
      .measure = [](void*, sw_memory_figures* out) -> sw_status {
        return out->in_use = 100, out->available = 7, SW_OK;
      },
      .copy_to_device = mock_copy<true, false>,
      .copy_to_host = mock_copy<false, true>,
      .copy_within = mock_copy<true, true>,
      .copy_peer = [](void* stream, void* to, void*, const void* from,
                      uint64_t size) { return mock_copy<true, true>(stream, to, from, size); },
      .wait = [](void* stream) -> sw_status {
        ++mock->waits;
        return stream_at(stream).drain_to(stream_at(stream).enqueued), SW_OK;
      },
      .create_event = [](void*, void** out) -> sw_status { return *out = new MockEvent, SW_OK; },
      .destroy_event = [](void* event) { delete static_cast<MockEvent*>(event); },
      .record_event = [](void* stream, void* event) -> sw_status {
        *static_cast<MockEvent*>(event) = {&stream_at(stream), stream_at(stream).enqueued};
        return SW_OK;
      },
      .await_event = [](void* stream, void* event) -> sw_status {
        stream_at(stream).enqueue(
            [mark = *static_cast<MockEvent*>(event)] { mark.stream->drain_to(mark.mark); });
        return SW_OK;
      },
      .export_stream = [](void* stream, void** out) -> sw_status { return *out = stream, SW_OK; },
      .import_stream = [](void*, void*, void** out) -> sw_status {
        return *out = new MockStream, SW_OK;
      }};
}

Device Mock::open(const std::string& name) {
  if (!is_added) {
    context.add_plugin([](const sw_host* given) -> const sw_plugin* {
      mock->host = given;
      return &mock->table;
    });
    is_added = true;
  }
  return context.open(name);
}

Lines describe(const Placement& placement) {
  Lines lines;
  for (const sw_place* entry : placement.entries()) {
    std::string line = std::string(2 * entry->depth, ' ') + entry->op_name;
    const char* const kinds[] = {"", "", "folded", "view", "nowhere", "", "control"};
    for (const char* word : {kinds[entry->kind], entry->source, entry->device}) {
      if (*word != 0) line += std::string(" ") + word;
    }
    lines.push_back(line);
  }
  return lines;
}
