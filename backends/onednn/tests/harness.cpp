#include "harness.hpp"

#include <dlfcn.h>
#include <samewise/plugin.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <random>

namespace samewise::testing {
namespace {

struct Spy {
  const sw_host* core = nullptr;
  sw_host host{};
  sw_plugin plugin{};
  std::mutex mutex;
  Notes notes;
  std::string target;
  std::atomic<int> held = 0;
  decltype(sw_plugin::accept) accept = nullptr;
  sw_op offered_op = 0;
} spy;

void note_line(uint32_t /*level*/, const char* text) {
  const std::lock_guard lock(spy.mutex);
  const std::string line = text;
  const auto after = [&](const std::string& start) {
    return line.substr(line.find(start) + start.size());
  };
  if (line.starts_with("onednn: step ")) {
    const std::string step = after("step ");
    spy.notes.steps.push_back(step.substr(0, step.find(" [")));
    if (step.find(" [") != step.npos) {
      const std::string rest = after(" [");
      spy.notes.implementations.push_back(rest.substr(0, rest.find(']') + 1));
    }
  }
  if (line.starts_with("onednn: packed ")) ++spy.notes.packings;
  if (line.ends_with("starting again")) ++spy.notes.restarts;
  if (line.starts_with("onednn: buffers ")) spy.notes.buffer_bytes = std::stoll(after("take "));
  if (line.starts_with("onednn: oneDNN ")) spy.target = after("kernels for ");
}

const sw_plugin* spying_entry(const sw_host* core) {
  spy.core = core;
  spy.host = *core;
  spy.host.log = note_line;
  spy.host.constant_acquire = [](sw_constant* constant, const void** out_data) {
    ++spy.held;
    return spy.core->constant_acquire(constant, out_data);
  };
  spy.host.constant_release = [](sw_constant* constant) {
    --spy.held;
    spy.core->constant_release(constant);
  };
  void* library = dlopen(ONEDNN_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  const auto entry =
      reinterpret_cast<decltype(&sw_plugin_entry)>(dlsym(library, "sw_plugin_entry"));
  spy.plugin = *entry(&spy.host);
  spy.plugin.name = "watched";  // Core finds the same file under its own name.
  spy.accept = spy.plugin.accept;
  spy.plugin.accept = [](void* device, const sw_node* node, sw_allow allow) {
    sw_node offered = *node;
    if (spy.offered_op != 0) offered.op = spy.offered_op;
    return spy.accept(device, &offered, allow);
  };
  return &spy.plugin;
}

}  // namespace

const Notes& notes() { return spy.notes; }
void offer_as(sw_op op) { spy.offered_op = op; }
int constants_held() { return spy.held; }
std::string kernel_target() { return onednn(), spy.target; }

const Context& context() {
  static const Context shared = [] {
    Context made;
    made.add_plugin(spying_entry);
    return made;
  }();
  return shared;
}

bool has_own_products() { return std::getenv("ONEDNN_TESTS_LIBRARY") == nullptr; }

const Device& onednn() {
  static const Device device =
      context().open("watched", {{"products", has_own_products() ? "own" : "library"}});
  return device;
}

Tensor whole_numbers(const Shape& shape, int seed, sw_dtype dtype) {
  std::minstd_rand random(seed + 1);
  Numbers numbers(element_count(shape));
  for (double& number : numbers) number = static_cast<int>(random() / 16 % 7) - 3;
  return Tensor::from_doubles(dtype, shape, numbers);
}

bool same(const Numbers& a, const Numbers& b) {
  return std::ranges::equal(
      a, b, [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); });
}

Value Trial::input(const Tensor& tensor) {
  inputs.push_back(tensor);
  return graph.input("x" + std::to_string(inputs.size()), tensor.dtype(), tensor.shape());
}

Value Trial::input(const Shape& shape, const Numbers& numbers, sw_dtype dtype) {
  return input(Tensor::from_doubles(dtype, shape, numbers));
}

Value Trial::input(const Shape& shape) { return input(whole_numbers(shape, ++seed_)); }

Value Trial::constant(const Shape& shape, const Numbers& numbers) const {
  return graph.constant(Tensor::from_doubles(SW_F32, shape, numbers));
}

Value Trial::constant(const Shape& shape) { return graph.constant(whole_numbers(shape, ++seed_)); }

void Trial::output(const Value& value) const {
  graph.output("y" + std::to_string(graph.info().output_count), value);
}

Executable Trial::compile(uint32_t max_threads) const {
  spy.notes = {};
  return {context(), graph, {.devices = {onednn()}, .max_threads = max_threads}};
}

Executable Trial::compile_on(const Device& device, sw_allow allow) const {
  spy.notes = {};
  return {context(), graph, {.devices = {device}, .allow = allow, .max_threads = 2}};
}

Numbers Trial::run(const Executable& executable, uint64_t threads) const {
  Numbers all;
  for (const Tensor& tensor : executable.run(Stream(threads), inputs)) {
    for (const double number : tensor.to_doubles()) all.push_back(number);
  }
  return all;
}

Numbers Trial::expected() const {
  static const Device reference = context().open("reference");
  return run({context(), graph, {.devices = {reference}}});
}

Numbers Trial::check(const Value& value) const {
  output(value);
  Numbers actual = run(compile());
  CHECK(same(actual, expected()));
  return actual;
}

}  // namespace samewise::testing
