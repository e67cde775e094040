// Fails each call into a plugin that can fail, in turn.
#include "core/tests/mock.hpp"
#include "tests/robustness/faults/sweep.hpp"

namespace samewise::conformance {
namespace {

// The calls of one entry from `index` on fail: one of them, or all until the frontend is told.
struct Mishap {
  std::string entry;  // Empty for every entry.
  int64_t index;
  sw_status status;
  bool all_later;

  const sw_host* const* host = nullptr;
  bool has_happened = false;
  bool is_over = false;

  bool strikes(std::string_view name) {
    if (is_over || (!entry.empty() && name != entry) || index-- > 0) return false;
    has_happened = true;
    is_over = !all_later;
    return true;
  }
};

Mishap* mishap = nullptr;

// A plugin may leave anything in the out parameter of a call that fails.
void spoil(void** out) { *out = reinterpret_cast<void*>(0xBAD0); }
void spoil(sw_opened* out) { spoil(&out->device); }
void spoil(sw_compiled* out) { spoil(&out->program); }
void spoil(...) {}

template <int Id, class... Arguments>
void make_fallible(const char* name, sw_status (*&entry)(Arguments...)) {
  static const char* its_name = nullptr;
  static sw_status (*original)(Arguments...) = nullptr;
  its_name = name;
  original = entry;
  entry = [](Arguments... arguments) {
    if (!mishap->strikes(its_name)) return original(arguments...);
    // A wait that reports an error has still waited.
    if (std::string_view(its_name) == "wait") original(arguments...);
    (spoil(arguments), ...);
    return (*mishap->host)->fail(mishap->status, "planted");
  };
}

void make_all_fallible(Mock& mock) {
  mock.table.open = [](const sw_open_args*, sw_opened* out) -> sw_status {
    return out->device = new int, SW_OK;
  };
  mock.table.close = [](void* device) { delete static_cast<int*>(device); };
#define FALLIBLE(table, entry) make_fallible<__LINE__>(#entry, (table).entry)
  FALLIBLE(mock.table, count_devices);
  FALLIBLE(mock.table, open);
  FALLIBLE(mock.table, accept);
  FALLIBLE(mock.table, compile);
  FALLIBLE(mock.table, create_stream);
  FALLIBLE(mock.table, run);
  FALLIBLE(mock.memory, allocate);
  FALLIBLE(mock.memory, measure);
  FALLIBLE(mock.memory, copy_to_device);
  FALLIBLE(mock.memory, copy_to_host);
  FALLIBLE(mock.memory, copy_within);
  FALLIBLE(mock.memory, copy_peer);
  FALLIBLE(mock.memory, wait);
  FALLIBLE(mock.memory, create_event);
  FALLIBLE(mock.memory, record_event);
  FALLIBLE(mock.memory, await_event);
  FALLIBLE(mock.memory, export_stream);
  FALLIBLE(mock.memory, import_stream);
#undef FALLIBLE
}

// Makes the call again if it fails for the planted reason. The C++ frontend keeps no result of a
// call that failed, and api_test.cpp looks at the out parameters.
void with_retry(const std::function<void()>& call, sw_status but_for_memory = SW_BACKEND_ERROR) {
  try {
    return call();
  } catch (const Error& error) {
    const bool is_memory = mishap->status == SW_OUT_OF_MEMORY;
    const bool is_right =
        error.status() == (is_memory ? sw_status{SW_OUT_OF_MEMORY} : but_for_memory) &&
        error.message().find("mock") != std::string::npos &&
        error.message().find(is_memory ? "" : "planted") != std::string::npos;
    require(mishap->has_happened && is_right,
            "status " + std::to_string(error.status()) + ": " + error.what());
  }
  mishap->is_over = true;
  call();
}

// On two cards and the host, with a folded constant, a loop, and a donated input.
Graph graph_across_cards() {
  const Graph g;
  const Value state = g.input("state", SW_F32, {2});
  const Value x = g.input("x", SW_F32, {2});
  const Value first = x + -g.constant(floats({1, 2}));
  check(sw_graph_prefer_device(g.get(), 1));
  const auto step = [&](const Values& v, const Values&) { return Scanned{{v[0] + first}}; };
  g.output("state", scan({state}, {}, step, {.length = 2}).carried[0]);
  g.output("y", -abs(-first));
  return g;
}

void use_everything(const Graph& graph) {
  Mock mock(SW_CAN_SUBGRAPHS | SW_CAN_CONSTANTS);
  mock.give_own_memory();
  make_all_fallible(mock);
  mishap->host = &mock.host;

  std::vector<Device> cards;
  try {
    with_retry([&] { cards = {mock.open(), mock.open("mock:1")}; }, SW_UNAVAILABLE);
  } catch (const Error& error) {
    // A backend that cannot count its devices has said that it is unavailable, and stays so.
    const bool stays = error.status() == SW_UNAVAILABLE && mishap->status != SW_OUT_OF_MEMORY;
    require(stays && std::string(mock.context.backends().back()->name) == "mock" &&
                mock.context.backends().back()->reason != nullptr,
            error.what());
    return;
  }
  const CompileOptions options{.devices = {cards[0], cards[1], mock.context.open("reference")},
                               .input_devices = {cards[1], {}},
                               .output_devices = {cards[1], {}},
                               .donations = {0, -1}};
  Executable executable;
  with_retry([&] { executable = {mock.context, graph, options}; });
  Tensor state;
  with_retry([&] { state = floats({10, 20}).copy(cards[0]).copy(cards[0]).copy(cards[1]); });
  // A second holder keeps the input as it is, for the retry.
  const Tensor held = Tensor::share(state.get());

  const Stream stream(1);
  void* native = nullptr;
  with_retry([&] { check(sw_stream_set_native(stream.get(), cards[0].get(), &native)); });
  with_retry([&] { check(sw_stream_native(stream.get(), cards[1].get(), &native)); });
  for (int run = 0; run < 2; ++run) {
    with_retry([&] {
      const Tensors y = executable.run(stream, {state, floats({5, 1})});
      stream.wait();
      require(
          y[0].to_vector<float>() == Floats{18, 18} && y[1].to_vector<float>() == Floats{-4, -1},
          "the results are wrong");
    });
  }
  sw_memory_figures figures{sizeof figures};
  with_retry([&] { check(sw_device_memory(cards[0].get(), &figures)); });
}

TEST_CASE("any call into a plugin may fail, and core goes on and leaks nothing") {
  const Graph graph = graph_across_cards();
  int64_t failures = 0;
  for (const sw_status status : {SW_BACKEND_ERROR, SW_OUT_OF_MEMORY, SW_INTERNAL_ERROR}) {
    for (const bool all_later : {false, true}) {
      for (int64_t index = 0;; ++index, ++failures) {
        CAPTURE(status, all_later, index);
        Mishap planted{};
        mishap = &planted;
        // The mock itself checks, as it goes, that its programs and its memory were freed.
        REQUIRE_FALSE(leaks([&] {
          planted = {"", index, status, all_later};
          use_everything(graph);
        }));
        if (!planted.has_happened) break;
      }
    }
  }
  std::printf("a plugin: %lld calls\n", static_cast<long long>(failures / 6));
}

TEST_CASE("those calls reach every entry of the plugin's tables") {
  for (const char* entry :
       {"count_devices", "open", "accept", "compile", "create_stream", "run", "allocate", "measure",
        "copy_to_device", "copy_to_host", "copy_within", "copy_peer", "wait", "create_event",
        "record_event", "await_event", "export_stream", "import_stream"}) {
    CAPTURE(entry);
    Mishap planted{entry, 0, SW_BACKEND_ERROR, false};
    mishap = &planted;
    use_everything(graph_across_cards());
    CHECK(planted.has_happened);
  }
}

TEST_CASE("a full device says so even if it cannot measure its memory") {
  Mock mock;
  mock.give_own_memory();
  mock.allocations_left = 0;
  mock.memory.measure = [](void*, sw_memory_figures*) -> sw_status { return SW_BACKEND_ERROR; };
  const int64_t size = 5;
  sw_tensor* tensor = nullptr;
  CHECK(sw_tensor_create(mock.open().get(), SW_U8, &size, 1, &tensor) == SW_OUT_OF_MEMORY);
  CHECK_THAT(sw_last_error(), ContainsSubstring("5 bytes were asked for"));
}

}  // namespace
}  // namespace samewise::conformance
