// Nodes between quantised tensors, as steps on bytes. They change no bit, but for products and
// means of dequantised operands. There the integer sum is exact, and the operands' own roundings
// and its scaling make at most five, which is what the bound of a sum of one term allows.
#include <cmath>

#include "fuse/quantised_match.hpp"

namespace samewise::onednn {
namespace {

// Leaves room for roundings, within what ByteRange asks for.
constexpr double largest_quotient = 0x1.8p30;

View lower_byte_product(Plan& plan, const Node& node, const Views& in, const Requantisation& end) {
  return (node.op() == SW_OP_CONV ? lower_byte_conv : lower_byte_matmul)(plan, node, in, end);
}

bool has_shared_weights(const Node& product, const View& w) {
  return product.op() == SW_OP_CONV || w.varies_only_along({w.rank() - 2, w.rank() - 1});
}

int64_t filter_axis(const Node& product) {
  return product.op() == SW_OP_CONV ? sdk::Layout(product.text("kernel_layout")).outer
                                    : int64_t{product.input(1).rank} - 1;
}

double largest_sum(const Node& product) {
  const Ints w = sdk::shape(product.input(1));
  const int64_t terms =
      product.op() == SW_OP_CONV ? sdk::element_count(w) / w[filter_axis(product)] : w.end()[-2];
  return 255.0 * 255.0 * static_cast<double>(terms);
}

bool stays_in_range(const Node& product, const Requantisation& end) {
  const double terms = largest_sum(product);
  for (size_t c = 0; c < end.factors.size(); ++c) {
    const double sum = terms + (end.bias.empty() ? 0 : std::abs(1.0 * end.bias[c]));
    const double offset = end.offsets.empty() ? 0 : std::abs(end.offsets[c]);
    if (!(sum * std::abs(end.factors[c]) + offset <= largest_quotient)) return false;
  }
  return !end.factors.empty();
}

// A sum that nothing follows must be exact wherever floats would be, so it is left to them.
bool is_followed(const QuantisedMatch& m) {
  const auto readers = m.flow.readers(m.first.output());
  return !readers.empty() && readers[0] != sdk::outside;
}

// conv or matmul of bytes, [add,] cast, mul, quantize
void match_integer_product(QuantisedMatch& m) {
  const Node node = m.first;
  const View* w = m.plan.constants.view(node.input(1));
  const View* zero = m.plan.constants.view(node.input(2));
  const bool has_one_zero = node.input(2).rank == 0 || (zero && zero->distinct_count() == 1);
  if (w == nullptr || !has_shared_weights(node, *w) || !has_one_zero ||
      m.plan.constants.view(node.input(3)) == nullptr) {
    return;
  }
  Requantisation end{.bias = m.take_per_channel<int32_t>(SW_OP_ADD)};
  if (!m.take(SW_OP_CAST) || m.last().output().dtype != SW_F32) return;
  end.factors = m.take_per_channel<float>(SW_OP_MUL);
  const std::optional<Quantiser> quantiser = m.take_quantiser();
  if (!quantiser || quantiser->scale != 1 || !stays_in_range(node, end)) return;
  end.range = quantiser->range;
  m.add([=](Plan& plan) {
    Views in = plan.operands_of(node);
    in[0] = as_unsigned(plan, in[0]);
    return lower_byte_product(plan, node, in, end);
  });
}

// conv or matmul of two dequantised operands, [[add,] quantize]
void match_real_product(QuantisedMatch& m) {
  const Node node = m.first;
  const std::optional<Activation> x = m.activation(node.input(0));
  const std::optional<Dequantised> weights = m.dequantised(node.input(1));
  if (!x || !weights || largest_sum(node) > INT32_MAX || !is_followed(m)) return;
  const Views w = m.constant_operands(*weights);
  const int64_t axis = filter_axis(node);
  if (w.empty() || !has_shared_weights(node, w[0]) || !w[2].varies_only_along({axis})) return;
  const std::vector<float> scales = m.numbers_along<float>(&w[1], axis);
  if (scales.empty() || !std::ranges::all_of(scales, is_moderate)) return;
  const auto factors_over = [&](double divisor) {
    std::vector<float> factors = scales;
    for (float& factor : factors) factor = static_cast<float>(factor / divisor * x->scale);
    return factors;
  };
  const auto ending_with = [&](const Requantisation& end) {
    return [node, x = *x, w = w[0], w_zero = w[2].permuted({axis}), end](Plan& plan) {
      const View zero = plan.view_of(x.source.node.input(2));
      return lower_byte_product(plan, node, {x.bytes(plan), w, zero, w_zero}, end);
    };
  };
  m.bypass(*x);
  Requantisation end{.offsets = m.take_per_channel<float>(SW_OP_ADD)};
  if (const std::optional<Quantiser> quantiser = m.take_quantiser()) {
    end.factors = factors_over(quantiser->scale);
    for (float& offset : end.offsets) offset /= quantiser->scale;
    end.range = quantiser->range;
  }
  if (stays_in_range(node, end)) return m.add(ending_with(end));
  m.add_scaled(ending_with({}), factors_over(1), m.channel_axis(node.output()));
}

// mean of a dequantised operand
void match_mean(QuantisedMatch& m) {
  const Node node = m.first;
  const std::optional<Activation> x = m.activation(node.input(0));
  const int64_t count = sdk::element_count(node.input(0)) / sdk::element_count(node.output());
  if (!x || count > INT32_MAX / 255 || !is_followed(m)) return;
  m.bypass(*x);
  const auto sums = [node, x = *x](Plan& plan) {
    return centred_byte_sums(plan, x.bytes(plan), x.zero, node.ints("axes"));
  };
  m.add_scaled(sums, {static_cast<float>(x->scale / static_cast<double>(count))});
}

// Nothing if a quotient may be too large.
std::optional<ByteArithmetic> arithmetic_of(bool multiplies, const Activation& a, float b_scale,
                                            int b_zero, const Quantiser& y) {
  const double left = 255.0 * a.scale;
  const double right = 255.0 * b_scale;
  if ((multiplies ? left * right : left + right) / y.scale > largest_quotient) return std::nullopt;
  return ByteArithmetic{.multiplies = multiplies,
                        .a_zero = static_cast<float>(a.zero),
                        .a_scale = a.scale,
                        .b_zero = static_cast<float>(b_zero),
                        .b_scale = b_scale,
                        .scale = y.scale,
                        .range = y.range};
}

// add or mul of two dequantised operands, quantize
void match_binary(QuantisedMatch& m) {
  const std::optional<Activation> a = m.activation(m.first.input(0));
  const std::optional<Activation> b = m.activation(m.first.input(1));
  if (!a || !b) return;
  const std::optional<Quantiser> y = m.take_quantiser();
  if (!y) return;
  const auto arithmetic = arithmetic_of(m.first.op() == SW_OP_MUL, *a, b->scale, b->zero, *y);
  if (!arithmetic) return;
  m.bypass(*a);
  m.bypass(*b);
  m.add([a = *a, b = *b, arithmetic = *arithmetic](Plan& plan) {
    const View left = a.bytes(plan);
    return lower_byte_arithmetic(plan, arithmetic, left, b.bytes(plan));
  });
}

// Gives the bytes of quantize(x), as those of x + 0 * x. Null if x is not dequantised.
QuantisedMatch::Lower requantised(QuantisedMatch& m, const sw_value& value, const Quantiser& y) {
  const std::optional<Activation> x = m.activation(value);
  const auto arithmetic = x ? arithmetic_of(false, *x, 0, 0, y) : std::nullopt;
  if (!x || !arithmetic) return nullptr;
  m.bypass(*x);
  return [x = *x, is_same = y.undoes(*x), arithmetic = *arithmetic](Plan& plan) {
    const View bytes = x.bytes(plan);
    return is_same ? bytes : lower_byte_arithmetic(plan, arithmetic, bytes, bytes);
  };
}

// quantize of a dequantised operand
void match_requantise(QuantisedMatch& m) {
  if (!m.dequantised(m.first.input(0))) return;
  const std::optional<Quantiser> y = m.quantiser();
  if (auto lower = y ? requantised(m, m.first.input(0), *y) : nullptr) m.add(std::move(lower));
}

// concat of dequantised operands, quantize
void match_concat(QuantisedMatch& m) {
  const Node node = m.first;
  const std::optional<Quantiser> y = m.take_quantiser();
  if (!y) return;
  std::vector<QuantisedMatch::Lower> parts;
  for (const sw_value* input : node.inputs()) {
    if (sdk::element_count(*input) == 0 || !parts.emplace_back(requantised(m, *input, *y))) return;
  }
  m.add([node, parts](Plan& plan) {
    Views in;
    for (const auto& part : parts) in.push_back(part(plan));
    const Ints order = std::ranges::max(in, {}, &View::distinct_count).order();
    View whole = plan.allocate(SW_U8, result_shape(node), order);
    const int64_t axis = node.integer("axis");
    for (int64_t end = 0; const View& x : in) {
      plan.copy(x, whole.narrowed(axis, std::exchange(end, end + x.shape[axis]), x.shape[axis]));
    }
    return whole;
  });
}

// max_pool of signed bytes; or of a dequantised operand, and the quantize that gives them back
void match_max_pool(QuantisedMatch& m) {
  const Node node = m.first;
  if (node.input(0).dtype == SW_I8 &&
      m.flow.has_op(m.flow.producer(node.input(0)), SW_OP_QUANTIZE)) {
    return m.add([node](Plan& plan) {
      return lower_pool(plan, node, {as_unsigned(plan, plan.view_of(node.input(0)))});
    });
  }
  const std::optional<Activation> x = m.activation(node.input(0));
  const std::optional<Quantiser> y = m.take_quantiser();
  if (!x || !y || !y->undoes(*x)) return;
  m.bypass(*x);
  m.add([node, x = *x](Plan& plan) { return lower_pool(plan, node, {x.bytes(plan)}); });
}

void match_product(QuantisedMatch& m) {
  is_float(m.first.input(0).dtype) ? match_real_product(m) : match_integer_product(m);
}

using Pattern = void (*)(QuantisedMatch&);

Pattern quantised_pattern_of(sw_op op) {
  switch (op) {
    case SW_OP_CONV:
    case SW_OP_MATMUL: return match_product;
    case SW_OP_ADD:
    case SW_OP_MUL: return match_binary;
    case SW_OP_MEAN: return match_mean;
    case SW_OP_QUANTIZE: return match_requantise;
    case SW_OP_CONCAT: return match_concat;
    case SW_OP_MAX_POOL: return match_max_pool;
    default: return nullptr;
  }
}

}  // namespace

void group_quantised(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index) {
  const Node node = flow.node(index);
  const Pattern pattern = quantised_pattern_of(node.op());
  if (pattern == nullptr || !grouping.is_free(index) || sdk::element_count(node.input(0)) == 0 ||
      sdk::element_count(node.output()) == 0) {
    return;
  }
  QuantisedMatch match(plan, flow, grouping, index);
  pattern(match);
}

}  // namespace samewise::onednn
