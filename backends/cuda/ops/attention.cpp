// Attention whole: the ops, and the nodes that the SDK's matcher finds.
#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

// It leaves room for padding, and for the kernels' 32-bit sums of two sizes.
constexpr int64_t max_elements = 1 << 29;
constexpr int tensor_core_major = 8;  // The compute capability that their kernel needs.

Ints with_whole_vectors(Ints shape) {
  shape.back() = rounded_up(shape.back(), vector_width);
  return shape;
}

// The term's matrices where they lie now. Heads that a reshape would repeat are read in place.
View matrices_of(Builder& b, Term& term) {
  const std::optional<View> original =
      term.deferred && !term.view ? term.deferred->original() : std::nullopt;
  const bool keeps_matrices =
      original && original->rank() >= 2 &&
      std::equal(term.shape.end() - 2, term.shape.end(), original->shape.end() - 2);
  const View view = keeps_matrices ? *original : b.view(term);
  return fits_32_bits(view) ? view : b.dense(term);
}

// Rows are padded with zeros if they must be.
View in_vectors(Builder& b, Term& term) {
  const int64_t last = std::ssize(term.shape) - 1;
  if (const Ints shape = with_whole_vectors(term.shape); shape != term.shape) {
    View padded = b.allocate(term.dtype(), shape);
    b.assemble({{&b.literal(term.dtype(), shape, 0), padded},
                {&term, padded.narrowed(last, 0, term.shape[last])}});
    return padded;
  }
  const View view = matrices_of(b, term);
  return has_vectors_along(view, view.rank() - 1) ? view : b.dense(term);
}

// Each of the view's matrices serves as many neighbouring ones of the batch as it takes.
MatrixBatch batch_of(const View& view, int64_t batch) {
  View starts = view.permuted(axis_range(0, view.rank() - 2));
  starts.shape.push_back(batch / starts.count());
  starts.strides.push_back(0);
  return {walk32_of(starts), static_cast<int32_t>(view.strides.end()[-2]),
          static_cast<int32_t>(view.strides.back())};
}

bool fits_kernels(const Ints& shape) {
  return !shape.contains(0) && sdk::element_count(with_whole_vectors(shape)) <= max_elements;
}

// Past that depth, each tile of the result's columns would compute too many scores again. With
// tensor cores for f32, cuBLAS is faster on all but a few queries.
bool suits_kernels(sw_dtype dtype, const Ints& q, const Ints& v, sw_allow allow) {
  const bool is_looser = dtype == SW_F32 && (allow & (SW_ALLOW_TF32 | SW_ALLOW_BF16)) != 0;
  return widens_to_f32(dtype) &&
         std::max(q.back(), v.back()) <= TokenAttentionArguments::max_depth &&
         (!is_looser || q.end()[-2] <= TokenAttentionArguments::max_queries);
}

struct Attention {
  Term *q, *k, *v;
  std::vector<Term*> masks = {};
  Term* lengths = nullptr;
  // All but the sizes and the places.
  AttentionTask task = {.causal = SW_CAUSAL_NONE,
                        .window = AttentionTask::no_window,
                        .query_factor = 1,
                        .key_factor = 1};
};

Kernel kernel_for(const Builder& b, const Attention& a) {
  if (a.q->shape.end()[-2] <= TokenAttentionArguments::max_queries) return Kernel::token_attention;
  const bool has_tensor_cores = a.q->dtype() != SW_F32 && b.target().major >= tensor_core_major &&
                                a.q->shape.back() <= AttentionArguments::max_depth;
  return has_tensor_cores ? Kernel::attention : Kernel::tiled_attention;
}

void launch_attention(Builder& b, Kernel kernel, AttentionTask task, sw_dtype dtype, int64_t batch,
                      const std::vector<BufferRef>& operands) {
  const auto tiles = [&](int32_t queries, int32_t columns) {
    task.query_tiles = divisor_of((task.queries - 1) / queries + 1);
    task.column_tiles = divisor_of((task.columns - 1) / columns + 1);
    return batch * task.query_tiles.value * task.column_tiles.value;
  };
  if (kernel == Kernel::token_attention) {
    const int64_t blocks = tiles(1, task.columns);
    // Fewer lanes would make too many teams to join.
    const uint32_t lanes = std::max({8, task.depth / vector_width, task.columns / vector_width});
    const auto lane_bits = static_cast<uint32_t>(std::bit_width(lanes - 1));
    b.launch(TokenAttentionArguments{task, lane_bits}, blocks * threads_per_block, operands,
             variant_of(dtype, 0));
  } else if (kernel == Kernel::tiled_attention) {
    const int64_t blocks = tiles(TiledAttentionArguments::tile, TiledAttentionArguments::tile);
    b.launch(TiledAttentionArguments{task}, blocks * threads_per_block, operands,
             variant_of(dtype, 0));
  } else {
    const int64_t warps = tiles(AttentionArguments::tile_queries, AttentionArguments::tile_columns);
    const int variant =
        (dtype == SW_BF16 ? 1 : 0) + (2 * task.depth > AttentionArguments::max_depth ? 2 : 0);
    b.launch(AttentionArguments{task}, warps * warp_size, operands, variant);
  }
}

View attend(Builder& b, const Attention& a) {
  const Kernel kernel = kernel_for(b, a);
  const auto read = kernel == Kernel::tiled_attention ? matrices_of : in_vectors;
  const View q = read(b, *a.q);
  const View k = read(b, *a.k);
  const View v = read(b, *a.v);
  Ints shape = a.q->shape;
  shape.back() = v.shape.back();
  const int64_t rank = std::ssize(shape);
  const int64_t batch = product_of(shape, 0, rank - 2);
  // The heads are about to be joined, which then takes no copy.
  const View y = b.allocate(q.dtype, shape, rank == 4 ? Ints{0, 2, 1, 3} : row_major(rank));
  AttentionTask task = a.task;
  task.q = batch_of(q, batch);
  task.k = batch_of(k, batch);
  task.v = batch_of(v, batch);
  task.y = batch_of(y, batch);
  task.heads = divisor_of(shape[1]);
  task.queries = static_cast<int32_t>(shape[rank - 2]);
  task.keys = static_cast<int32_t>(k.shape.end()[-2]);
  task.depth = static_cast<int32_t>(k.shape.back());
  task.columns = static_cast<int32_t>(v.shape.back());
  task.headroom = headroom_for(task.keys);
  std::vector<BufferRef> operands = {q, k, v, y, {}};
  if (a.lengths != nullptr) operands[attention_lengths] = b.dense(*a.lengths);
  for (Term* mask : a.masks) {
    const View view = matrices_of(b, *mask);
    operands.emplace_back(view);
    task.masks[task.mask_count++].places = batch_of(view, batch);
  }
  launch_attention(b, kernel, task, q.dtype, batch, operands);
  return y.narrowed(rank - 1, 0, a.v->shape.back());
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

std::vector<const sw_value*> operands_of(const sdk::UnfusedAttention& found) {
  std::vector<const sw_value*> values = {found.q, found.k, found.v};
  for (const auto& mask : found.masks) values.push_back(mask.operand);
  return values;
}

// The cast of the result, if the nodes mean the same as the op in 16 bits: its operands are cast to
// f32, and the result is cast back. The match then has the casts too.
std::optional<Node> take_casts(const Builder& b, sdk::Match& match,
                               const sdk::UnfusedAttention& found, const sw_value& result) {
  if (found.query_factor != 1 || found.key_factor != 1 || found.zeroes_nan ||
      found.masks.size() > 1)
    return std::nullopt;
  sdk::Match longer = match;
  const auto cast = longer.take_sole_reader(result, SW_OP_CAST);
  if (!cast || !is_plain_cast(*cast)) return std::nullopt;
  const sw_dtype dtype = cast->output().dtype;
  if (dtype != SW_F16 && dtype != SW_BF16) return std::nullopt;
  for (const sw_value* value : operands_of(found)) {
    if (value->dtype != SW_F32 || !take_widening(b, longer, value, dtype)) return std::nullopt;
  }
  match = longer;
  return cast;
}

View attend_unfused(Builder& b, const sdk::UnfusedAttention& found, bool is_widened) {
  const auto read = [&](const sw_value* value) {
    const Ints shape = found.batched_shape(*value);
    return is_widened ? before_widening(b, *value, shape) : b.reshaped(b.view(b[*value]), shape);
  };
  Attention a{&b.load(read(found.q)), &b.load(read(found.k).transposed()), &b.load(read(found.v))};
  a.task.query_factor = found.query_factor;
  a.task.key_factor = found.key_factor;
  a.task.scale = found.scale;
  a.task.zeroes_nan = found.zeroes_nan;
  static_assert(sdk::UnfusedAttention::max_masks <= AttentionTask::max_masks);
  for (const auto& mask : found.masks) {
    a.task.masks[a.masks.size()] = {{}, mask.operand->dtype == SW_BOOL, mask.hides_if, mask.filler};
    a.masks.push_back(&b.load(read(mask.operand)));
  }
  return attend(b, a);
}

}  // namespace

bool has_attention_kernel(const Node& node, sw_allow allow) {
  const auto fits = [](const sw_value* value) { return fits_kernels(shape_of(*value)); };
  // A cache's decomposition would go through all of its capacity.
  return suits_kernels(node.output().dtype, shape_of(node.input(0)), shape_of(node.input(2)),
                       node.op() == SW_OP_ATTENTION ? allow : 0) &&
         std::ranges::all_of(node.inputs(), fits) && fits(&node.output());
}

void lower_attention(Builder& b, const Node& node) {
  Attention a{&b[node.input(0)], &b[node.input(1)], &b[node.input(2)]};
  a.task.scale = static_cast<float>(node.real("scale"));
  a.task.causal = static_cast<int32_t>(node.integer("causal"));
  if (node.op() == SW_OP_CACHE_ATTENTION) {
    a.lengths = &b[node.input(3)];
    const int64_t window = node.integer("window");
    if (window > 0 && window < a.task.window) a.task.window = static_cast<int32_t>(window);
  } else if (node.inputs().size() == 4) {
    a.masks = {&b[node.input(3)]};
  }
  b.define(node.output(), attend(b, a));
}

// Nodes in 16 bits would round the scores and the weights, which no kernel does.
void group_unfused_attention(Builder& b, sdk::Constants& constants, Grouping& grouping,
                             size_t index) {
  const auto found = sdk::match_attention(b.flow(), constants, index);
  if (!found || !std::isfinite(found->query_factor) || !std::isfinite(found->key_factor)) return;
  const sw_value* result = &b.flow().node(index).output();
  sdk::Match match(b.flow(), constants, found->members);
  const std::optional<Node> cast = take_casts(b, match, *found, *result);
  if (cast) result = &cast->output();
  const auto fits = [&](const sw_value* value) {
    Ints shape = shape_of(*value);
    if (value == found->k) std::swap(shape.back(), shape.end()[-2]);
    return fits_kernels(shape);
  };
  if (!suits_kernels(result->dtype, shape_of(*found->q), shape_of(*found->v), b.allow()) ||
      !fits(result) || !std::ranges::all_of(operands_of(*found), fits)) {
    return;
  }
  grouping.add(match.members(), [&b, found = *found, result, is_widened = cast.has_value()] {
    b.define(*result, attend_unfused(b, found, is_widened));
    return true;
  });
}

}  // namespace samewise::cuda
