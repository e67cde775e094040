// Attention on 16-bit floats, whole. Core decomposes it for wider ones.
#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

// It leaves room for padding, and for the kernel's 32-bit sums of two sizes.
constexpr int64_t max_elements = 1 << 29;

Ints with_whole_vectors(Ints shape) {
  shape.back() = (shape.back() + vector_width - 1) / vector_width * vector_width;
  return shape;
}

// The term's matrices where they lie now. Heads that a reshape would repeat are read in place.
View matrices_of(Builder& b, Term& term) {
  const std::optional<View> original =
      term.deferred && !term.view ? term.deferred->original() : std::nullopt;
  if (original && original->rank() >= 2 &&
      std::equal(term.shape.end() - 2, term.shape.end(), original->shape.end() - 2)) {
    return *original;
  }
  return b.view(term);
}

// Rows are padded with zeros if they must be.
View in_vectors(Builder& b, Term& term) {
  const int64_t last = std::ssize(term.shape) - 1;
  if (const Ints shape = with_whole_vectors(term.shape); shape != term.shape) {
    View padded = b.allocate(term.dtype(), shape);
    b.write(b.literal(term.dtype(), shape, 0), padded);
    b.write(term, padded.narrowed(last, 0, term.shape[last]));
    return padded;
  }
  const View view = matrices_of(b, term);
  return has_vectors_along(view, view.rank() - 1) && fits_32_bits(view) ? view : b.dense(term);
}

MatrixBatch batch_of(const View& view) {
  const View starts = view.permuted(axis_range(0, view.rank() - 2));
  return {walk32_of(starts), static_cast<int32_t>(view.strides.end()[-2]),
          static_cast<int32_t>(view.strides.back())};
}

bool fits_kernel(const Ints& shape) {
  return !shape.contains(0) && sdk::element_count(with_whole_vectors(shape)) <= max_elements;
}

// The operands are those of the op.
View attend(Builder& b, const std::vector<Term*>& operands, float scale, int64_t causal) {
  const View q = in_vectors(b, *operands[0]);
  const View k = in_vectors(b, *operands[1]);
  const View v = in_vectors(b, *operands[2]);
  Ints shape = q.shape;
  shape.back() = operands[2]->shape.back();
  const int64_t rank = std::ssize(shape);
  // The heads are about to be joined, which then takes no copy.
  const View y = b.allocate(q.dtype, with_whole_vectors(shape),
                            rank == 4 ? Ints{0, 2, 1, 3} : row_major(std::ssize(shape)));
  AttentionArguments task{.q = batch_of(q),
                          .k = batch_of(k),
                          .v = batch_of(v),
                          .y = batch_of(y),
                          .queries = static_cast<int32_t>(shape[rank - 2]),
                          .keys = static_cast<int32_t>(k.shape.end()[-2]),
                          .depth = static_cast<int32_t>(k.shape.back()),
                          .columns = static_cast<int32_t>(v.shape.back()),
                          .scale = scale};
  task.lead = causal == SW_CAUSAL_NONE       ? task.keys
              : causal == SW_CAUSAL_TOP_LEFT ? 0
                                             : task.keys - task.queries;
  task.headroom = headroom_for(task.keys);
  BufferRef bias;
  if (operands.size() == 4) {
    Term& term = *operands[3];
    const View view = fits_32_bits(matrices_of(b, term)) ? matrices_of(b, term) : b.dense(term);
    bias = view;
    task.bias = batch_of(view);
  }
  task.query_tiles = divisor_of((task.queries - 1) / task.tile_queries + 1);
  task.column_tiles = divisor_of((task.columns - 1) / task.tile_columns + 1);
  const int64_t warps =
      product_of(shape, 0, rank - 2) * task.query_tiles.value * task.column_tiles.value;
  const int variant = (q.dtype == SW_BF16 ? 1 : 0) + (2 * task.depth > task.max_depth ? 2 : 0);
  b.launch(task, warps * warp_size, {q, k, v, bias, y}, variant);
  return y.narrowed(rank - 1, 0, shape.back());
}

bool is_plain_cast(const Node& node) {
  return node.op() == SW_OP_CAST && node.integer("overflow") == SW_OVERFLOW_INFINITY &&
         node.integer("rounding") == SW_ROUND_HALF_TO_EVEN;
}

// Whether the value is a cast from that type, or a view of one. Takes the nodes that only the
// match needs.
bool take_widening(const Builder& b, sdk::Match& match, const sw_value* value, sw_dtype dtype) {
  sdk::Match longer = match;
  for (int views = 0; views < 8 && b.flow().producer(*value) != sdk::outside; ++views) {
    const Node node = b.flow().node(b.flow().producer(*value));
    if (!is_plain_cast(node) && !sdk::is_view(node)) return false;
    longer.take_producer(*value, node.op());
    if (longer.is_closed()) match = longer;
    value = &node.input(0);
    if (node.op() == SW_OP_CAST) return value->dtype == dtype;
  }
  return false;
}

// Such a value in its 16-bit type, and in that shape.
View before_widening(Builder& b, const sw_value& value, const Ints& shape) {
  const Node node = b.flow().node(b.flow().producer(value));
  if (node.op() == SW_OP_CAST) return b.reshaped(b.view(b[node.input(0)]), shape);
  if (node.op() == SW_OP_RESHAPE) return before_widening(b, node.input(0), shape);
  const View x = before_widening(b, node.input(0), sdk::shape(node.input(0)));
  return b.reshaped(sdk::viewed(node, x).value(), shape);
}

}  // namespace

bool has_attention_kernel(const Node& node) {
  const auto fits = [](const sw_value* value) { return fits_kernel(shape_of(*value)); };
  return sdk::element_size(node.output().dtype) == 2 &&
         shape_of(node.input(0)).back() <= AttentionArguments::max_depth &&
         std::ranges::all_of(node.inputs(), fits) && fits(&node.output());
}

void lower_attention(Builder& b, const Node& node) {
  std::vector<Term*> operands;
  for (const sw_value* input : node.inputs()) operands.push_back(&b[*input]);
  b.define(node.output(),
           attend(b, operands, static_cast<float>(node.real("scale")), node.integer("causal")));
}

// Only the form that means the same as the op: 16-bit operands are cast to f32, and the result is
// cast back. Nodes in 16 bits would round the scores and the weights, which the kernel does not.
void group_unfused_attention(Builder& b, sdk::Constants& constants, Grouping& grouping,
                             size_t index) {
  const auto found = sdk::match_attention(b.flow(), constants, index);
  if (!found || found->query_factor != 1 || found->key_factor != 1 || found->zeroes_nan ||
      found->masks.size() > 1 || shape_of(*found->q).back() > AttentionArguments::max_depth) {
    return;
  }
  sdk::Match match(b.flow(), constants, found->members);
  const auto cast = match.take_sole_reader(b.flow().node(index).output(), SW_OP_CAST);
  if (!cast || !is_plain_cast(*cast) || !fits_kernel(shape_of(cast->output()))) return;
  const sw_dtype dtype = cast->output().dtype;
  std::vector<const sw_value*> values = {found->q, found->k, found->v};
  for (const auto& mask : found->masks) values.push_back(mask.operand);
  for (const sw_value* value : values) {
    Ints shape = shape_of(*value);
    if (value == found->k) std::swap(shape.back(), shape.end()[-2]);
    if ((dtype != SW_F16 && dtype != SW_BF16) || value->dtype != SW_F32 || !fits_kernel(shape) ||
        !take_widening(b, match, value, dtype)) {
      return;
    }
  }
  grouping.add(match.members(), [&b, values, found = *found, cast = *cast] {
    std::vector<Term*> operands;
    for (const sw_value* value : values) {
      const View view = before_widening(b, *value, found.batched_shape(*value));
      operands.push_back(&b.load(operands.size() == 1 ? view.transposed() : view));
    }
    b.define(cast.output(), attend(b, operands, found.scale, SW_CAUSAL_NONE));
    return true;
  });
}

}  // namespace samewise::cuda
