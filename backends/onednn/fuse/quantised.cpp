// Nodes between two quantised tensors, as one step on bytes. All of it is exact, but for products
// of dequantised operands: their integer sums lose less than a sum of floats may.
#include "lower/quantised.hpp"

#include <cmath>

#include "fuse/fuse.hpp"

namespace samewise::onednn {
namespace {

// Nothing that is made of three such scales and some bytes can overflow or become subnormal.
bool is_moderate(float scale) { return scale >= 0x1p-40F && scale <= 0x1p40F; }

// Leaves room for roundings, within the range that ByteRange asks for.
constexpr double largest_quotient = 0x1.8p30;

// The operands of a dequantize, and the views between it and a reader.
struct Dequantised {
  size_t index;
  Node node;
  Nodes views;
};

// Likewise, with one constant scale and zero point.
struct Activation {
  Dequantised source;
  float scale;
  int zero;  // Unsigned.

  View bytes(Plan& plan) const {
    View x = as_unsigned(plan, plan.view_of(source.node.input(0)));
    for (const Node& view : source.views) x = lower_view(plan, view, {x});
    return x;
  }
};

// A quantize, with the clamps before it.
struct Quantiser {
  float scale;
  ByteRange range;
};

// The steps around it only convert.
void claim_last_step(Plan& plan, const Nodes& nodes) {
  Step& step = plan.steps.back();
  step.name = name_of(nodes) + " [bytes]";
  for (const Node& node : nodes) step.nodes.push_back(node.get());
}

// Follows the sole readers of one node's result. If it finds a whole pattern, it adds the group.
class QuantisedMatch {
 public:
  QuantisedMatch(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index)
      : plan_(plan), flow_(flow), grouping_(grouping), members_{index}, first_(flow.node(index)) {}

  // conv or matmul of bytes, [add,] cast, mul, quantize
  void integer_product() {
    const View* w = plan_.constants.view(first_.input(1));
    const View* w_zero = plan_.constants.view(first_.input(3));
    if (w == nullptr || w_zero == nullptr || !is_one_matrix(*w)) return;
    const View* zero = plan_.constants.view(first_.input(2));
    if (first_.input(2).rank != 0 && (zero == nullptr || zero->distinct_count() != 1)) return;
    Requantisation end{.bias = take_per_channel<int32_t>(SW_OP_ADD)};
    if (!take(SW_OP_CAST) || result().dtype != SW_F32 ||
        last().integer("overflow") != SW_OVERFLOW_INFINITY) {
      return;
    }
    end.factors = take_per_channel<float>(SW_OP_MUL);
    const std::optional<Quantiser> quantiser = take_quantiser();
    if (end.factors.empty() || !quantiser || quantiser->scale != 1) return;
    end.range = quantiser->range;
    if (!stays_in_range(end)) return;
    add([node = first_, end](Plan& plan) {
      Views in = plan.operands_of(node);
      in[0] = as_unsigned(plan, in[0]);
      return lower_product(plan, node, in, end);
    });
  }

  // conv or matmul of two dequantised operands, [[add,] quantize]
  void real_product() {
    const std::optional<Activation> x = activation(first_.input(0));
    const std::optional<Dequantised> weights = dequantised(first_.input(1));
    if (!x || !weights || largest_sum() > INT32_MAX) return;
    const Views w = constant_operands(*weights);
    const int64_t axis = is_conv() ? sdk::Layout(first_.text("kernel_layout")).outer
                                   : int64_t{first_.input(1).rank} - 1;
    if (w.empty() || !is_one_matrix(w[0]) || !w[2].varies_only_along({axis})) return;
    const std::vector<float> scales = numbers_along<float>(&w[1], axis);
    if (scales.empty() || !std::ranges::all_of(scales, is_moderate)) return;
    const auto factors_over = [&](double divisor) {
      std::vector<float> factors = scales;
      for (float& factor : factors) factor = static_cast<float>(factor / divisor * x->scale);
      return factors;
    };
    const auto product = [node = first_, x = *x, w = w[0], w_zero = w[2].permuted({axis})](
                             Plan& plan, const Requantisation& end) {
      const View zero = plan.view_of(x.source.node.input(2));
      return lower_product(plan, node, {x.bytes(plan), w, zero, w_zero}, end);
    };
    Requantisation end{.offsets = take_per_channel<float>(SW_OP_ADD)};
    if (const std::optional<Quantiser> quantiser = take_quantiser()) {
      end.factors = factors_over(quantiser->scale);
      for (float& offset : end.offsets) offset /= quantiser->scale;
      end.range = quantiser->range;
    }
    if (!end.factors.empty() && stays_in_range(end)) {
      bypass(x->source);
      add([=](Plan& plan) { return product(plan, end); });
    } else if (flow_.readers(first_.output())[0] != sdk::outside) {
      // A sum that nothing follows must be exact where floats would be, so it is left to them.
      bypass(x->source);
      add_scaled([=](Plan& plan) { return product(plan, {}); }, factors_over(1));
    }
  }

  // add or mul of two dequantised operands, quantize
  void binary() {
    const std::optional<Activation> a = activation(first_.input(0));
    const std::optional<Activation> b = a ? activation(first_.input(1)) : std::nullopt;
    const std::optional<Quantiser> quantiser = b ? take_quantiser() : std::nullopt;
    if (!a || !b || !quantiser) return;
    const bool adds = first_.op() == SW_OP_ADD;
    const double left = 255.0 * a->scale;
    const double right = 255.0 * b->scale;
    if ((adds ? left + right : left * right) / quantiser->scale > largest_quotient) return;
    const ByteArithmetic arithmetic{static_cast<float>(a->zero),
                                    a->scale,
                                    static_cast<float>(b->zero),
                                    b->scale,
                                    quantiser->scale,
                                    quantiser->range};
    bypass(a->source);
    bypass(b->source);
    add([a = *a, b = *b, adds, arithmetic](Plan& plan) {
      const View x = a.bytes(plan);
      return lower_byte_binary(plan, adds ? byte_kernels().add : byte_kernels().multiply,
                               arithmetic, x, b.bytes(plan));
    });
  }

  // max_pool of bytes; or of a dequantised operand, and the quantize that gives its bytes back
  void pool() {
    if (first_.input(0).dtype == SW_I8) {
      if (!flow_.has_op(flow_.producer(first_.input(0)), SW_OP_QUANTIZE)) return;
      return add([node = first_](Plan& plan) {
        return lower_pool(plan, node, {as_unsigned(plan, plan.view_of(node.input(0)))});
      });
    }
    const std::optional<Activation> x = activation(first_.input(0));
    const std::optional<Quantiser> quantiser = x ? take_quantiser() : std::nullopt;
    if (!x || !quantiser || quantiser->scale != x->scale || quantiser->range.zero != x->zero ||
        quantiser->range.low != 0 || quantiser->range.high != 255) {
      return;
    }
    bypass(x->source);
    add([node = first_, x = *x](Plan& plan) { return lower_pool(plan, node, {x.bytes(plan)}); });
  }

 private:
  static View lower_product(Plan& plan, const Node& node, const Views& in,
                            const Requantisation& end) {
    return (node.op() == SW_OP_CONV ? lower_byte_conv : lower_byte_matmul)(plan, node, in, end);
  }

  bool is_conv() const { return first_.op() == SW_OP_CONV; }
  Node last() const { return flow_.node(members_.back()); }
  const sw_value& result() const { return last().output(); }

  bool is_one_matrix(const View& w) const {
    return is_conv() || w.varies_only_along({w.rank() - 2, w.rank() - 1});
  }

  int64_t channel_axis(const sw_value& y) const {
    return is_conv() ? sdk::Layout(first_.text("data_layout")).channel : int64_t{y.rank} - 1;
  }

  double largest_sum() const {
    const Ints w = sdk::shape(first_.input(1));
    const int64_t channels = first_.output().shape[channel_axis(first_.output())];
    const int64_t terms = is_conv() ? sdk::element_count(w) / channels : w.end()[-2];
    return 255.0 * 255.0 * static_cast<double>(terms);
  }

  bool stays_in_range(const Requantisation& end) const {
    for (size_t c = 0; c < end.factors.size(); ++c) {
      const double sum = largest_sum() + (end.bias.empty() ? 0 : std::abs(1.0 * end.bias[c]));
      const double offset = end.offsets.empty() ? 0 : std::abs(end.offsets[c]);
      if (!(sum * std::abs(end.factors[c]) + offset <= largest_quotient)) return false;
    }
    return true;
  }

  // A constant's elements along that axis. Empty if it varies otherwise.
  template <class T>
  std::vector<T> numbers_along(const View* view, int64_t axis) const {
    if (view == nullptr || !view->varies_only_along({axis})) return {};
    const T* first = plan_.constants.hold<T>(*view) + view->offset;
    std::vector<T> numbers(view->shape[axis]);
    for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = first[i * view->strides[axis]];
    return numbers;
  }

  std::optional<float> scalar(const sw_value& value) const {
    const View* view = plan_.constants.view(value);
    return view != nullptr ? plan_.constants.scalar(*view) : std::nullopt;
  }

  // Of a quantize or a dequantize.
  std::optional<std::pair<float, int>> scale_and_zero(const Node& node) const {
    const std::optional<float> scale = scalar(node.input(1));
    const View* view = plan_.constants.view(node.input(2));
    const std::optional<int> zero = view != nullptr ? unsigned_scalar(plan_, *view) : std::nullopt;
    if (!scale || !is_moderate(*scale) || !zero) return std::nullopt;
    return std::pair(*scale, *zero);
  }

  std::optional<Dequantised> dequantised(const sw_value& value) const {
    Nodes views;
    size_t index = flow_.producer(value);
    for (; index != sdk::outside && sdk::is_view(flow_.node(index));
         index = flow_.producer(flow_.node(index).input(0))) {
      views.insert(views.begin(), flow_.node(index));
    }
    if (!flow_.has_op(index, SW_OP_DEQUANTIZE) ||
        sdk::element_size(flow_.node(index).input(0).dtype) != 1) {
      return std::nullopt;
    }
    return Dequantised{index, flow_.node(index), std::move(views)};
  }

  std::optional<Activation> activation(const sw_value& value) const {
    const std::optional<Dequantised> source = dequantised(value);
    const auto parameters = source ? scale_and_zero(source->node) : std::nullopt;
    if (!source || !parameters) return std::nullopt;
    return Activation{*source, parameters->first, parameters->second};
  }

  // The dequantize's three operands as its reader sees them. Empty unless all are constants.
  Views constant_operands(const Dequantised& source) const {
    Views operands;
    for (const sw_value* input : source.node.inputs()) {
      if (plan_.constants.view(*input) == nullptr) return {};
      View operand = *plan_.constants.view(*input);
      for (const Node& view : source.views) {
        const std::optional<View> next = sdk::viewed(view, operand);
        if (!next) return {};
        operand = *next;
      }
      operands.push_back(operand);
    }
    return operands;
  }

  // Takes the sole reader if it has that op, and before it a matmul's reshapes of the rows.
  bool take(sw_op op) {
    for (size_t reader = flow_.sole_reader(result()); grouping_.is_free(reader);
         reader = flow_.sole_reader(result())) {
      const sw_value& y = flow_.node(reader).output();
      const bool keeps_columns = first_.op() == SW_OP_MATMUL &&
                                 flow_.has_op(reader, SW_OP_RESHAPE) && y.rank > 0 &&
                                 sdk::shape(y).back() == sdk::shape(result()).back();
      if (!keeps_columns && !flow_.has_op(reader, op)) break;
      members_.push_back(reader);
      if (!keeps_columns) return true;
    }
    return false;
  }

  // The other operand of a reader with that op, if it is a constant for each channel.
  template <class T>
  std::vector<T> take_per_channel(sw_op op) {
    if (!take(op)) return {};
    const sw_value& other = last().other_input(flow_.node(members_.end()[-2]).output());
    std::vector<T> numbers = numbers_along<T>(plan_.constants.view(other), channel_axis(other));
    if (numbers.empty()) members_.pop_back();
    return numbers;
  }

  // Quantising keeps the order of numbers, so a clamp before it is one of the bytes.
  std::optional<Quantiser> take_quantiser() {
    std::optional<float> low = -INFINITY;
    std::optional<float> high = INFINITY;
    if (take(SW_OP_RELU)) {
      low = 0.0F;
    } else if (take(SW_OP_CLIP)) {
      low = scalar(last().input(1));
      high = scalar(last().input(2));
    }
    if (!low || !high || !(*low <= *high) || !take(SW_OP_QUANTIZE) || !is_elementwise(last())) {
      return std::nullopt;
    }
    const auto parameters = scale_and_zero(last());
    if (!parameters) return std::nullopt;
    const auto [scale, zero] = *parameters;
    const auto quantised = [&](float x) {
      return static_cast<uint8_t>(std::clamp(double{std::nearbyint(x / scale)} + zero, 0.0, 255.0));
    };
    return Quantiser{scale, {static_cast<int16_t>(zero), quantised(*low), quantised(*high)}};
  }

  // In a chain with the dequantize, its operand would never be written. Alone, the dequantize is
  // dropped if nothing else reads it.
  void bypass(const Dequantised& source) { grouping_.add({source.index}, {}); }

  // `lower_bytes` gives the unsigned result.
  void add(std::function<View(Plan&)> lower_bytes) {
    grouping_.add(members_, [lower_bytes = std::move(lower_bytes)](Plan& plan, const Nodes& nodes) {
      const sw_value& y = nodes.back().output();
      const View bytes = lower_bytes(plan);
      claim_last_step(plan, nodes);
      plan.define(y, from_unsigned(plan, plan.reshape(bytes, sdk::shape(y)), y.dtype));
      return true;
    });
  }

  // The first node alone, as integer sums times a factor for each channel.
  void add_scaled(std::function<View(Plan&)> lower_sums, std::vector<float> factors) {
    const auto lower = [lower_sums = std::move(lower_sums), factors = std::move(factors),
                        axis = channel_axis(first_.output())](Plan& plan, const Nodes& nodes) {
      const View sums = lower_sums(plan);
      claim_last_step(plan, nodes);
      Chain chain(plan, sums.shape);
      const View line = plan.constant(SW_F32, factors).broadcast_along({axis}, sums.shape);
      const Term y =
          chain.apply(SW_OP_MUL, {chain.cast(chain.read(sums), SW_F32), chain.read(line)});
      plan.define(nodes[0].output(), chain.write(y, "scale"));
      return true;
    };
    grouping_.add({members_[0]}, lower);
  }

  Plan& plan_;
  const sdk::Dataflow& flow_;
  Grouping& grouping_;
  sdk::Indices members_;
  Node first_;
};

}  // namespace

void group_quantised(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index) {
  const Node node = flow.node(index);
  if (!node.is_any_of({SW_OP_CONV, SW_OP_MATMUL, SW_OP_ADD, SW_OP_MUL, SW_OP_MAX_POOL}) ||
      sdk::element_count(node.input(0)) == 0 || sdk::element_count(node.output()) == 0 ||
      !grouping.is_free(index)) {
    return;
  }
  QuantisedMatch match(plan, flow, grouping, index);
  if (node.op() == SW_OP_MAX_POOL) return match.pool();
  if (node.is_any_of({SW_OP_ADD, SW_OP_MUL})) return match.binary();
  is_float(node.input(0).dtype) ? match.real_product() : match.integer_product();
}

}  // namespace samewise::onednn
