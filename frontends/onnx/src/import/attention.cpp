// Attention, rotary positions, and the update of a key cache.
#include <cmath>

#include "import/families.hpp"
#include "import/heads.hpp"

namespace samewise::onnx {
namespace {

Value with_heads(Call& call, size_t operand, std::string_view heads, std::string_view role) {
  const Value x = call.operand(operand);
  if (x.rank() == 4) return call.ignore(heads), x;
  return split_heads(x, call.integer(heads), role);
}

void apply_attention_mask(Call& call, Attention& attention) {
  if (!call.has(3)) return;
  const int64_t keys = size_of(attention.k, 2);
  Value mask = call.operand(3);
  const bool is_bool = mask.dtype() == SW_BOOL;
  if (!is_bool) mask = cast(mask, attention.q.dtype());
  // From opset 24 on, keys past the end of the mask are hidden. Before, a size of 1 broadcasts.
  if (call.version() >= 24 && mask.rank() > 0 && size_of(mask, -1) < keys) {
    mask = fit_axis(mask, -1, keys, is_bool ? 0 : -HUGE_VAL);
  }
  is_bool ? attention.hide_unless(mask, -HUGE_VAL) : attention.add_bias(mask);
}

// -1 if that side is open. A larger one than this sees every key too.
int64_t window_size(Call& call, std::string_view name) {
  const int64_t size = call.integer(name, -1);
  if (size < -1) invalid("\"{}\" is {}, but must be at least -1", name, size);
  return std::min(size, int64_t{1} << 60);
}

// Each sample's count of the keys that are in use. The layers of a decoder share its check.
Value key_counts(Call& call, const Attention& attention) {
  Value counts = with_shape(call.operand(6), {size_of(attention.q, 0)}, "nonpad_kv_seqlen");
  const int64_t keys = size_of(attention.k, 2);
  std::any& is_checked = call.shared("key counts " + std::to_string(keys), {counts});
  if (!is_checked.has_value()) {
    // A count may also be the size itself.
    call.checked_positions(select(not_equal(counts, keys), counts, 0), std::max<int64_t>(keys, 1));
    is_checked = true;
  }
  return counts;
}

// Masks keys by position: after the query, outside its window, or in the cache's padding.
void apply_key_limits(Call& call, Attention& attention) {
  const int64_t left = window_size(call, "left_window_size");
  int64_t right = window_size(call, "right_window_size");
  const bool is_causal = call.flag("is_causal");
  if (is_causal) right = 0;
  const int64_t past = call.has(4) ? size_of(call.operand(4), 2) : 0;
  const bool ends_at_length = call.has(6) && !call.has(4);
  if (is_causal && !ends_at_length) {
    attention.lead = past;
    right = -1;
  }
  if (!call.has(6) && left < 0 && right < 0) return;
  const int64_t queries = size_of(attention.q, 2);
  const Value key = positions(call.graph(), size_of(attention.k, 2));
  Value query = positions(call.graph(), queries, 1) + past;
  if (call.has(6)) {
    const Value lengths = expand_dims(key_counts(call, attention), {1, 2, 3});
    attention.hide_unless(key < lengths, -HUGE_VAL);
    if (ends_at_length) query = query + (lengths - queries);
  }
  if (left >= 0) attention.hide_unless(key >= query - left, -HUGE_VAL);
  if (right >= 0) attention.hide_unless(key <= query + right, -HUGE_VAL);
}

// Empty unless K and V are a cache whose lengths are given, and core's op can express the rest.
Value attention_in_cache(Call& call, const Attention& attention) {
  if (!call.has(6) || call.has(4) || call.wants(3) || !attention.is_plain()) return {};
  const int64_t right = window_size(call, "right_window_size");
  const bool is_causal = call.flag("is_causal") || right == 0;
  if (!is_causal && right > 0) return {};
  const Value lengths = key_counts(call, attention);
  return attention.result_in_cache(lengths, is_causal, window_size(call, "left_window_size") + 1);
}

// Which queries see no key. Empty if there can be none.
Value fully_masked_rows(const Attention& attention) {
  if (!attention.bias) return {};
  Value seen = not_equal(attention.bias, -HUGE_VAL);
  if (attention.lead) seen = seen & attention.causally_seen();
  return seen.rank() == 0 ? ~seen : ~reduce(seen, SW_REDUCE_MAX, {seen.rank() - 1}, true);
}

Values lower_attention(Call& call) {
  if (call.has(4) != call.has(5)) invalid("past_key and past_value must be given together");
  Value k = with_heads(call, 1, "kv_num_heads", "K");
  Value v = with_heads(call, 2, "kv_num_heads", "V");
  if (call.has(4)) {
    k = concat({call.operand(4), k}, 2);
    v = concat({call.operand(5), v}, 2);
  }
  Attention attention{with_heads(call, 0, "q_num_heads", "Q"), k, v};
  const sw_dtype dtype = attention.q.dtype();
  // The softmax is never narrower than f32.
  if (call.has("softmax_precision") && call.dtype("softmax_precision") == SW_F64) {
    for (Value* x : {&attention.q, &attention.k, &attention.v}) *x = cast(*x, SW_F64);
  }
  if (call.has("scale")) attention.scale = call.real("scale");
  attention.softcap = call.real("softcap");
  apply_attention_mask(call, attention);
  const int64_t shown = call.integer("qk_matmul_output_mode");
  const auto like_query = [&](const Value& y) {
    return cast(call.operand(0).rank() == 4 ? y : merge_heads(y), dtype);
  };
  if (const Value y = attention_in_cache(call, attention)) return {like_query(y), k, v};
  apply_key_limits(call, attention);

  // ONNX gives such a row zeros, and core NaN. So it is computed without its bias, and dropped.
  const Value is_masked = fully_masked_rows(attention);
  const auto unless_masked = [&](const Value& x, double instead) {
    return is_masked ? select(is_masked, instead, x) : x;
  };
  if (is_masked) attention.bias = unless_masked(attention.bias, 0);
  const auto shaped = [&](const Value& y) { return like_query(unless_masked(y, 0)); };
  if (!call.wants(3)) return {shaped(attention.result()), k, v};
  if (shown < 0 || shown > 3) invalid("\"qk_matmul_output_mode\" is {}, not 0 to 3", shown);
  const AttentionSteps s = attention.steps();
  const Values scores = {s.scaled, s.capped, unless_masked(s.masked, -HUGE_VAL),
                         unless_masked(s.weights, 0)};
  return {shaped(s.result), k, v, cast(scores[shown], dtype)};
}

Values lower_rotary_embedding(Call& call) {
  const Value x = with_heads(call, 0, "num_heads", "X");
  const int64_t asked = call.integer("rotary_embedding_dim");
  const int64_t turned = asked == 0 ? size_of(x, 3) : asked;
  if (turned < 0 || turned % 2 != 0) invalid("{} elements do not form pairs", turned);
  Value cosines = call.operand(1);
  Value sines = with_shape(call.operand(2), cosines.shape(), "sin_cache");
  if (call.has(3)) {
    const Value rows = call.checked_positions(call.operand(3), size_of(cosines, 0));
    cosines = gather(cosines, rows, 0);
    sines = gather(sines, rows, 0);
  }
  const Value y = rotate_heads(x, with_shape(cosines, {-1, -1, turned / 2}, "the cosines"), sines,
                               call.flag("interleaved"));
  return {call.operand(0).rank() == 4 ? y : merge_heads(y)};
}

Values lower_tensor_scatter(Call& call) {
  const Value cache = call.operand(0);
  const int64_t axis = resolve_axis(call.integer("axis"), cache.rank());
  if (axis == 0) invalid("the sequence axis cannot be the batch axis");
  Shape pattern = cache.shape();
  const int64_t room = std::exchange(pattern[axis], -1);
  const Value update = with_shape(call.operand(1), pattern, "the update");
  const int64_t length = size_of(update, axis);
  if (length > room) invalid("an update of length {} does not fit a cache of {}", length, room);
  const Value starts = call.has(2) ? with_shape(call.operand(2), {pattern[0]}, "write_indices")
                                   : full(call.graph(), SW_I64, {pattern[0]}, 0);
  const bool is_circular = call.choice("mode", {{"linear", 0}, {"circular", 1}}) == 1;
  // The layers of a decoder share their places, and so the check.
  std::any& shared =
      call.shared("places " + list_text({length, room, is_circular ? 1 : 0}), {starts});
  if (!shared.has_value()) {
    const Value places = expand_dims(starts, 1) + positions(call.graph(), length);
    shared = is_circular ? remainder(places, room) : call.checked_positions(places, room);
  }
  return {scatter_per_sample(cache, std::any_cast<Value>(shared), update, axis)};
}

}  // namespace

Lowerings attention_lowerings() {
  return {
      {"Attention", lower_attention},
      {"RotaryEmbedding", lower_rotary_embedding},
      {"TensorScatter", lower_tensor_scatter},
  };
}

}  // namespace samewise::onnx
