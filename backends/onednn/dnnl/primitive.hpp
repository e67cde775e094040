// Steps that run a oneDNN primitive.
#pragma once

#include "dnnl/device_state.hpp"

namespace samewise::onednn {

// A call in f32. Views have oneDNN's order of axes.
struct PrimitiveCall {
  struct Argument {
    int id;  // DNNL_ARG_...
    // Dense, unless it is a constant DNNL_ARG_WEIGHTS. If the primitive asks for another layout,
    // the step reorders it.
    View view;
  };
  // Gets an empty `bias` if there is none. It is called again for each thread count.
  using Describe = std::function<dnnl::primitive_desc(
      const dnnl::engine&, const Desc& weights, const Desc& bias, const dnnl::primitive_attr&)>;

  std::string name;
  double multiplications = 0;
  std::vector<Argument> arguments;  // The result is the last.
  Desc weights;                     // The layout to describe them in, or their gradient.
  Describe describe;
  // An implementation that beats oneDNN's first choice for AVX2, if it can do this call.
  std::string_view better_with_avx2 = {};
  Epilogue epilogue = {};
  Ints bias_shape = {};
  Ints weights_order = {};  // An order of the weights' axes that has the output channels first.
  bool uses_bf16 = false;   // As in Plan. The nodes of 16-bit types must stay strict.
};

// Lets the primitive choose the layout.
inline Desc any_layout(const Ints& shape) {
  return {dims_of(shape), dnnl::memory::data_type::f32, dnnl::memory::format_tag::any};
}

// Adds the call's step, unless the epilogue's scale cannot go into the weights.
bool add_call(Plan& plan, PrimitiveCall call);

class Primitive;

// What one stream keeps for oneDNN.
struct DnnlStream {
  struct Reorder {
    dnnl::primitive primitive;
    dnnl::memory from, to;
  };

  // A primitive for one thread count, with memory objects that only this stream sets.
  struct Instance {
    int threads;
    bool clamps;  // With oneDNN's post-op.
    dnnl::primitive primitive = {};
    SharedWeights weights = {};
    std::vector<dnnl::memory> tensors = {};                     // For each of the call's arguments.
    std::vector<std::pair<dnnl::memory, size_t>> scratch = {};  // With their offsets.
    size_t scratch_size = 0;
    std::vector<Reorder> before = {}, after = {};
    std::vector<dnnl_exec_arg_t> arguments = {};
  };

  struct Instances {
    std::weak_ptr<const Primitive> owner;  // It also keeps the address from being used again.
    std::vector<Instance> list;

    bool expired() const { return owner.expired(); }
  };

  dnnl::stream stream;
  AlignedMemory scratch = {};
  std::unordered_map<const Primitive*, Instances> instances = {};
  ExpiredEntrySweeper sweeper = {};
};

// oneDNN's part in one run. See float_state.hpp.
struct DnnlRun {
  DnnlStream& stream;
  std::optional<DefaultFloatMode> mode = {};
  bool clamps_itself = false;  // With a kernel that keeps NaN, instead of oneDNN's post-op.
  bool needs_restart = false;  // A step may have lost a NaN, so the steps must start again.
};

}  // namespace samewise::onednn
