#include "simulator/cudnn_graph.hpp"

#include <algorithm>
#include <cfloat>

namespace samewise::cuda::simulator {
namespace {

using Name = Attributes::Name;

Precision precision_of(const Attributes& descriptor, Name name) {
  switch (descriptor.get<cudnnDataType_t>(name)) {
    case CUDNN_DATA_HALF: return Precision::f16;
    case CUDNN_DATA_BFLOAT16: return Precision::bf16;
    case CUDNN_DATA_FLOAT: return Precision::f32;
    case CUDNN_DATA_DOUBLE: return Precision::f64;
    default: throw Fault{"the type is not simulated"};
  }
}

int64_t id_of(const Attributes& tensor) { return tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID); }

void* address_of(const Attributes& tensor, const Attributes& pack) {
  const auto ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto found = std::ranges::find(ids, id_of(tensor));
  require(found != ids.end(), "the variant pack lacks a tensor");
  const auto address =
      pack.list<uintptr_t>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(found - ids.begin());
  require(address % tensor.get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
          "a tensor is less aligned than was declared");
  return reinterpret_cast<void*>(address);
}

Array array_of(const Attributes& tensor, const Attributes* pack) {
  require(tensor.get<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) == 0, "an operand or result is virtual");
  Array array{pack != nullptr ? address_of(tensor, *pack) : nullptr,
              precision_of(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE),
              tensor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS),
              tensor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)};
  require(std::ranges::min(array.sizes) > 0 && std::ranges::min(array.strides) > 0,
          "a size or a stride is not positive");
  if (array.sizes.size() == 4) {
    array.sizes.insert(array.sizes.begin() + 2, 1);
    array.strides.insert(array.strides.begin() + 2, 1);
  }
  require(array.sizes.size() == 5 && array.strides.size() == 5, "a tensor's rank is not 4 or 5");
  return array;
}

std::array<int64_t, 3> triple(const Attributes& settings, Name name, int64_t absent) {
  const auto given = settings.list<int64_t>(name);
  require(std::ssize(given) == settings.get<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS),
          "a list does not have one entry for each spatial axis");
  std::array<int64_t, 3> all = {absent, absent, absent};
  std::ranges::copy_backward(given, all.end());
  return all;
}

void check_sizes(const Convolution& conv) {
  const auto& [x, w, y] = conv.arrays;
  require(x.type == w.type && x.type == y.type, "the tensors' types differ");
  require(x.sizes[0] == y.sizes[0] && w.sizes[0] == y.sizes[1] && x.sizes[1] % w.sizes[1] == 0 &&
              w.sizes[0] % (x.sizes[1] / w.sizes[1]) == 0,
          "the batches or the channels do not match");
  for (int i = 0; i < 3; ++i) {
    const int64_t room =
        x.sizes[2 + i] + 2 * conv.pads[i] - (w.sizes[2 + i] - 1) * conv.dilations[i] - 1;
    require(room >= 0 && y.sizes[2 + i] == room / conv.strides[i] + 1, "y has the wrong size");
  }
}

// The names of x, w and y. Those of alpha, beta and the settings are the three from `alpha` on.
struct Direction {
  Convolution::Role result;
  std::array<Name, 3> tensors;
  Name alpha;
};

Direction direction_of(const Attributes& operation) {
  switch (operation.kind) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return {
          Convolution::y,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA};
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return {Convolution::x,
              {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA};
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return {Convolution::w,
              {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA};
    default: throw Fault{"the graph does not start with a convolution"};
  }
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
void read_relu(const Attributes& relu, Convolution& conv) {
  constexpr Name nan = CUDNN_ATTR_POINTWISE_NAN_PROPAGATION;
  constexpr Name clip = CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP;
  conv.relu_keeps_nan = relu.bytes.contains(nan) && relu.get<int>(nan) == CUDNN_PROPAGATE_NAN;
  const bool is_double = precision_of(relu, CUDNN_ATTR_POINTWISE_MATH_PREC) == Precision::f64;
  conv.ceiling = is_double ? DBL_MAX : FLT_MAX;
  if (relu.bytes.contains(clip))
    conv.ceiling = is_double ? relu.get<double>(clip) : relu.get<float>(clip);
}
#pragma GCC diagnostic pop

// Gives the tensor that the last operation writes.
const Attributes& read_epilogue(const Attributes& graph, const Attributes* value,
                                const Attributes* pack, Convolution& conv) {
  const auto& operations = graph.others(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  for (size_t i = 1; i < operations.size(); ++i) {
    const Attributes& operation = *operations[i];
    require(id_of(operation.other(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)) == id_of(*value) &&
                value->get<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0 && !conv.relu,
            "the operations are no chain that an engine takes");
    const auto mode = operation.other(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                          .get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    conv.relu = mode == CUDNN_POINTWISE_RELU_FWD;
    if (conv.relu) {
      read_relu(operation.other(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR), conv);
    } else {
      require(mode == CUDNN_POINTWISE_ADD, "the pointwise mode is not simulated");
      conv.addends.push_back(array_of(operation.other(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), pack));
    }
    value = &operation.other(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  }
  return *value;
}

}  // namespace

Convolution describe(const Attributes& graph, const Attributes* pack) {
  const Attributes& operation = graph.other(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Direction direction = direction_of(operation);
  const Attributes& settings = operation.other(static_cast<Name>(direction.alpha + 2));
  const Precision sums = precision_of(settings, CUDNN_ATTR_CONVOLUTION_COMP_TYPE);
  const auto factor = [&](int which) {
    const auto name = static_cast<Name>(direction.alpha + which);
    return sums == Precision::f64 ? operation.get<double>(name) : operation.get<float>(name);
  };
  // Unless it is told otherwise, cuDNN flips the filter.
  const bool correlates = settings.bytes.contains(CUDNN_ATTR_CONVOLUTION_CONV_MODE) &&
                          settings.get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
                              CUDNN_CROSS_CORRELATION;
  Convolution conv{.result = direction.result,
                   .sums = sums,
                   .strides = triple(settings, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1),
                   .dilations = triple(settings, CUDNN_ATTR_CONVOLUTION_DILATIONS, 1),
                   .pads = triple(settings, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0),
                   .flips = !correlates,
                   .alpha = factor(0),
                   .beta = factor(1)};
  require(conv.pads == triple(settings, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0),
          "precompiled engines take only equal padding");
  for (const int role : {Convolution::x, Convolution::w}) {
    conv.arrays[role] = array_of(operation.other(direction.tensors[role]), pack);
  }
  const Attributes& y = read_epilogue(graph, &operation.other(direction.tensors[2]), pack, conv);
  conv.arrays[Convolution::y] = array_of(y, pack);
  check_sizes(conv);
  return conv;
}

}  // namespace samewise::cuda::simulator
