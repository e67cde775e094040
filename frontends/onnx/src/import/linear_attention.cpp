// LinearAttention: a recurrence over one matrix of state for each head, in f32.
#include <cmath>
#include <samewise/cpp/control.hpp>

#include "import/families.hpp"
#include "import/heads.hpp"

namespace samewise::onnx {
namespace {

// [batch, length, heads * size] as [length, batch, heads, size].
Value by_token(const Call& call, size_t operand, int64_t heads, std::string_view role) {
  const Shape pattern = joined(sizes_of(call.operand(0), 0, 2), {-1});
  const Value x = widened(with_shape(call.operand(operand), pattern, role));
  return moveaxis(split_heads(x, heads, role), 2, 0);
}

// Each sequence is [length, batch, heads of state, rows, columns], or broadcasts to that.
struct LinearRecurrence {
  Value queries;      // [queries of a head, key size]
  Value keys;         // [1, key size]
  Value values;       // [1, value size]
  Value decays = {};  // [key size or 1, 1], unless the rule has none.
  Value rates = {};   // [1, 1], likewise.

  Values sequences() const {
    Values all = {queries, keys, values};
    if (decays) all.push_back(decays);
    if (rates) all.push_back(rates);
    return all;
  }

  // The outputs are the token's result and, if it is kept, the new state.
  Scanned step(Value state, const Values& token, bool keeps_state) const {
    if (decays) state = state * token[3];
    const Value update = rates ? token.back() * (token[2] - matmul(token[1], state)) : token[2];
    state = state + moveaxis(token[1], -1, -2) * update;
    Scanned next{{state}, {matmul(token[0], state)}};
    if (keeps_state) next.outputs.push_back(state);
    return next;
  }
};

LinearRecurrence linear_recurrence(Call& call) {
  const int64_t query_heads = call.positive_integer("q_num_heads");
  const int64_t key_heads = call.positive_integer("kv_num_heads");
  const bool has_own_heads = call.flag("v_num_heads");
  const int64_t heads = has_own_heads ? call.positive_integer("v_num_heads") : key_heads;
  if (query_heads % key_heads != 0 || heads % key_heads != 0 ||
      (has_own_heads && query_heads != key_heads)) {
    invalid("{} query heads, {} key heads and {} value heads do not fit together", query_heads,
            key_heads, heads);
  }
  constexpr int64_t gated = 1;
  constexpr int64_t delta = 2;
  const int64_t rule = call.choice(
      "update_rule",
      {{"linear", 0}, {"gated", gated}, {"delta", delta}, {"gated_delta", gated | delta}});
  if (call.has(4) != ((rule & gated) != 0) || call.has(5) != ((rule & delta) != 0)) {
    invalid("decay goes with the gated rules, and beta with the delta rules");
  }
  const Value k = repeat(by_token(call, 1, key_heads, "the key"), heads / key_heads, 2);
  const Value q = repeat(by_token(call, 0, query_heads, "the query"), heads / key_heads, 2);
  const int64_t size = size_of(k, 3);
  if (size == 0 || size_of(q, 3) != size) {
    invalid("heads of the query have size {}, and those of the key {}", size_of(q, 3), size);
  }
  LinearRecurrence r{reshape(q, joined(sizes_of(k, 0, 3), {query_heads / key_heads, size})),
                     expand_dims(k, 3), expand_dims(by_token(call, 2, heads, "the value"), 3)};
  if (call.has(4)) r.decays = expand_dims(exp(by_token(call, 4, heads, "the decay")), 4);
  if (call.has(5)) {
    const Value beta = by_token(call, 5, size_of(call.operand(5), -1) == 1 ? 1 : heads, "beta");
    r.rates = expand_dims(with_shape(beta, {-1, -1, -1, 1}, "beta by head"), 4);
  }
  return r;
}

Values lower_linear_attention(Call& call) {
  call.ignore("chunk_size");  // A hint, which changes no result.
  const LinearRecurrence r = linear_recurrence(call);
  const int64_t size = size_of(r.keys, 4);
  const Shape shape = joined(sizes_of(r.keys, 1, 3), {size, size_of(r.values, 4)});
  const sw_dtype dtype = call.operand(0).dtype();
  const Value past = call.has(3) ? with_shape(call.operand(3), shape, "past_state")
                                 : full(call.graph(), dtype, shape, 0);
  const auto step = [&](const Values& state, const Values& token) {
    return r.step(state[0], token, call.wants(2));
  };
  const Values initial = {cast(past, r.keys.dtype())};
  Scanned all;
  if (size_of(r.keys, 0) == 1) {
    Values token = r.sequences();
    for (Value& x : token) x = pick(x, 0, 0);
    all = step(initial, token);
    for (Value& x : all.outputs) x = expand_dims(x, 0);
  } else {
    all = scan(initial, r.sequences(), step);
  }
  const double scale = call.real("scale") != 0 ? call.real("scale") : 1 / std::sqrt(size);
  const Value y = moveaxis(all.outputs[0], 0, 1) * scale;
  Values results = {cast(reshape(y, joined(sizes_of(y, 0, 2), {extent(y.shape(), 2, 5)})), dtype),
                    cast(all.carried[0], past.dtype())};
  if (call.wants(2)) results.push_back(cast(moveaxis(all.outputs[1], 0, 1), past.dtype()));
  return results;
}

}  // namespace

Lowerings linear_attention_lowerings() { return {{"LinearAttention", lower_linear_attention}}; }

}  // namespace samewise::onnx
