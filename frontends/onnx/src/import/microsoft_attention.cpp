// ONNX Runtime's attention ops, in the domain com.microsoft.
#include <cmath>

#include "import/families.hpp"
#include "import/heads.hpp"
#include "import/quantised.hpp"

namespace samewise::onnx {
namespace {

// Which keys a mask lets each query see. It holds flags, or each sample's end and perhaps start.
Value unmasked_keys(const Value& mask, const Shape& scores) {
  const int64_t batch = scores[0];
  if (mask.rank() == 2) return expand_dims(mask, {1, 2}) > 0;
  if (mask.rank() == 3) return expand_dims(mask, 1) > 0;
  if (mask.shape() != Shape{batch} && mask.shape() != Shape{checked_mul(batch, 2)}) {
    unsupported("a mask of shape {} is not supported", list_text(mask.shape()));
  }
  const auto limits = [&](int64_t first) {
    return reshape(cast(slice(mask, 0, first, batch), SW_I64), {batch, 1, 1, 1});
  };
  const Value key = positions(mask.graph(), scores[3]);
  return size_of(mask, 0) == batch ? key < limits(0) : (key < limits(0)) & (key >= limits(batch));
}

void read_scale(Call& call, Attention& attention) {
  if (call.real("scale", 0) != 0) attention.scale = call.real("scale");
}

// `past` is the count of cached keys. The mask and the bias may be empty.
void read_masks(Call& call, Attention& attention, int64_t past, const Value& mask,
                const Value& bias) {
  read_scale(call, attention);
  if (call.flag("unidirectional") && size_of(attention.q, 2) > 1) attention.lead = past;
  const double penalty = call.real("mask_filter_value", -10000);
  // In a 16-bit type the penalty must stay finite, or a row that is all masked would give NaN.
  const double lowest = attention.q.dtype() == SW_F16 ? -65504 : -3.38e38;
  if (mask) {
    attention.hide_unless(unmasked_keys(mask, attention.scores_shape()),
                          std::isinf(penalty) ? penalty : std::max(penalty, lowest));
  }
  if (bias) attention.add_bias(bias);
}

// Self-attention over the queries, keys and values that lie side by side in `projected`.
Values attend_to_projection(Call& call, const Value& projected, const Value& mask,
                            const Value& past, const Value& bias) {
  call.require_integer("do_rotary", 0);
  call.require_integer("past_present_share_buffer", 0);
  call.ignore("rotary_embedding_dim");
  const int64_t total = size_of(projected, -1);
  const Ints widths = call.ints("qkv_hidden_sizes", Ints(3, total / 3));
  if (widths.size() != 3 || checked_add(checked_add(widths[0], widths[1]), widths[2]) != total) {
    invalid("{} columns of weights do not split as {}", total, list_text(widths));
  }
  const auto part = [&](int64_t start, int64_t width) {
    return split_heads(slice(projected, -1, start, width), call.integer("num_heads"),
                       "a projection");
  };
  Attention attention{part(0, widths[0]), part(widths[0], widths[1]),
                      part(widths[0] + widths[1], widths[2])};
  if (past) with_shape(past, {2, -1, -1, -1, -1}, "the past");
  Value present;
  if (call.true_length()) {
    with_shape(past,
               {2, size_of(attention.k, 0), size_of(attention.k, 1), -1, size_of(attention.k, 3)},
               "the past");
    const Value corner = integer_list(call.graph(), {0, 0, 0, 1, 0}) * call.true_length();
    present = update_slice(past, stack({attention.k, attention.v}), corner);
    attention.k = pick(present, 0, 0);
    attention.v = pick(present, 0, 1);
  } else if (past) {
    attention.k = concat({pick(past, 0, 0), attention.k}, 2);
    attention.v = concat({pick(past, 0, 1), attention.v}, 2);
  }
  read_masks(call, attention, past ? size_of(past, 3) : 0, mask, bias);
  const Value y = merge_heads(attention.result());
  if (!call.wants(1)) return {y};
  return {y, present ? present : stack({attention.k, attention.v})};
}

Values lower_projected_attention(Call& call) {
  Value projected = matmul(call.operand(0), with_rank(call.operand(1), 2, "the weights"));
  if (call.has(2)) projected = projected + broadcast(call.operand(2), projected.shape());
  return attend_to_projection(call, projected, call.optional_operand(3), call.optional_operand(4),
                              call.optional_operand(5));
}

Values lower_quantised_attention(Call& call) {
  const Quantised x = Quantised::of(call, 0, 3, 6);
  const Quantised w = Quantised::of(call, 1, 4, 7);
  const Value unit = product_unit(x, w);
  const Value projected = cast(product_sums(x, w), unit.dtype()) * unit + widened(call.operand(2));
  return attend_to_projection(call, cast(projected, call.operand(2).dtype()),
                              call.optional_operand(5), call.optional_operand(8), {});
}

// The queries, keys and values of MultiHeadAttention, from any of its layouts, with their bias.
Values multi_head_operands(Call& call) {
  const int64_t heads = call.integer("num_heads");
  const Value query = call.operand(0);
  const auto unpack = [&](const Value& packed, int64_t count, int64_t index) {
    with_shape(packed, {-1, -1, heads, count, -1}, "a packed operand");
    return moveaxis(pick(packed, 3, index), 2, 1);
  };
  Values parts;
  size_t biased = 3;
  if (query.rank() == 5) {
    parts = {unpack(query, 3, 0), unpack(query, 3, 1), unpack(query, 3, 2)};
  } else if (const Value key = call.operand(1); key.rank() == 5) {
    parts = {split_heads(query, heads, "the query"), unpack(key, 2, 0), unpack(key, 2, 1)};
  } else if (key.rank() == 4) {
    parts = {split_heads(query, heads, "the query"), key,
             with_rank(call.operand(2), 4, "the value")};
    biased = 1;  // These keys and values are an earlier run's, and have their bias.
  } else {
    parts = {split_heads(query, heads, "the query"), split_heads(key, heads, "the key"),
             split_heads(call.operand(2), heads, "the value")};
  }
  int64_t start = 0;
  for (size_t i = 0; i < biased && call.has(3); ++i) {
    const int64_t size = size_of(parts[i], 3);
    const int64_t width = checked_mul(heads, size);
    const Value bias = slice(with_rank(call.operand(3), 1, "the bias"), 0, start, width);
    parts[i] = parts[i] + reshape(bias, {heads, 1, size});
    start += width;
  }
  return parts;
}

Values lower_multi_head_attention(Call& call) {
  const Values parts = multi_head_operands(call);
  Attention attention{parts[0], parts[1], parts[2]};
  if (call.has(6)) {
    attention.k = concat({call.operand(6), attention.k}, 2);
    attention.v = concat({call.operand(7), attention.v}, 2);
  }
  read_masks(call, attention, call.has(6) ? size_of(call.operand(6), 2) : 0,
             call.optional_operand(4), call.optional_operand(5));
  if (!call.wants(3)) return {merge_heads(attention.result()), attention.k, attention.v};
  const AttentionSteps steps = attention.steps();
  return {merge_heads(steps.result), attention.k, attention.v, steps.masked};
}

struct Angles {
  Value cosines, sines;
};

// `tables` is the operand of the cosines, which the sines follow.
Angles angles_at(const Call& call, size_t tables, const Value& places, int64_t pairs) {
  const Value cosines = with_rank(call.operand(tables), 2, "cos_cache");
  const Value sines = with_shape(call.operand(tables + 1), cosines.shape(), "sin_cache");
  const Value rows = call.checked_positions(places, size_of(cosines, 0));
  const auto read = [&](const Value& table) { return slice(gather(table, rows, 0), -1, 0, pairs); };
  return {read(cosines), read(sines)};
}

Values lower_offset_rotary_embedding(Call& call) {
  call.require_integer("is_packed_batching", 0);
  if (call.real("scale", 1) != 1) unsupported("a \"scale\" other than 1 is not supported");
  const Value given = call.operand(0);
  const int64_t turned = call.integer("rotary_embedding_dim", 0);
  int64_t heads = call.integer("num_heads", 0);
  if (heads == 0)
    heads = size_of(given, -1) / 2 / std::max<int64_t>(size_of(call.operand(2), -1), 1);
  const Value x = given.rank() == 4 ? given : split_heads(given, heads, "the input");
  Value places = call.operand(1);
  if (places.rank() < 2) {
    places =
        as_scalar(places, "an offset") + expand_dims(positions(call.graph(), size_of(x, 2)), 0);
  }
  const Angles angles = angles_at(call, 2, places, (turned == 0 ? size_of(x, 3) : turned) / 2);
  const Value y = rotate_heads(x, angles.cosines, angles.sines, call.flag("interleaved"));
  return {given.rank() == 4 ? y : merge_heads(y)};
}

// Where the new tokens of a GroupQueryAttention lie.
struct NewTokens {
  Value used;     // [batch, 1]: the entries before them.
  Value places;   // [batch, length]
  Value lengths;  // [batch]: the entries with them.
  Angles angles = {};
};

// A first prompt may be padded at its end. Later, seqlens_k is each sample's last position. All
// layers of a decoder have the same answer, so they share it.
NewTokens new_tokens(Call& call, int64_t batch, int64_t length, int64_t total) {
  const bool rotates = call.flag("do_rotary");
  Values sources = {call.operand(5)};
  if (rotates)
    sources.insert(sources.end(), {call.operand(7), call.operand(8), call.optional_operand(9)});
  std::any& shared = call.shared("tokens " + list_text(Shape{batch, length, total}), sources);
  if (!shared.has_value()) {
    const Value last = cast(reshape(call.operand(5), {batch, 1}), SW_I64);
    const Value used =
        total == length ? full(call.graph(), SW_I64, {batch, 1}, 0) : last + 1 - length;
    NewTokens tokens{used, call.checked_positions(used + positions(call.graph(), length), total),
                     reshape(used + length, {batch})};
    if (rotates) {
      tokens.angles = angles_at(call, 7, call.has(9) ? call.operand(9) : tokens.places,
                                size_of(call.operand(7), -1));
    }
    shared = tokens;
  }
  return std::any_cast<NewTokens>(shared);
}

Attention grouped_operands(Call& call, const Angles& angles) {
  const int64_t heads = call.positive_integer("num_heads");
  const int64_t shared = call.positive_integer("kv_num_heads");
  const bool interleaved = call.flag("rotary_interleaved");
  const auto rotated = [&](const Value& x) {
    return angles.cosines ? rotate_heads(x, angles.cosines, angles.sines, interleaved) : x;
  };
  if (call.has(1)) {
    return {rotated(split_heads(call.operand(0), heads, "the query")),
            rotated(split_heads(call.operand(1), shared, "the key")),
            split_heads(call.operand(2), shared, "the value")};
  }
  const Value all =
      split_heads(call.operand(0), checked_add(heads, checked_mul(shared, 2)), "the packed query");
  const Value both = rotated(slice(all, 1, 0, heads + shared));
  return {slice(both, 1, 0, heads), slice(both, 1, heads, shared),
          slice(all, 1, heads + shared, shared)};
}

// Each sample's first `used` entries of the past, then the fresh ones at `places`, then zeros.
Value updated_cache(const Call& call, size_t operand, const Value& fresh, const Value& used,
                    const Value& places, int64_t total) {
  const Graph& graph = fresh.graph();
  Value past = call.optional_operand(operand);
  const int64_t room = std::max(total, past ? size_of(with_rank(past, 4, "the past"), 2) : 0);
  // Files leave the size of a head open, so whoever starts an empty cache cannot know it.
  if (past && size_of(past, 2) == 0 && size_of(past, 3) == 0) past = {};
  if (past && call.is_donated(operand))
    return scatter_per_sample(fit_axis(past, 2, room), places, fresh, 2);
  const Shape shape = joined(sizes_of(fresh, 0, 2), {room, size_of(fresh, 3)});
  if (total == size_of(fresh, 2)) {
    // A first prompt keeps nothing of the past.
    if (past &&
        with_shape(past, {shape[0], shape[1], -1, shape[3]}, "the past").dtype() != fresh.dtype()) {
      invalid("the past is {}, but the new entries are {}", dtype_name(past.dtype()),
              dtype_name(fresh.dtype()));
    }
    return fit_axis(fresh, 2, room);
  }
  const Value kept = past ? select(positions(graph, room, 1) < expand_dims(used, {1, 2}),
                                   fit_axis(past, 2, room), 0)
                          : full(graph, fresh.dtype(), shape, 0);
  return scatter_per_sample(kept, places, fresh, 2);
}

Value grouped_result(Call& call, Attention attention, const NewTokens& tokens, bool is_first) {
  const Shape scores = attention.scores_shape();
  read_scale(call, attention);
  attention.softcap = call.real("softcap", 0);
  if (call.has(10)) attention.add_bias(slice(call.operand(10), -1, 0, scores[3]));
  if (call.integer("smooth_softmax", -1) == 1) {
    attention.sink = full(call.graph(), attention.q.dtype(), {scores[1]}, 0);
  }
  if (call.has(11)) attention.sink = call.operand(11);
  const int64_t window = call.integer("local_window_size", -1);
  if (attention.is_plain() && window != 0) {
    return attention.result_in_cache(tokens.lengths, true, std::max<int64_t>(window, 0));
  }
  const Value behind =
      reshape(tokens.places, {scores[0], 1, scores[2], 1}) - positions(call.graph(), scores[3]);
  if (is_first) {
    attention.lead = 0;
  } else {
    attention.hide_unless(behind >= 0, -HUGE_VAL);
  }
  if (window >= 0) attention.hide_unless(behind < window, -HUGE_VAL);
  return attention.result();
}

Values lower_group_query_attention(Call& call) {
  call.require_integer("qk_output", 0);
  call.require_integer("causal", 1);
  call.require_integer("sliding_window_cache", 0);
  for (const char* name : {"k_quant_type", "v_quant_type"}) call.choice(name, {{"NONE", 0}}, 0);
  // These count only with a quantised cache, or with operands that are refused.
  for (const char* name :
       {"kv_cache_bit_width", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"}) {
    call.ignore(name);
  }
  const Shape query = with_rank(call.operand(0), 3, "the query").shape();
  const int64_t total = call.known_integer(6);
  if (total < query[1]) invalid("total_sequence_length is {}, but {} are new", total, query[1]);
  const bool is_first = total == query[1];
  const NewTokens tokens = new_tokens(call, query[0], query[1], total);
  const Value& used = tokens.used;
  const Value& places = tokens.places;
  Attention attention = grouped_operands(call, tokens.angles);
  const Value keys = updated_cache(call, 3, attention.k, used, places, total);
  const Value values = updated_cache(call, 4, attention.v, used, places, total);
  if (!is_first) {
    attention.k = fit_axis(keys, 2, total);
    attention.v = fit_axis(values, 2, total);
  }
  return {merge_heads(grouped_result(call, attention, tokens, is_first)), keys, values};
}

}  // namespace

Lowerings microsoft_attention_lowerings() {
  return {
      {"com.microsoft.Attention", taking<lower_projected_attention, 6>},
      {"com.microsoft.QAttention", taking<lower_quantised_attention, 9>},
      {"com.microsoft.MultiHeadAttention", taking<lower_multi_head_attention, 8>},
      {"com.microsoft.GroupQueryAttention", taking<lower_group_query_attention, 12>, {6}},
      {"com.microsoft.RotaryEmbedding", taking<lower_offset_rotary_embedding, 4>},
  };
}

}  // namespace samewise::onnx
