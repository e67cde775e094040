#include "import/heads.hpp"

#include <cmath>

namespace samewise::onnx {
namespace {

Value for_each_query_head(const Value& x, const Value& q) {
  const int64_t heads = size_of(q, 1);
  const int64_t own = size_of(x, 1);
  if (own == heads) return x;
  if (own == 0 || heads % own != 0) invalid("{} query heads cannot share {} heads", heads, own);
  return repeat(x, heads / own, 1);
}

double scale_of(const Attention& a) {
  return a.scale.value_or(1 / std::sqrt(std::max<int64_t>(size_of(a.q, 3), 1)));
}

Value softmax_beside(const Value& scores, const Value& sink) {
  if (!sink) return softmax(scores);
  const Value column =
      along_axis(cast(sink, scores.dtype()), 1, joined(sizes_of(scores, 0, 3), {1}));
  return slice(softmax(concat({scores, column}, 3)), 3, 0, size_of(scores, 3));
}

}  // namespace

Value split_heads(const Value& x, int64_t heads, std::string_view role) {
  const Shape s = with_rank(x, 3, role).shape();
  if (heads < 1 || s[2] % heads != 0) {
    invalid("{} of shape {} does not split into {} heads", role, list_text(s), heads);
  }
  return moveaxis(reshape(x, {s[0], s[1], heads, s[2] / heads}), 2, 1);
}

Value merge_heads(const Value& x) {
  const Shape s = x.shape();
  return reshape(moveaxis(x, 1, 2), {s[0], s[2], checked_mul(s[1], s[3])});
}

Value rotate_heads(const Value& x, const Value& cosines, const Value& sines, bool interleaved) {
  const int64_t pairs = size_of(with_rank(cosines, 3, "the cosines"), 2);
  const int64_t size = size_of(x, 3);
  if (pairs > size / 2) invalid("a head of size {} does not have {} pairs to turn", size, pairs);
  if (pairs == 0) return x;
  const Value c = widened(cosines);
  const Value s = widened(with_shape(sines, cosines.shape(), "the sines"));
  const auto for_each_head = [&](const Value& table) {
    return broadcast(expand_dims(table, 1), joined(sizes_of(x, 0, 3), {size_of(table, 2)}));
  };
  const Value wide = widened(x);
  Values parts;
  if (interleaved) {
    // Only the tables, which the heads share, are written with gaps.
    const auto paired = [&](const Value& even, const Value& odd) {
      return for_each_head(reshape(stack({even, odd}, -1), joined(sizes_of(c, 0, 2), {2 * pairs})));
    };
    const Value own = slice(wide, 3, 0, 2 * pairs);
    const Value partners = flip(reshape(own, joined(sizes_of(x, 0, 3), {pairs, 2})), 4);
    parts = {paired(c, c) * own + paired(-s, s) * reshape(partners, own.shape())};
  } else {
    const Value a = slice(wide, 3, 0, pairs), b = slice(wide, 3, pairs, pairs);
    const Value all_c = for_each_head(c), all_s = for_each_head(s);
    parts = {all_c * a - all_s * b, all_s * a + all_c * b};
  }
  if (2 * pairs < size) parts.push_back(slice(wide, 3, 2 * pairs, size - 2 * pairs));
  return cast(parts.size() == 1 ? parts[0] : concat(parts, 3), x.dtype());
}

Shape Attention::scores_shape() const { return joined(sizes_of(q, 0, 3), {size_of(k, 2)}); }

Value Attention::causally_seen() const {
  return positions(q.graph(), size_of(k, 2)) <= positions(q.graph(), size_of(q, 2), 1) + *lead;
}

void Attention::add_bias(const Value& term) {
  if (broadcast_shapes(term.shape(), scores_shape()) != scores_shape()) {
    invalid("a mask or bias of shape {} does not broadcast to the scores, {}",
            list_text(term.shape()), list_text(scores_shape()));
  }
  bias = bias ? bias + cast(term, q.dtype()) : cast(term, q.dtype());
}

void Attention::hide_unless(const Value& seen, double penalty) {
  add_bias(select(seen, full(q.graph(), q.dtype(), {}, 0), penalty));
}

Value Attention::result() const {
  if (softcap > 0 || sink || v.dtype() != q.dtype()) return steps().result;
  Attention plain = *this;
  int64_t causal = SW_CAUSAL_NONE;
  if (lead && *lead < size_of(k, 2) - 1) {
    if (*lead == 0) {
      causal = SW_CAUSAL_TOP_LEFT;
    } else if (*lead == size_of(k, 2) - size_of(q, 2)) {
      causal = SW_CAUSAL_BOTTOM_RIGHT;
    } else {
      plain.hide_unless(causally_seen(), -HUGE_VAL);
    }
  }
  // The library would broadcast other batch sizes, which ONNX does not.
  with_shape(k, {size_of(q, 0), -1, -1, -1}, "the keys");
  with_shape(v, {size_of(q, 0), -1, -1, -1}, "the values");
  return attention(q, for_each_query_head(k, q), for_each_query_head(v, q), plain.bias, scale,
                   causal);
}

Value Attention::result_in_cache(const Value& lengths, bool is_causal, int64_t window) const {
  return apply(SW_OP_CACHE_ATTENTION, {q, k, v, lengths},
               {{"scale", scale_of(*this)},
                {"causal", is_causal ? SW_CAUSAL_BOTTOM_RIGHT : SW_CAUSAL_NONE},
                {"window", window}});
}

AttentionSteps Attention::steps() const {
  const Value keys = with_shape(k, {size_of(q, 0), -1, -1, size_of(q, 3)}, "the keys");
  const Value values = with_shape(v, joined(sizes_of(k, 0, 3), {-1}), "the values");
  AttentionSteps s;
  s.scaled =
      matmul(widened(q), moveaxis(widened(for_each_query_head(keys, q)), 3, 2)) * scale_of(*this);
  s.capped = softcap > 0 ? tanh(s.scaled / softcap) * softcap : s.scaled;
  s.masked = bias ? s.capped + widened(bias) : s.capped;
  if (lead) s.masked = select(causally_seen(), s.masked, -HUGE_VAL);
  s.weights = softmax_beside(s.masked, sink);
  s.result = matmul(s.weights, cast(for_each_query_head(values, q), s.weights.dtype()));
  for (Value* step : {&s.scaled, &s.capped, &s.masked, &s.weights, &s.result}) {
    *step = cast(*step, q.dtype());
  }
  return s;
}

}  // namespace samewise::onnx
