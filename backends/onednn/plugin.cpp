// The device, its programs and its streams.
#include <samewise/sdk/profile.hpp>

#include "dnnl/primitive.hpp"
#include "gemm/job.hpp"
#include "kernels/kernels.hpp"
#include "kernels/walk.hpp"
#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

// The SDK knows std::bad_alloc, but oneDNN reports a failed allocation in its own way.
template <class Body>
auto with_dnnl_errors(const Body& body) {
  try {
    return body();
  } catch (const dnnl::error& error) {
    throw sdk::Error(error.status == dnnl_out_of_memory ? SW_OUT_OF_MEMORY : SW_BACKEND_ERROR,
                     std::string("oneDNN: ") + error.what());
  }
}

struct Stream : sdk::Stream {
  explicit Stream(const DeviceState& shared) : dnnl_state{dnnl::stream(shared.engine)} {}

  DnnlStream dnnl_state;
  std::vector<std::byte*> addresses;  // By buffer.
  std::vector<AlignedMemory> dense_inputs;
  Team team;
};

// Whether enough steps are large enough to share among threads.
bool suits_a_team(const std::vector<Step>& steps) {
  const auto is_large = [](const Step& step) {
    return std::ranges::any_of(step.reads,
                               [](const View& x) { return x.distinct_count() >= 32768; });
  };
  return std::ranges::none_of(steps, &Step::uses_openmp) &&
         (std::ranges::count_if(steps, is_large) >= 4 ||
          std::ranges::any_of(steps, &Step::has_many_loops));
}

// A step's packed weights: those of a GEMM, or else any that are many.
std::optional<NextWeights> weights_of(const Plan& plan, const Step& step) {
  for (const View& x : step.reads) {
    const Buffer& buffer = plan.buffers[x.buffer];
    if (!buffer.owner) continue;
    const std::span bytes(static_cast<const std::byte*>(buffer.data), buffer.bytes);
    if (step.gemm && x.buffer == step.gemm->gemm.panels.buffer) return step.gemm->prefetch(bytes);
    if (buffer.bytes >= 65536) return NextWeights{bytes};
  }
  return std::nullopt;
}

// For each step, those of the next one that has any.
std::vector<NextWeights> next_weights(const Plan& plan) {
  std::vector<NextWeights> next(plan.steps.size());
  for (size_t i = plan.steps.size(); i-- > 1;) {
    next[i - 1] = weights_of(plan, plan.steps[i]).value_or(next[i]);
  }
  return next;
}

class Program : public sdk::Program {
 public:
  Program(const sw_subgraph& subgraph, Plan& plan)
      : layout_(place_buffers(subgraph, plan)),
        threads_(static_cast<int64_t>(plan.threads)),
        has_team_(suits_a_team(plan.steps)),
        next_weights_(next_weights(plan)),
        buffers_(std::move(plan.buffers)),
        steps_(std::move(plan.steps)),
        constants_(std::move(plan.constants).release()) {
    for (Step& step : steps_) {
      scratch_size_ = std::max(scratch_size_, aligned_size(step.scratch_size));
      sdk::log(SW_LOG_DEBUG, "onednn: step " + step.name);
      // What only the planning needed is freed now, while it is in cache. A decoder drops a
      // program at each token.
      step = {
          .name = std::move(step.name), .run = std::move(step.run), .nodes = std::move(step.nodes)};
    }
    sdk::log(SW_LOG_DEBUG, "onednn: buffers take " + std::to_string(layout_.bytes) + " bytes");
  }

  uint64_t workspace_size() const override { return layout_.bytes + scratch_size_ * threads_; }

  bool reuses(size_t output) const override { return layout_.reuses[output]; }

  void run(const sw_run_args& args) const override {
    auto& stream = sdk::stream_of<Stream>(args);
    if (stream.addresses.size() < buffers_.size()) stream.addresses.resize(buffers_.size());
    for (size_t i = 0; i < buffers_.size(); ++i) {
      stream.addresses[i] = static_cast<std::byte*>(address_of(buffers_[i], args, stream));
    }
    DnnlRun dnnl_state{stream.dnnl_state};
    const RunContext ctx{stream.addresses.data(),
                         static_cast<std::byte*>(args.workspace) + layout_.bytes,
                         scratch_size_,
                         args.threads,
                         dnnl_state,
                         args};
    if (has_team_ && args.threads > 1)
      return stream.team.lead(args.threads, [&] { run_steps(ctx, args); });
    with_dnnl_errors([&] {
      // No step has written to an input yet, so the steps can start again.
      if (run_steps(ctx, args)) return;
      sdk::host().log(SW_LOG_DEBUG, "onednn: a NaN may have been clamped; starting again");
      dnnl_state.clamps_itself = true;
      dnnl_state.needs_restart = false;
      run_steps(ctx, args);
    });
  }

 private:
  bool run_steps(RunContext ctx, const sw_run_args& args) const {
    Team& team = sdk::stream_of<Stream>(args).team;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      ctx.throw_if_cancelled();
      ctx.next_weights = &next_weights_[i];
      team.expect(next_weights_[i]);
      step.run(ctx);
      sdk::note_kernel(args, step.name.c_str(), step.nodes);
      if (ctx.dnnl_state.needs_restart) return false;
    }
    return true;
  }

  static void* address_of(const Buffer& buffer, const sw_run_args& args, Stream& stream) {
    switch (buffer.kind) {
      case Buffer::temporary: return static_cast<std::byte*>(args.workspace) + buffer.position;
      case Buffer::output: return sw_view_origin(args.outputs[buffer.position]);
      case Buffer::constant: return const_cast<void*>(buffer.data);
      default: return dense_input(buffer, args, stream);
    }
  }

  // Strides are only known at the run, and the steps were planned for dense inputs.
  static void* dense_input(const Buffer& buffer, const sw_run_args& args, Stream& stream) {
    const sw_view& view = *args.inputs[buffer.position];
    if (sdk::is_dense(view)) return sw_view_origin(&view);
    if (std::ssize(stream.dense_inputs) <= buffer.position)
      stream.dense_inputs.resize(buffer.position + 1);
    std::byte* dense = stream.dense_inputs[buffer.position].reserve(buffer.bytes);
    copy_strided(sdk::element_size(view.dtype), sdk::shape(view), sw_view_origin(&view),
                 sdk::strides(view), dense,
                 sdk::strides_in_order(sdk::shape(view), row_major(view.rank)), args.threads);
    return dense;
  }

  BufferLayout layout_;
  int64_t scratch_size_ = 0;  // For each thread.
  int64_t threads_;
  bool has_team_;
  std::vector<NextWeights> next_weights_;  // By step.
  std::vector<Buffer> buffers_;
  std::vector<Step> steps_;
  std::vector<sdk::ConstantData> constants_;
};

GemmChoice take_products_option(sdk::Options& options) {
  const std::string choice = options.take("products").value_or("own");
  if (choice == "library") return GemmChoice::library;
  if (choice == "own") return GemmChoice::own;
  if (choice == "own_bf16") return GemmChoice::own_bf16;
  throw sdk::Error(SW_INVALID_ARGUMENT,
                   "the option \"products\" is library, own or own_bf16, not \"" + choice + "\"");
}

class Device : public sdk::Device {
 public:
  explicit Device(sdk::Options& options) : device_(take_products_option(options)) {
    const dnnl_version_t& version = *dnnl_version();
    sdk::log(SW_LOG_INFO, "onednn: oneDNN " + std::to_string(version.major) + "." +
                              std::to_string(version.minor) + ", own kernels for " +
                              vector_kernels().target);
  }

  sdk::Refusal refuse(const sdk::Node& node, sw_allow /*allow*/) const override {
    return refusal_of(node);
  }

  std::unique_ptr<sdk::Program> compile(const sw_subgraph& subgraph) override {
    Plan plan(subgraph, device_);
    with_dnnl_errors([&] { lower(subgraph, plan); });
    return std::make_unique<Program>(subgraph, plan);
  }

  std::unique_ptr<sdk::Stream> create_stream() override {
    return std::make_unique<Stream>(device_);
  }

 private:
  DeviceState device_;
};

}  // namespace
}  // namespace samewise::onednn

const sw_plugin* sw_plugin_entry(const sw_host* host) {
  return samewise::sdk::export_backend<samewise::onednn::Device>(
      host,
      {.name = "onednn",
       .version = SAMEWISE_VERSION,
       .opset = 2,
       .priority = 50,
       .capabilities = SW_CAN_SUBGRAPHS | SW_CAN_STRIDES | SW_CAN_CONSTANTS | SW_CAN_REENTER});
}
