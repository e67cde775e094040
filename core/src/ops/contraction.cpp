// Matmul and the three convolutions.
#include <algorithm>

#include "ops/family.hpp"
#include "ops/layout.hpp"

namespace samewise::core {
namespace {

// A zero point is a scalar, or has one entry for each of `count` rows, columns or filters.
void check_zero_point(const Call& call, size_t of, std::string_view role, int64_t count) {
  call.need_dtype(of + 2, role, {call.operands[of].dtype});
  const Ints& shape = call.operands[of + 2].shape;
  if (!shape.empty() && shape != Ints{count}) {
    invalid(role, " must be a scalar, or a vector of ", count);
  }
}

sw_dtype contracted_dtype(const Call& call) {
  if (is_float(call.operands[0].dtype)) {
    call.need_operands(2, "floats");
    same_type(call);
    return call.sum_type();
  }
  call.need_operands(4, "8-bit integers, which have zero points");
  call.need_dtype(1, "the second operand", {SW_I8, SW_U8});
  if (call.dtype("result_type") != SW_I32) invalid("\"result_type\" must be i32 for integers");
  return SW_I32;
}

Types check_matmul(const Call& call) {
  const sw_dtype dtype = contracted_dtype(call);
  const Ints& a = call.operands[0].shape;
  const Ints& b = call.operands[1].shape;
  if (a.size() < 2 || a.size() != b.size() || !std::equal(a.begin(), a.end() - 2, b.begin())) {
    invalid("a and b must have one rank, of at least 2, and the same batch axes");
  }
  if (a.back() != b.end()[-2]) {
    invalid("a has ", a.back(), " columns, but b has ", b.end()[-2], " rows");
  }
  if (dtype == SW_I32) {
    check_zero_point(call, 0, "a_zero", a.end()[-2]);
    check_zero_point(call, 1, "b_zero", b.back());
  }
  Ints shape = a;
  shape.back() = b.back();
  return {{dtype, shape}};
}

// The forward convolution, which each of the three ops is or differentiates.
struct Convolution {
  Layout data;
  Layout kernel;
  int64_t groups;

  explicit Convolution(const Call& call)
      : data(Layout::of(call, "data_layout", 0)),
        kernel(Layout::of(call, "kernel_layout", 1, "OI")),
        groups(call.at_least("groups", 1)) {
    if (data.spatial.size() != kernel.spatial.size()) {
      invalid("the layouts ", data.letters, " and ", kernel.letters, " differ in rank");
    }
  }

  Ints output(const Call& call, const Ints& x, const Ints& w) const {
    const Windows windows = Windows::of(call, kernel.spatial_sizes(w));
    const Ints sizes = windows.output_sizes(data.spatial_sizes(x));
    const Ints y = data.shape(x[data.outer], w[kernel.outer], sizes);
    const auto refuse = [&](const std::string& problem, bool layout_may_be_wrong) {
      std::string w_text = shape_text(w);
      w_text.resize(std::max(w_text.size(), shape_text(x).size()), ' ');
      throw DetailedError(join(problem, "\n  input   ", shape_text(x), "  read as ", data.letters,
                               "\n  kernel  ", w_text, "  read as ", kernel.letters, ", ",
                               windows.padding_text(),
                               groups > 1 ? join(", ", groups, " groups") : "",
                               layout_may_be_wrong ? other_layout_hint(data, x, windows) : ""));
    };
    if (std::ranges::min(sizes) < 0) refuse(join("the output would be ", shape_text(y)), true);
    const int64_t wanted = checked_mul(w[kernel.channel], groups);
    if (x[data.channel] != wanted) {
      refuse(join("the input has ", x[data.channel], " channels, but the kernel takes ", wanted),
             (data.channel == 1 ? x.back() : x[1]) == wanted);
    }
    if (w[kernel.outer] % groups != 0) {
      refuse(join(w[kernel.outer], " filters do not split into ", groups, " groups"), false);
    }
    return y;
  }

  void need_output(const Call& call, const Ints& x, const Ints& w, size_t operand) const {
    const Ints y = output(call, x, w);
    if (y != call.operands[operand].shape) {
      invalid("the convolution of ", shape_text(x), " with ", shape_text(w), " gives ",
              shape_text(y), ", so operand ", operand, " must have that shape");
    }
  }
};

Types check_conv(const Call& call) {
  const sw_dtype dtype = contracted_dtype(call);
  const Convolution conv(call);
  const Ints& w = call.operands[1].shape;
  if (dtype == SW_I32) {
    call.need_type(2, "x_zero", {call.operands[0].dtype, {}});
    check_zero_point(call, 1, "w_zero", w[conv.kernel.outer]);
  }
  return {{dtype, conv.output(call, call.operands[0].shape, w)}};
}

Types check_conv_transpose(const Call& call) {
  const sw_dtype dtype = contracted_dtype(call);
  const Convolution conv(call);
  const Ints& w = call.operands[1].shape;
  const Ints x = conv.data.shape(call.operands[0].shape[conv.data.outer],
                                 checked_mul(w[conv.kernel.channel], conv.groups),
                                 call.sized("output_size", std::ssize(conv.data.spatial), 0));
  conv.need_output(call, x, w, 0);
  return {{dtype, x}};
}

Types check_conv_weight_grad(const Call& call) {
  const sw_dtype dtype = contracted_dtype(call);
  const Convolution conv(call);
  const Ints& x = call.operands[0].shape;
  const Ints w = conv.kernel.shape(call.operands[1].shape[conv.data.channel],
                                   x[conv.data.channel] / conv.groups,
                                   call.sized("kernel_size", std::ssize(conv.data.spatial), 1));
  conv.need_output(call, x, w, 1);
  return {{dtype, w}};
}

// A sum of 16-bit operands may have an f32 result. Its gradient is not narrowed to meet them.
Term in_seed_type(Backward& b, size_t operand) {
  return cast(b.operand(operand), b.result().dtype());
}

void matmul_gradient(Backward& b) {
  if (b.wants(0)) b.give(0, matmul(b.seed(), matrix_transpose(in_seed_type(b, 1))));
  if (b.wants(1)) b.give(1, matmul(matrix_transpose(in_seed_type(b, 0)), b.seed()));
}

// Gives an operand its gradient: another of the three convolutions, with the node's geometry.
void give_conv(Backward& b, size_t operand, sw_op op, const Term& first, const Term& second) {
  std::vector<Attribute> attributes = b.list;
  std::erase_if(attributes, [](const Attribute& a) { return a.name.ends_with("_size"); });
  const Ints& shape = b.operand(operand).shape();
  if (op == SW_OP_CONV_TRANSPOSE) {
    attributes.push_back({"output_size", Layout::parse(b, "data_layout").spatial_sizes(shape)});
  } else if (op == SW_OP_CONV_WEIGHT_GRAD) {
    attributes.push_back(
        {"kernel_size", Layout::parse(b, "kernel_layout", "OI").spatial_sizes(shape)});
  }
  b.give(operand, b.add(op, {first, second}, std::move(attributes)));
}

// The weights come first: that is the last use of x, whose memory dx can then take.
void conv_gradient(Backward& b) {
  if (b.wants(1)) give_conv(b, 1, SW_OP_CONV_WEIGHT_GRAD, in_seed_type(b, 0), b.seed());
  if (b.wants(0)) give_conv(b, 0, SW_OP_CONV_TRANSPOSE, b.seed(), in_seed_type(b, 1));
}

void conv_transpose_gradient(Backward& b) {
  if (b.wants(1)) give_conv(b, 1, SW_OP_CONV_WEIGHT_GRAD, b.seed(), in_seed_type(b, 0));
  if (b.wants(0)) give_conv(b, 0, SW_OP_CONV, b.seed(), in_seed_type(b, 1));
}

void conv_weight_grad_gradient(Backward& b) {
  if (b.wants(0)) give_conv(b, 0, SW_OP_CONV_TRANSPOSE, in_seed_type(b, 1), b.seed());
  if (b.wants(1)) give_conv(b, 1, SW_OP_CONV, in_seed_type(b, 0), b.seed());
}

// Batch axes pass, and so do the rows of a and the columns of b.
AxisFlow matmul_axes(const AxisQuery& q) {
  const int64_t rows = std::ssize(q.node.shape(0)) - 2;
  if (q.node.operands.size() != 2) return {};
  if (q.axis < rows) return same_axis(q);
  if (q.operand == 0) return only_if(q.axis == rows, q.first_to(q.axis));
  return only_if(q.axis > rows, {{SW_NO_AXIS, q.axis}, {q.axis}});
}

double matmul_cost(const Node& node) {
  return count_of(node.results[0]) * static_cast<double>(node.shape(0).back());
}

// Each element of the forward result y takes one multiply-add for each weight of its filter. Y and
// W are their places among the two operands and the result.
template <size_t Y, size_t W>
double conv_cost(const Node& node) {
  const Value* const values[] = {node.operands[0], node.operands[1], node.results[0]};
  const int64_t filters = values[W]->shape[node.attrs.text("kernel_layout").find('O')];
  return filters == 0 ? 0
                      : count_of(values[Y]) * count_of(values[W]) / static_cast<double>(filters);
}

std::vector<AttributeDef> conv_attributes(const std::vector<AttributeDef>& own) {
  const AttributeDef kernel_layout{
      "kernel_layout", SW_ATTRIBUTE_STRING,
      "The axes of w, such as OIHW or HWIO. O counts all filters; I the channels of one group."};
  return std::vector{data_layout_attribute("data_layout"), kernel_layout} + window_attributes() +
         std::vector{int_attribute("groups", "Channels and filters split into this many runs."),
                     flag_attribute("flip", "false is correlation; true reverses the taps.")} +
         own;
}

}  // namespace

OpDefs contraction_ops() {
  const Dtypes with_bytes = Dtypes{SW_I8, SW_U8} + floats();
  const AttributeDef float_result =
      type_attribute("result_type", "The operands' type, or f32 for a 16-bit one.", floats());
  const AttributeDef any_result = type_attribute(
      "result_type", "The operands' type, or f32 for a 16-bit one; i32 for integers.",
      floats() + Dtypes{SW_I32});
  return {
      {.id = {SW_OP_MATMUL, "matmul", Since{1}},
       .signature = {"(a: [..., M, K], b: [..., K, N], a_zero?, b_zero?) -> [..., M, N]", 2, 4},
       .meaning = "Matrix products over equal batch axes. K = 0 gives zeros. Integers are u8 or "
                  "i8 on each side, and come with zero points of their own types (a scalar or "
                  "[M]; a scalar or [N]), which are subtracted first; the sum is exact, and "
                  "wraps in i32.",
       .dtypes = with_bytes,
       .attributes = {any_result},
       .accuracy = any_sum_order,
       .check = check_matmul,
       .kind = primitive,
       .gradient = matmul_gradient,
       .axes = matmul_axes,
       .cost = {matmul_cost}},
      {.id = {SW_OP_CONV, "conv", Since{1}},
       .signature = {"(x, w, x_zero?, w_zero?) -> y", 2, 4},
       .meaning = "y[o] sums x[o * stride - pad_low + k * dilation] * w[k] over the taps k and "
                  "the group's channels. A spatial size is floor((input + pads - span) / stride) "
                  "+ 1, which may be 0. Padding may be skipped, or multiplied as zero. Integers "
                  "are as in `matmul`, with a scalar x_zero and a scalar or [O] w_zero; padding "
                  "adds nothing.",
       .dtypes = with_bytes,
       .attributes = conv_attributes({any_result}),
       .accuracy = any_sum_order,
       .check = check_conv,
       .kind = primitive,
       .gradient = conv_gradient,
       .axes = sample_axis,
       .cost = {conv_cost<2, 1>}},
      {.id = {SW_OP_CONV_TRANSPOSE, "conv_transpose", Since{1}},
       .signature = {"(dy, w) -> dx", 2},
       .meaning = "The gradient, for x, of `conv` with the same w and attributes. So dy has O "
                  "channels, and the result has I * groups. The gaps that strides leave count as "
                  "padding.",
       .dtypes = floats(),
       .attributes = conv_attributes(
           {ints_attribute("output_size", "The result's spatial sizes; `conv` maps them to dy's."),
            float_result}),
       .accuracy = any_sum_order,
       .check = check_conv_transpose,
       .kind = primitive,
       .gradient = conv_transpose_gradient,
       .axes = sample_axis,
       .cost = {conv_cost<0, 1>}},
      {.id = {SW_OP_CONV_WEIGHT_GRAD, "conv_weight_grad", Since{1}},
       .signature = {"(x, dy) -> dw", 2},
       .meaning = "The gradient, for w, of `conv` with the same x and attributes. Both operands "
                  "are in the data layout, and the result is in the kernel layout.",
       .dtypes = floats(),
       .attributes = conv_attributes(
           {ints_attribute("kernel_size", "The result's spatial sizes."), float_result}),
       .accuracy = any_sum_order,
       .check = check_conv_weight_grad,
       .kind = primitive,
       .gradient = conv_weight_grad_gradient,
       .axes = no_axis_passes,
       .cost = {conv_cost<1, 2>}},
  };
}

}  // namespace samewise::core
