#include "dnnl/primitive.hpp"

#include <cmath>

#include "kernels/walk.hpp"

namespace samewise::onednn {

namespace {

// Whether the implementation is one of oneDNN's own generated kernels, and not a fallback.
bool is_generated(const dnnl::primitive_desc& description) {
  const std::string_view name = description.impl_info_str();
  return name.starts_with("jit") || name.starts_with("br");
}

}  // namespace

class Primitive : public std::enable_shared_from_this<Primitive> {
 public:
  Primitive(DeviceState& device, PrimitiveCall call, Desc bias)
      : device_(device), call_(std::move(call)), bias_(std::move(bias)) {}

  // Packs the weights and generates the code. Gives the implementation's name, or nothing if the
  // weights cannot take the scale.
  std::optional<std::string> prepare(const Plan& plan) {
    const int threads = threads_for(plan.threads);
    const ThreadLimit limit(threads);
    const auto constant =
        std::ranges::find_if(call_.arguments, [&](const PrimitiveCall::Argument& argument) {
          return argument.id == DNNL_ARG_WEIGHTS && plan.is_constant(argument.view);
        });
    const bool packs = constant != call_.arguments.end();
    if (packs) weights_ = device_.held({plan, constant->view, call_.epilogue.scale});
    post_op_clamps_ = call_.epilogue.clamp && device_.can_detect_nan;
    dnnl::primitive_desc description = describe(post_op_clamps_);
    // Only generated code is known to clamp with instructions that raise the flag.
    if (post_op_clamps_ && !is_generated(description)) {
      post_op_clamps_ = false;
      description = describe(false);
    }
    if (packs) {
      weights_ = device_.pack(plan, constant->view, call_.weights_order, call_.epilogue.scale,
                              description.weights_desc());
      if (!weights_) return std::nullopt;
    }

    default_ = {dnnl::primitive(description), description, threads};
    return description.impl_info_str();
  }

  bool is_packed(int id) const { return id == DNNL_ARG_WEIGHTS && weights_; }
  const PrimitiveCall& call() const { return call_; }

  void run(const RunContext& ctx) const {
    DnnlRun& run = ctx.dnnl_state;
    const int threads = threads_for(ctx.threads);
    // With dynamic teams, the threads whose flags are read may not be those that did the work.
    const bool clamps = post_op_clamps_ && !run.clamps_itself && omp_get_dynamic() == 0;
    const ThreadLimit limit(threads);
    if (threads > 1 && !run.mode) run.mode.emplace(threads);
    const Instance& instance = instance_in(run.stream, threads, clamps);
    start_from_addend(ctx);
    if (clamps) take_invalid_flags(1);
    execute(instance, ctx);
    if (clamps) {
      run.needs_restart = take_invalid_flags(threads);
    } else if (call_.epilogue.clamp) {
      clamp_result(ctx);
    }
  }

 private:
  using Instance = DnnlStream::Instance;

  struct Generated {
    dnnl::primitive primitive;
    dnnl::primitive_desc description;
    int threads = 0;
  };

  const View& result() const { return call_.arguments.back().view; }

  int threads_for(uint64_t available) const {
    return call_.multiplications < 1e5 ? 1 : static_cast<int>(available);
  }

  dnnl::primitive_desc describe(bool clamps) const {
    dnnl::post_ops post_ops;
    if (call_.epilogue.addend) post_ops.append_sum();
    if (clamps) {
      const auto [low, high] = *call_.epilogue.clamp;
      if (low == 0 && high == INFINITY) {
        post_ops.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
      } else {
        post_ops.append_eltwise(dnnl::algorithm::eltwise_clip, low, high);
      }
    }
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(post_ops);
    // The default can be changed from the environment.
    attributes.set_fpmath_mode(call_.uses_bf16 ? dnnl::fpmath_mode::bf16
                                               : dnnl::fpmath_mode::strict);
    attributes.set_deterministic(true);
    // With the library's own scratchpad, a primitive is tied to the thread that made it.
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    dnnl::primitive_desc best = choose_implementation(call_.weights, attributes);
    if (!weights_ || best.weights_desc() == weights_->desc) return best;
    // A second copy of the weights is worth its memory only if no tuned kernel reads the first.
    dnnl::primitive_desc same_layout = choose_implementation(weights_->desc, attributes);
    return is_generated(same_layout) ? same_layout : best;
  }

  dnnl::primitive_desc choose_implementation(const Desc& weights,
                                             const dnnl::primitive_attr& attributes) const {
    dnnl::primitive_desc candidate = call_.describe(device_.engine, weights, bias_, attributes);
    const auto name = [&] { return std::string_view(candidate.impl_info_str()); };
    if (!call_.better_with_avx2.empty() && name().ends_with(":avx2")) {
      do {
        if (name() == call_.better_with_avx2) return candidate;
      } while (candidate.next_impl());
      candidate = call_.describe(device_.engine, weights, bias_, attributes);
    }
    // The SSE4.1 kernels crash on channels-last rows that are not aligned to 16 bytes.
    while (name().ends_with(":sse41")) {
      if (!candidate.next_impl()) throw std::logic_error("oneDNN has only an SSE4.1 kernel");
    }
    return candidate;
  }

  const Instance& instance_in(DnnlStream& stream, int threads, bool clamps) const {
    auto entry = stream.instances.find(this);
    if (entry == stream.instances.end()) {
      stream.sweeper.sweep(stream.instances);
      entry = stream.instances.emplace(this, DnnlStream::Instances{weak_from_this(), {}}).first;
    }
    for (const Instance& instance : entry->second.list) {
      if (instance.threads == threads && instance.clamps == clamps) return instance;
    }
    return entry->second.list.emplace_back(instantiate(threads, clamps));
  }

  Instance instantiate(int threads, bool clamps) const {
    const bool is_default = threads == default_.threads && clamps == post_op_clamps_;
    const dnnl::primitive_desc description = is_default ? default_.description : describe(clamps);
    Instance instance{threads, clamps,
                      is_default ? default_.primitive : dnnl::primitive(description)};
    for (const PrimitiveCall::Argument& argument : call_.arguments) {
      bind(instance, argument, description.query_md(dnnl::query::exec_arg_md, argument.id));
    }
    if (const Desc scratchpad = description.scratchpad_desc(); scratchpad.get_size() != 0) {
      instance.arguments.push_back({DNNL_ARG_SCRATCHPAD, add_scratch(instance, scratchpad).get()});
    }
    return instance;
  }

  dnnl::memory add_scratch(Instance& instance, const Desc& desc) const {
    instance.scratch.emplace_back(dnnl::memory(desc, device_.engine, nullptr),
                                  instance.scratch_size);
    instance.scratch_size += aligned_size(static_cast<int64_t>(desc.get_size()));
    return instance.scratch.back().first;
  }

  void bind(Instance& instance, const PrimitiveCall::Argument& argument, const Desc& wanted) const {
    dnnl::memory given;
    if (is_packed(argument.id)) {
      instance.weights = wanted == weights_->desc ? weights_ : device_.repack(*weights_, wanted);
      given = {wanted, device_.engine, instance.weights->elements.get()};
    } else {
      given = {desc_of(argument.view), device_.engine, nullptr};
    }
    instance.tensors.push_back(given);
    dnnl::memory used = given;
    if (given.get_desc() != wanted) {
      used = add_scratch(instance, wanted);
      if (&argument == &call_.arguments.back()) {
        instance.after.push_back({dnnl::reorder(used, given), used, given});
      } else {
        instance.before.push_back({dnnl::reorder(given, used), given, used});
      }
    }
    instance.arguments.push_back({argument.id, used.get()});
  }

  // Through the C API, since the C++ one builds a map for each call.
  void execute(const Instance& instance, const RunContext& ctx) const {
    DnnlStream& stream = ctx.dnnl_state.stream;
    std::byte* scratch = stream.scratch.reserve(instance.scratch_size);
    for (const auto& [memory, offset] : instance.scratch) memory.set_data_handle(scratch + offset);
    for (size_t i = 0; i < call_.arguments.size(); ++i) {
      const auto& [id, view] = call_.arguments[i];
      if (!is_packed(id)) instance.tensors[i].set_data_handle(ctx.at(view));
    }
    const auto launch = [&](const dnnl::primitive& primitive,
                            std::span<const dnnl_exec_arg_t> arguments) {
      dnnl::error::wrap_c_api(
          dnnl_primitive_execute(primitive.get(), stream.stream.get(),
                                 static_cast<int>(arguments.size()), arguments.data()),
          "could not execute a primitive");
    };
    const auto reorder = [&](const DnnlStream::Reorder& step) {
      launch(step.primitive, std::array<dnnl_exec_arg_t, 2>{
                                 {{DNNL_ARG_FROM, step.from.get()}, {DNNL_ARG_TO, step.to.get()}}});
    };
    std::ranges::for_each(instance.before, reorder);
    launch(instance.primitive, instance.arguments);
    std::ranges::for_each(instance.after, reorder);
  }

  // The sum post-op adds to what the result holds. Mostly the two share their memory anyway.
  void start_from_addend(const RunContext& ctx) const {
    const std::optional<View>& addend = call_.epilogue.addend;
    if (!addend || ctx.at(*addend) == ctx.at(result())) return;
    copy_strided(sizeof(float), addend->shape, ctx.at(*addend), addend->strides, ctx.at(result()),
                 result().strides, ctx.threads);
  }

  void clamp_result(const RunContext& ctx) const {
    const Bounds bounds = *call_.epilogue.clamp;
    auto* y = ctx.at<float>(result());
    parallel_ranges(ctx.threads, result().count(), 1, [=](int64_t begin, int64_t end, uint32_t) {
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) {
        const float raised = y[i] < bounds.low ? bounds.low : y[i];
        y[i] = raised > bounds.high ? bounds.high : raised;
      }
    });
  }

  DeviceState& device_;
  PrimitiveCall call_;
  Desc bias_;
  bool post_op_clamps_ = false;
  SharedWeights weights_;
  Generated default_;  // For the subgraph's most threads.
};

bool add_call(Plan& plan, PrimitiveCall call) {
  Desc bias;
  if (const std::vector<double>& shift = call.epilogue.shift; !shift.empty()) {
    const View vector = plan.constant(SW_F32, std::vector<float>(shift.begin(), shift.end()));
    call.arguments.insert(call.arguments.begin(),
                          {DNNL_ARG_BIAS, plan.reshape(vector, call.bias_shape)});
    bias = desc_of(call.arguments[0].view);
  }
  const auto primitive = std::make_shared<Primitive>(plan.device, std::move(call), bias);
  const std::optional<std::string> implementation = primitive->prepare(plan);
  if (!implementation) return false;

  const PrimitiveCall& kept = primitive->call();
  Step step{.name = kept.name + " [" + *implementation + "]",
            .writes = {kept.arguments.back().view},
            .run = [primitive](const RunContext& ctx) { primitive->run(ctx); }};
  step.uses_openmp = true;
  step.may_restart = kept.epilogue.clamp.has_value();
  if (kept.epilogue.addend) {
    step.reads.push_back(*kept.epilogue.addend);
    step.overwritable = 1;
  }
  for (const auto& [id, view] : std::span(kept.arguments).first(kept.arguments.size() - 1)) {
    if (!primitive->is_packed(id)) step.reads.push_back(view);
  }
  plan.add(std::move(step));
  return true;
}

}  // namespace samewise::onednn
