// Describes a convolution to cuDNN's graph API.
#include <cmath>

#include "libraries/conv_selector.hpp"

namespace samewise::cuda {
namespace {

cudnnDataType_t cudnn_type(sw_dtype dtype) {
  switch (dtype) {
    case SW_F16: return CUDNN_DATA_HALF;
    case SW_BF16: return CUDNN_DATA_BFLOAT16;
    case SW_F32: return CUDNN_DATA_FLOAT;
    default: return CUDNN_DATA_DOUBLE;
  }
}

// cuDNN has other names for the same six attributes in each direction.
struct AttributeNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name x, w, y, convolution, alpha, beta;
};

AttributeNames attribute_names(sw_op op) {
  if (op == SW_OP_CONV) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  if (op == SW_OP_CONV_TRANSPOSE) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

class GraphWriter {
 public:
  explicit GraphWriter(const ConvProblem& problem)
      : problem_(problem), sum_type_(problem.dtype == SW_F64 ? SW_F64 : SW_F32) {}

  // The order convolution, addend, bias, activation is the one that precompiled engines match.
  std::optional<std::vector<Descriptor>> write() && {
    const Ints& y = problem_.sizes[conv_y];
    Descriptor value = next_result(!problem_.bias);
    convolve(value);
    if (problem_.addend)
      value = pointwise(CUDNN_POINTWISE_ADD, value, operand(conv_addend, y), false);
    if (problem_.bias) {
      Ints per_channel(y.size(), 1);
      per_channel[1] = y[1];
      value =
          pointwise(CUDNN_POINTWISE_ADD, value, operand(conv_bias, per_channel), !problem_.relu);
    }
    if (problem_.relu) pointwise(CUDNN_POINTWISE_RELU_FWD, value, std::nullopt, true);
    if (!is_supported_) return std::nullopt;
    return std::move(operations_);
  }

 private:
  Descriptor finished(Descriptor& descriptor) {
    is_supported_ = is_supported_ && descriptor.try_to_finalize();
    return descriptor;
  }

  Descriptor tensor(int64_t id, const Ints& sizes, bool is_virtual) {
    const cudnnDataType_t type = cudnn_type(is_virtual ? sum_type_ : problem_.dtype);
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
        .set(CUDNN_ATTR_TENSOR_STRIDES, problem_.strides_of(sizes))
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, library_alignment)
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finalize();
  }

  Descriptor operand(ConvOperand role, const Ints& sizes) { return tensor(role + 1, sizes, false); }

  Descriptor next_result(bool is_last) {
    const Ints& y = problem_.sizes[conv_y];
    return is_last ? operand(conv_y, y) : tensor(++last_virtual_id_, y, true);
  }

  void set_factor(Descriptor& operation, Descriptor::Name name, float factor) const {
    if (sum_type_ == SW_F64) {
      operation.set(name, CUDNN_TYPE_DOUBLE, double{factor});
    } else {
      operation.set(name, CUDNN_TYPE_FLOAT, factor);
    }
  }

  void convolve(const Descriptor& y) {
    Descriptor convolution(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    convolution.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(sum_type_))
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Ints{std::ssize(problem_.pads)})
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem_.pads)
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem_.pads)
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem_.dilations)
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem_.strides);
    const AttributeNames names = attribute_names(problem_.op);
    Descriptor operation(names.operation);
    if (!convolution.try_to_finalize()) {
      is_supported_ = false;
      return;
    }
    operation.refer(names.x, {operand(conv_x, problem_.sizes[conv_x])})
        .refer(names.w, {operand(conv_w, problem_.sizes[conv_w])})
        .refer(names.y, {y})
        .refer(names.convolution, {convolution});
    set_factor(operation, names.alpha, 1);
    set_factor(operation, names.beta, 0);
    operations_.push_back(finished(operation));
  }

  // By default relu may drop a NaN, and clips at the largest finite value. The first attribute is
  // deprecated, but nothing says that engines have stopped reading it.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  void keep_extremes(Descriptor& relu) const {
    relu.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN);
    set_factor(relu, CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, INFINITY);
  }
#pragma GCC diagnostic pop

  Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& first,
                       const std::optional<Descriptor>& second, bool is_last) {
    Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, cudnn_type(sum_type_));
    if (mode == CUDNN_POINTWISE_RELU_FWD) keep_extremes(function);
    Descriptor result = next_result(is_last);
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function.finalize()})
        .refer(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {first})
        .refer(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {result});
    set_factor(operation, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1);
    if (second) {
      operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*second});
      set_factor(operation, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1);
    }
    operations_.push_back(finished(operation));
    return result;
  }

  const ConvProblem& problem_;
  sw_dtype sum_type_;
  int64_t last_virtual_id_ = 100;
  bool is_supported_ = true;
  std::vector<Descriptor> operations_;
};

}  // namespace

std::optional<std::vector<Descriptor>> operations_of(const ConvProblem& problem) {
  return GraphWriter(problem).write();
}

}  // namespace samewise::cuda
