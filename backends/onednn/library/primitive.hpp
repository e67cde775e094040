// Steps that run a oneDNN primitive.
#pragma once

#include "library/library.hpp"
#include "plan/epilogue.hpp"

namespace samewise::onednn {

// A call in f32. Views have oneDNN's order of axes.
struct Call {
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
  bool narrows = false;     // As in Plan. The nodes of 16-bit types must stay strict.
};

// Lets the primitive choose the layout.
inline Desc any_layout(const Ints& shape) {
  return {dims_of(shape), dnnl::memory::data_type::f32, dnnl::memory::format_tag::any};
}

// Adds the call's step, unless the epilogue's scale cannot go into the weights.
bool add_call(Plan& plan, Call call);

class Primitive;

// What one stream keeps for oneDNN.
class LibraryStream {
 public:
  explicit LibraryStream(const Library& library) : stream_(library.engine) {}

 private:
  friend class Primitive;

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

  dnnl::stream stream_;
  Block scratch_;
  std::unordered_map<const Primitive*, Instances> instances_;
  Sweeper sweeper_;
};

// oneDNN's part in one run. See float_state.hpp.
class LibraryRun {
 public:
  explicit LibraryRun(LibraryStream& stream) : stream_(stream) {}

  // Whether a step may have lost a NaN, so that the steps must start again.
  bool is_spoilt() const { return spoilt_; }
  // From now on no step can.
  void be_careful() {
    careful_ = true;
    spoilt_ = false;
  }

 private:
  friend class Primitive;

  LibraryStream& stream_;
  std::optional<DefaultFloatMode> mode_;
  bool careful_ = false;
  bool spoilt_ = false;
};

}  // namespace samewise::onednn
