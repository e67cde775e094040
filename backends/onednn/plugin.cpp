// The device, its programs and its streams.
#include <samewise/sdk/profile.hpp>

#include "kernels/kernels.hpp"
#include "kernels/walk.hpp"
#include "library/isa.hpp"
#include "library/primitive.hpp"
#include "lowering.hpp"
#include "plan/reuse.hpp"

namespace samewise::onednn {
namespace {

// The SDK knows std::bad_alloc, but oneDNN reports a failed allocation in its own way.
template <class Body>
auto with_library_errors(const Body& body) {
  try {
    return body();
  } catch (const dnnl::error& error) {
    throw sdk::Error(error.status == dnnl_out_of_memory ? SW_OUT_OF_MEMORY : SW_BACKEND_ERROR,
                     std::string("oneDNN: ") + error.what());
  }
}

struct Stream : sdk::Stream {
  explicit Stream(const Library& shared) : library(shared) {}

  LibraryStream library;
  std::vector<std::byte*> addresses;  // By buffer.
  std::vector<Block> dense_inputs;
};

class Program : public sdk::Program {
 public:
  Program(const sw_subgraph& subgraph, Plan& plan)
      : buffers_size_(plan.finish()),
        threads_(static_cast<int64_t>(plan.threads)),
        buffers_(std::move(plan.buffers)),
        steps_(std::move(plan.steps)),
        reuses_(safe_reuses(subgraph, buffers_, steps_)) {
    for (Step& step : steps_) {
      scratch_size_ = std::max(scratch_size_, aligned_size(step.scratch_size));
      sdk::log(SW_LOG_DEBUG, "onednn: step " + step.name);
      // What only the planning needed is freed now, while it is in cache. A decoder drops a
      // program at each token.
      step = {.name = std::move(step.name),
              .run = std::move(step.run),
              .nodes = std::move(step.nodes),
              .product = std::move(step.product)};
    }
    next_products_.resize(steps_.size());
    for (size_t i = steps_.size(); i-- > 1;) {
      next_products_[i - 1] = steps_[i].product ? steps_[i].product.get() : next_products_[i];
    }
    sdk::log(SW_LOG_DEBUG, "onednn: buffers take " + std::to_string(buffers_size_) + " bytes");
  }

  uint64_t workspace_size() const override { return buffers_size_ + scratch_size_ * threads_; }

  bool reuses(size_t output) const override { return reuses_[output]; }

  void run(const sw_run_args& args) const override {
    auto& stream = sdk::stream_of<Stream>(args);
    if (stream.addresses.size() < buffers_.size()) stream.addresses.resize(buffers_.size());
    for (size_t i = 0; i < buffers_.size(); ++i) {
      stream.addresses[i] = static_cast<std::byte*>(address_of(buffers_[i], args, stream));
    }
    LibraryRun library(stream.library);
    const Frame frame{stream.addresses.data(),
                      static_cast<std::byte*>(args.workspace) + buffers_size_, scratch_size_,
                      args.threads, library};
    with_library_errors([&] {
      // No step has written to an input yet, so the steps can start again.
      if (run_steps(frame, args)) return;
      sdk::host().log(SW_LOG_DEBUG, "onednn: a NaN may have been clamped; starting again");
      library.be_careful();
      run_steps(frame, args);
    });
  }

 private:
  bool run_steps(Frame frame, const sw_run_args& args) const {
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      if (args.is_cancelled != nullptr && args.is_cancelled(&args) != 0) {
        throw sdk::Error(SW_CANCELLED, "the work was cancelled");
      }
      frame.next_product = next_products_[i];
      step.run(frame);
      sdk::note_kernel(args, step.name.c_str(), step.nodes);
      if (frame.library.is_spoilt()) return false;
    }
    return true;
  }

  static void* address_of(const Buffer& buffer, const sw_run_args& args, Stream& stream) {
    switch (buffer.home) {
      case Buffer::Home::workspace: return static_cast<std::byte*>(args.workspace) + buffer.place;
      case Buffer::Home::output: return sw_view_origin(args.outputs[buffer.place]);
      case Buffer::Home::constant: return const_cast<void*>(buffer.data);
      default: return dense_input(buffer, args, stream);
    }
  }

  // Strides are only known at the run, and the steps were planned for dense inputs.
  static void* dense_input(const Buffer& buffer, const sw_run_args& args, Stream& stream) {
    const sw_view& view = *args.inputs[buffer.place];
    if (sdk::is_dense(view)) return sw_view_origin(&view);
    if (std::ssize(stream.dense_inputs) <= buffer.place)
      stream.dense_inputs.resize(buffer.place + 1);
    std::byte* dense = stream.dense_inputs[buffer.place].reserve(buffer.bytes);
    std::array<int64_t, SW_MAX_RANK> strides{};
    int64_t stride = 1;
    for (size_t axis = view.rank; axis-- > 0; stride *= view.shape[axis]) strides[axis] = stride;
    copy_strided(sdk::element_size(view.dtype), sdk::shape(view), sw_view_origin(&view),
                 sdk::strides(view), dense, {strides.data(), view.rank}, args.threads);
    return dense;
  }

  int64_t buffers_size_;
  int64_t scratch_size_ = 0;  // For each thread.
  int64_t threads_;
  std::vector<Buffer> buffers_;
  std::vector<Step> steps_;
  std::vector<const ProductJob*> next_products_;  // By step.
  std::vector<bool> reuses_;
};

Products chosen_products(sdk::Options& options) {
  const std::optional<std::string> choice = options.take("products");
  if (!choice) return Products::own;
  if (choice == "library") return Products::library;
  if (choice == "own") return Products::own;
  if (choice == "own_bf16") return Products::own_bf16;
  throw sdk::Error(SW_INVALID_ARGUMENT,
                   "the option \"products\" is library, own or own_bf16, not \"" + *choice + "\"");
}

class Device : public sdk::Device {
 public:
  explicit Device(sdk::Options& options) : library_(chosen_products(options)) {
    const dnnl_version_t& version = *dnnl_version();
    sdk::log(SW_LOG_INFO, "onednn: oneDNN " + std::to_string(version.major) + "." +
                              std::to_string(version.minor) + ", own kernels for " +
                              vector_kernels().target);
  }

  sdk::Refusal refuse(const sdk::Node& node, sw_allow /*allow*/) const override {
    return refusal_of(node);
  }

  std::unique_ptr<sdk::Program> compile(const sw_subgraph& subgraph) override {
    Plan plan(library_, subgraph.max_threads, subgraph.allow,
              (subgraph.allow & SW_ALLOW_BF16) != 0 && library_narrows_f32());
    with_library_errors([&] { lower(subgraph, plan); });
    return std::make_unique<Program>(subgraph, plan);
  }

  std::unique_ptr<sdk::Stream> create_stream() override {
    return std::make_unique<Stream>(library_);
  }

 private:
  Library library_;
};

}  // namespace
}  // namespace samewise::onednn

const sw_plugin* sw_plugin_entry(const sw_host* host) {
  return samewise::sdk::export_backend<samewise::onednn::Device>(
      host,
      {.name = "onednn",
       .version = SAMEWISE_VERSION,
       .opset = 1,
       .priority = 50,
       .capabilities = SW_CAN_SUBGRAPHS | SW_CAN_STRIDES | SW_CAN_CONSTANTS | SW_CAN_REENTER});
}
