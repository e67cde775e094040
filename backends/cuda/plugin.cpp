// The CUDA backend. docs/backends/cuda.md says how it is checked, with a card and without one.
#include "device/program.hpp"
#include "platform.hpp"

namespace samewise::cuda {
namespace {

Graphs take_graphs_option(sdk::Options& options) {
  const std::optional<std::string> given = options.take("graphs");
  if (!given) return Graphs::built;
  const std::string& value = *given;
  if (value == "on" || value == "off") return value == "on" ? Graphs::captured : Graphs::off;
  throw sdk::Error(SW_INVALID_ARGUMENT, "\"graphs\" is \"" + value + "\", but must be on or off");
}

class Device final : public CardOwner {
 public:
  static constexpr int64_t dlpack_device_type = 2;  // kDLCUDA
  static constexpr bool has_peer_copy = true;
  static uint64_t count() { return count_cards(); }

  explicit Device(sdk::Options& options)
      : graphs_(take_graphs_option(options)), card_(static_cast<int>(options.device_index())) {}

  Card& card() override { return card_; }
  const char* description() const override { return card_.properties().description.c_str(); }
  sdk::Refusal refuse(const sdk::Node& node, sw_allow allow) const override {
    return refusal_of(node, allow);
  }

  std::unique_ptr<sdk::Program> compile(const sw_subgraph& subgraph) override {
    return std::make_unique<Program>(card_, subgraph);
  }
  std::unique_ptr<sdk::Stream> create_stream() override {
    return std::make_unique<Stream>(card_, graphs_);
  }
  std::unique_ptr<sdk::MemoryStream> import_stream(void* native) override {
    return std::make_unique<Stream>(card_, graphs_, static_cast<cudaStream_t>(native));
  }
  std::unique_ptr<sdk::Event> create_event() override { return std::make_unique<Event>(card_); }

  void* allocate(uint64_t size) override { return card_.allocate(size); }
  void deallocate(sdk::MemoryStream* after, void* address) noexcept override {
    if (after == nullptr) return card_.free(address, std::nullopt);
    card_.free(address, static_cast<Stream*>(after)->get());
  }
  void measure(sw_memory_figures& figures) override { card_.measure(figures); }

 private:
  Graphs graphs_;
  Card card_;
};

}  // namespace
}  // namespace samewise::cuda

const sw_plugin* sw_plugin_entry(const sw_host* host) {
  using namespace samewise;
  return sdk::export_backend<cuda::Device>(
      host, {.name = cuda::platform::backend_name(),
             .version = SAMEWISE_VERSION,
             .opset = 2,
             .priority = cuda::platform::priority(),
             .capabilities = SW_CAN_SUBGRAPHS | SW_CAN_STRIDES | SW_CAN_CONSTANTS});
}
