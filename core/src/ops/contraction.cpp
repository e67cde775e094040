#include <algorithm>

#include "ops/layout.hpp"
#include "ops/vocabulary.hpp"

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
      throw DetailedError(join(
          problem, "\n  input   ", shape_text(x), "  read as ", data.letters, "\n  kernel  ",
          shape_text(w),
          std::string(std::max(shape_text(x).size(), shape_text(w).size()) - shape_text(w).size(),
                      ' '),
          "  read as ", kernel.letters, ", ", windows.padding_text(),
          groups > 1 ? join(", ", groups, " groups") : "",
          layout_may_be_wrong ? other_layout_hint(data, x, windows) : ""));
    };
    if (any_negative(sizes)) refuse(join("the output would be ", shape_text(y)), true);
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

AttributeDef result_type(bool with_integers) {
  if (!with_integers) {
    return type_attribute("result_type", "The operands' type, or f32 for a 16-bit one.", floats());
  }
  return type_attribute("result_type",
                        "The operands' type, or f32 for a 16-bit one; i32 for integers.",
                        floats() + Dtypes{SW_I32});
}

std::vector<AttributeDef> conv_attributes(const std::vector<AttributeDef>& own) {
  std::vector<AttributeDef> list = {
      data_layout_attribute("data_layout"),
      {"kernel_layout", SW_ATTRIBUTE_STRING,
       "The axes of w, such as OIHW or HWIO. O counts all filters; I the channels of one group."}};
  for (AttributeDef& attribute : window_attributes()) list.push_back(std::move(attribute));
  list.push_back(int_attribute("groups", "Channels and filters split into this many runs."));
  list.push_back(flag_attribute("flip", "false is correlation; true reverses the taps."));
  list.insert(list.end(), own.begin(), own.end());
  return list;
}

}  // namespace

OpDefs contraction_ops() {
  const Dtypes with_bytes = Dtypes{SW_I8, SW_U8} + floats();
  return {
      {.op = SW_OP_MATMUL,
       .name = "matmul",
       .signature = "(a: [..., M, K], b: [..., K, N], a_zero?, b_zero?) -> [..., M, N]",
       .meaning = "Matrix products over equal batch axes. K = 0 gives zeros. Integers are u8 or "
                  "i8 on each side, and come with zero points of their own types (a scalar or "
                  "[M]; a scalar or [N]), which are subtracted first; the sum is exact, and "
                  "wraps in i32.",
       .operands = {2, 4},
       .dtypes = with_bytes,
       .attributes = {result_type(true)},
       .accuracy = SW_ACCURACY_SUM,
       .check = check_matmul},
      {.op = SW_OP_CONV,
       .name = "conv",
       .signature = "(x, w, x_zero?, w_zero?) -> y",
       .meaning = "y[o] sums x[o * stride - pad_low + k * dilation] * w[k] over the taps k and "
                  "the group's channels. A spatial size is floor((input + pads - span) / stride) "
                  "+ 1, which may be 0. Padding may be skipped, or multiplied as zero. Integers "
                  "are as in `matmul`, with a scalar x_zero and a scalar or [O] w_zero; padding "
                  "adds nothing.",
       .operands = {2, 4},
       .dtypes = with_bytes,
       .attributes = conv_attributes({result_type(true)}),
       .accuracy = SW_ACCURACY_SUM,
       .check = check_conv},
      {.op = SW_OP_CONV_TRANSPOSE,
       .name = "conv_transpose",
       .signature = "(dy, w) -> dx",
       .meaning = "The gradient, for x, of `conv` with the same w and attributes. So dy has O "
                  "channels, and the result has I * groups. The gaps that strides leave count as "
                  "padding.",
       .operands = {2},
       .dtypes = floats(),
       .attributes = conv_attributes(
           {ints_attribute("output_size", "The result's spatial sizes; `conv` maps them to dy's."),
            result_type(false)}),
       .accuracy = SW_ACCURACY_SUM,
       .check = check_conv_transpose},
      {.op = SW_OP_CONV_WEIGHT_GRAD,
       .name = "conv_weight_grad",
       .signature = "(x, dy) -> dw",
       .meaning = "The gradient, for w, of `conv` with the same x and attributes. Both operands "
                  "are in the data layout, and the result is in the kernel layout.",
       .operands = {2},
       .dtypes = floats(),
       .attributes = conv_attributes(
           {ints_attribute("kernel_size", "The result's spatial sizes."), result_type(false)}),
       .accuracy = SW_ACCURACY_SUM,
       .check = check_conv_weight_grad},
  };
}

}  // namespace samewise::core
