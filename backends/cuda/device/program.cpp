#include "device/program.hpp"

#include <atomic>
#include <samewise/sdk/profile.hpp>

#include "plan/chain.hpp"

namespace samewise::cuda {
namespace {

uint64_t next_program_serial() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

const char* name_of(const Step& step) {
  if (const auto* call = std::get_if<KernelCall>(&step.call))
    return kernel_names[static_cast<int>(call->kernel)];
  if (std::holds_alternative<ConvCall>(step.call)) return "cuDNN";
  return std::holds_alternative<GemmCall>(step.call) ? "cuBLAS" : "cuBLASLt";
}

const sw_view* port_of(const Buffer& buffer, const sw_run_args& args) {
  if (buffer.kind == Buffer::input) return args.inputs[buffer.position];
  return buffer.kind == Buffer::output ? args.outputs[buffer.position] : nullptr;
}

// Plans are made for dense, aligned tensors. Any other goes through the stream's staging memory.
bool needs_staging(const sw_view* port) {
  if (port == nullptr || sdk::element_count(*port) == 0) return false;
  const auto address = reinterpret_cast<uintptr_t>(sw_view_origin(port));
  return !sdk::is_dense(*port) || address % library_alignment != 0;
}

void copy_to_dense(Stream& stream, const sw_view& from, char* to) {
  const Ints shape = sdk::shape(from);
  // A buffer starts at an aligned address, so what is off that becomes the view's offset.
  const auto past =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(sw_view_origin(&from)) % library_alignment);
  const int64_t offset = past / sdk::element_size(from.dtype);
  Term source = term_in({0, from.dtype, shape, sdk::strides(from), offset});
  char* const addresses[] = {sdk::origin<char>(from) - past, to};
  stream.enqueue(
      chain_step({&source}, {1, from.dtype, shape, strides_in_order(shape, row_major(from.rank))}),
      addresses);
}

}  // namespace

Program::Program(Card& card, const sw_subgraph& subgraph)
    : card_(card), serial_(next_program_serial()) {
  const DeviceGuard guard(card_.index());
  Plan plan = make_plan(subgraph, card_.target());
  weights_.resize(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const BufferRef& place : step.operands) {
      if (place.buffer == View::no_buffer || plan.buffers[place.buffer].kind != Buffer::constant)
        continue;
      weights_[place.buffer] = card_.weight(plan, place.buffer);
    }
  }
  for (Buffer& buffer : plan.buffers) buffer = {{buffer.kind, buffer.position, buffer.bytes}};
  plan_ = std::move(plan);
}

Program::~Program() {
  const DeviceGuard guard(card_.index(), std::nothrow);
  plan_.steps.clear();
}

void Program::run(const sw_run_args& args) const {
  const DeviceGuard guard(card_.index());
  auto& stream = sdk::stream_of<Stream>(args);
  int64_t staged_bytes = 0;
  for (const Buffer& buffer : plan_.buffers) {
    if (needs_staging(port_of(buffer, args))) staged_bytes += aligned_size(buffer.bytes);
  }
  char* staging = stream.staging(staged_bytes);

  std::vector<char*>& addresses = stream.addresses();
  addresses.resize(plan_.buffers.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    const Buffer& buffer = plan_.buffers[i];
    const sw_view* port = port_of(buffer, args);
    if (needs_staging(port)) {
      addresses[i] = std::exchange(staging, staging + aligned_size(buffer.bytes));
      if (buffer.kind == Buffer::input) copy_to_dense(stream, *port, addresses[i]);
      if (buffer.kind == Buffer::output && reuses(buffer.position))
        stream.copy_within(addresses[i], sw_view_origin(port), buffer.bytes);
    } else if (port != nullptr) {
      addresses[i] = sdk::origin<char>(*port);
    } else {
      addresses[i] = buffer.kind == Buffer::constant
                         ? weights_[i].get()
                         : static_cast<char*>(args.workspace) + buffer.position;
    }
  }
  if (args.note_kernel == nullptr) {
    stream.enqueue_plan(plan_, serial_, addresses);
  } else {
    for (const Step& step : plan_.steps) {
      stream.enqueue(step, addresses);
      stream.wait();
      sdk::note_kernel(args, name_of(step));
    }
  }

  for (size_t i = 0; i < addresses.size() && staged_bytes > 0; ++i) {
    const Buffer& buffer = plan_.buffers[i];
    if (buffer.kind != Buffer::output || !needs_staging(port_of(buffer, args))) continue;
    stream.copy_within(sw_view_origin(port_of(buffer, args)), addresses[i], buffer.bytes);
  }
}

}  // namespace samewise::cuda
