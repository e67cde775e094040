// Padding through the ops that hold a whole attention, and those that write into a cache.
#include <cmath>

#include "import/heads.hpp"
#include "pad/padded_tracer.hpp"

namespace samewise::onnx {
namespace {

// An operand of Attention as [batch, heads, length, size], of which only the length is padded.
Padded by_heads(PaddedCall& call, size_t operand, std::string_view heads) {
  Padded x = call[operand];
  if (x.rank() == 3) {
    assume(!x.varies_beside(1));
    const PaddedAxis tokens = x.axes[1];
    x.value = split_heads(x.value, call.integer(heads), "an operand");
    x.axes = axes_of(OnnxValue::of(x.value));
    x.axes[2] = tokens;
  }
  assume(x.rank() == 4 && !x.varies_beside(2));
  return x;
}

// From opset 24 on, a mask may end before the keys of a fixed cache do, and hides the rest.
OnnxValues pad_short_mask(PaddedCall& call) {
  const Padded mask = call[3];
  const int64_t last = mask.rank() - 1;
  const Affine keys = by_heads(call, 1, "kv_num_heads").axes[2].length;
  assume(call.version() >= 24 && !mask.varies_beside(last) && !is_integer(mask.value.dtype()) &&
         call.pad.range().at_least(keys, mask.axes[last].length));
  const int64_t size = std::min(keys.offset, size_of(mask.value, last));
  call.replace(3, fit_axis(call.pad.filled(mask, {last}, -HUGE_VAL).value, last, size));
  return call.lower_to({});
}

// Gives the lowering all the keys and values as operands 1 and 2, and no past. A mask may only hide
// what is finite, so their padding is zeroed.
std::vector<Padded> append_to_past(PaddedCall& call, std::vector<Padded> fresh, size_t past) {
  assume(call.has(past) == call.has(past + 1));
  for (const size_t i : {0, 1}) {
    if (call.has(past)) fresh[i] = concatenated(call.pad, {call[past + i], fresh[i]}, 2);
    fresh[i] = call.pad.zeroed(fresh[i]);
    call.replace(1 + i, fresh[i].value);
    call.replace(past + i, Value());
  }
  assume(fresh[0].axes[2].length == fresh[1].axes[2].length);
  return fresh;
}

// The true keys; with a `lead`, those that a causal query sees. Empty if that is all of them.
Value visible_keys(PaddedTracer& pad, const PaddedAxes& q, const Affine& keys,
                   const std::optional<Affine>& lead) {
  Value seen = keys.varies() ? expand_dims(pad.is_true_entry(keys), 0) : Value();
  if (!lead) return seen;
  const Graph& graph = pad.tracer().graph();
  const Value query = positions(graph, pad.size_for(q[2].length), 1);
  const Value is_earlier = positions(graph, pad.size_for(keys)) <= query + pad.scalar(*lead);
  return seen ? seen & is_earlier : is_earlier;
}

void assume_fits_scores(const PaddedAxes& mask, const PaddedAxes& q, const Affine& keys) {
  const PaddedAxes scores = {q[0], q[1], q[2], {keys}};
  assume(!mask.empty() && mask.back().length == keys &&
         lengths_of(broadcast_axes(mask, scores)) == lengths_of(scores));
}

OnnxValues attention_results(PaddedCall& call, const std::vector<Padded>& present) {
  const Padded y{call.lower()[0], with_lengths(lengths_of(call.axes(0)))};
  return {call.pad.item_of(y), call.pad.item_of(present[0]), call.pad.item_of(present[1])};
}

OnnxValues pad_attention(PaddedCall& call) {
  if (call.is_padded(3) && !call.is_padded(0) && !call.is_padded(1) && !call.has(4)) {
    call.pads_only({3});
    return pad_short_mask(call);
  }
  assume(!call.has(6) && !call.wants(3) && call.real("softcap") == 0 &&
         call.integer("left_window_size", -1) == -1 && call.integer("right_window_size", -1) == -1);
  const Padded q = by_heads(call, 0, "q_num_heads");
  const std::vector<Padded> present = append_to_past(
      call, {by_heads(call, 1, "kv_num_heads"), by_heads(call, 2, "kv_num_heads")}, 4);
  const Affine keys = present[0].axes[2].length;
  std::optional<Affine> lead;
  if (call.has(4) && call.flag("is_causal")) {
    lead = call.axes(4)[2].length;
    call.set_attribute("is_causal", 0);
  }
  Value seen = visible_keys(call.pad, q.axes, keys, lead);
  if (call.has(3)) {
    const Padded mask = call[3];
    assume_fits_scores(mask.axes, q.axes, keys);
    if (seen) {
      seen = mask.value.dtype() == SW_BOOL
                 ? mask.value & seen
                 : select(seen, cast(mask.value, q.value.dtype()), -HUGE_VAL);
    }
  }
  if (seen) call.replace(3, seen);
  return attention_results(call, present);
}

// The lowering adds no bias to keys and values that have heads, so they get it here.
std::vector<Padded> biased_keys_and_values(PaddedCall& call) {
  std::vector<Padded> parts = {by_heads(call, 1, "num_heads"), by_heads(call, 2, "num_heads")};
  if (!call.has(3) || call.axes(1).size() == 4) return parts;
  int64_t start = size_of(call[0].value, 2);
  for (Padded& x : parts) {
    const Shape shape = {size_of(x.value, 1), 1, size_of(x.value, 3)};
    const Value bias = slice(call[3].value, 0, start, element_count(shape));
    x = {x.value + reshape(bias, shape), with_lengths(lengths_of(x.axes))};
    start += element_count(shape);
  }
  return parts;
}

// For com.microsoft's ops, whose operand 5 is a bias. Their own mask only lowers a score.
void hide_keys_by_bias(PaddedCall& call, size_t mask_operand, const PaddedAxes& q,
                       const Affine& keys, const std::optional<Affine>& lead) {
  if (call.has(mask_operand)) {
    PaddedAxes mask = call.axes(mask_operand);
    assume(!mask.empty() && !mask[0].varies());
    if (mask.size() > 1) {
      mask.insert(mask.begin() + 1, mask.size() == 2 ? 2 : 1, PaddedAxis{{1}});
      assume_fits_scores(mask, q, keys);
    }
  }
  if (call.has(5)) assume_fits_scores(call.axes(5), q, keys);
  if (const Value seen = visible_keys(call.pad, q, keys, lead)) {
    const Value bias =
        call.has(5) ? call[5].value : full(seen.graph(), call[0].value.dtype(), {}, 0);
    call.replace(5, select(seen, bias, -HUGE_VAL));
  }
}

OnnxValues pad_multi_head_attention(PaddedCall& call) {
  call.pads_only({0, 1, 2, 4, 5, 6, 7});
  assume(!call.wants(3) && call.axes(0).size() == 3 && call.axes(1).size() == call.axes(2).size());
  const Padded q = by_heads(call, 0, "num_heads");
  const std::vector<Padded> present = append_to_past(call, biased_keys_and_values(call), 6);
  const Affine keys = present[0].axes[2].length;
  // A single query sees every key.
  const bool is_causal =
      call.flag("unidirectional") && call.pad.range().at_least(q.axes[2].length, {2});
  std::optional<Affine> lead;
  if (is_causal && call.has(6)) lead = call.axes(6)[2].length;
  call.set_attribute("unidirectional", is_causal && !lead ? 1 : 0);
  hide_keys_by_bias(call, 4, q.axes, keys, lead);
  return attention_results(call, present);
}

// Each token is turned alone, by the angles at its position, or else by angles of its own.
OnnxValues pad_rotary_embedding(PaddedCall& call) {
  const Padded x = call[0];
  if (!x.varies()) return call.pads_only({}), call.lower_to({});
  const int64_t tokens = x.rank() - 2;
  assume(tokens > 0 && !x.varies_beside(tokens));
  const auto take_for_each_token = [&](size_t operand) {
    const Padded own = call[operand];
    assume(own.rank() >= 2 && own.axes[1].length == x.axes[tokens].length && !own.varies_beside(1));
    call.replace(operand, call.pad.zeroed(own).value);
  };
  if (const size_t places = call.node().domain.empty() ? 3 : 1; call.has(places)) {
    call.pads_only({0, places});
    take_for_each_token(places);
  } else {
    for (const size_t table : {1, 2}) take_for_each_token(table);
  }
  return call.lower_to(with_lengths(lengths_of(x.axes)));
}

// Its past has the keys and the values in one tensor: [2, batch, heads, length, size].
OnnxValues pad_projected_attention(PaddedCall& call) {
  call.pads_only({0, 3, 4, 5});
  const Padded x = call.pad.zeroed(call[0]);
  assume(x.rank() == 3 && !x.varies_beside(1) && (!call.has(2) || call.axes(2).size() == 1));
  call.replace(0, x.value);
  PaddedAxes present(5);
  if (call.has(4)) present = call.axes(4);
  assume(present.size() == 5 && !Padded{{}, present}.varies_beside(3));
  const Affine old = present[3].length;
  const Affine keys = old + x.axes[1].length;
  assume(keys.varies() && old.varies() != x.axes[1].varies());
  present[3] = {keys, old.varies() ? Fill::zero : Fill::any};
  Value past;
  std::optional<Affine> lead;
  if (old.varies()) {
    call.replace(4, past = fit_axis(call.pad.zeroed(call[4]).value, 3, call.pad.size_for(keys)));
    if (call.flag("unidirectional")) lead = old;
    call.set_attribute("unidirectional", 0);
  }
  hide_keys_by_bias(call, 3, {x.axes[0], {{call.integer("num_heads")}}, x.axes[1]}, keys, lead);
  const Values results = call.lower(past ? call.pad.scalar(old) : Value());
  OnnxValues items = {call.pad.item_of({results[0], with_lengths(lengths_of(x.axes))})};
  if (results.size() == 1) return items;
  if (past) call.pad.note_update(past, results[1]);
  items.push_back(call.pad.item_of({results[1], present}));
  return items;
}

OnnxValues pad_embed_norm(PaddedCall& call) {
  call.pads_only({0, 1, 7});
  Affines lengths = lengths_of(call.axes(0));
  assume(lengths.size() == 2 && !lengths[0].varies() && !call.has(8));
  for (const size_t i : {0, 1, 7}) {
    if (!call.has(i)) continue;
    assume(lengths_of(call.axes(i)) == lengths);
    call.replace(i, call.pad.zeroed(call[i]).value);
  }
  const Values results = call.lower();
  lengths.emplace_back();
  return {call.pad.item_of({results[0], with_lengths(lengths)}), OnnxValue::of(results[1]),
          call.pad.item_of({results[2], with_lengths(lengths)})};
}

OnnxValues pad_tensor_scatter(PaddedCall& call) {
  call.pads_only({});
  const Values results = call.lower();
  call.pad.note_update(call[0].value, results[0]);
  return call.results(results, {});
}

// The lowering checks seqlens_k against `room`, so one that passes the true total must pass that.
void adapt_key_lengths(PaddedCall& call, const Affine& total, int64_t room) {
  const Value given = call[5].value;
  // The layers then still share their positions.
  std::any& checked = call.pad.tracer().shared("key lengths", {given, call.pad.list({total})});
  if (!checked.has_value()) {
    const Value wide = cast(given, SW_I64);
    checked = cast(select(wide < call.pad.scalar(total), wide, INT32_MAX - 1), given.dtype());
  }
  call.replace(5, std::any_cast<Value>(checked));
  call.replace(6, Ints{room});
}

// A first prompt, in which no true query sees the padding.
OnnxValues pad_grouped_prompt(PaddedCall& call, const Affine& total) {
  call.pads_only({0, 1, 2, 9});
  for (const size_t i : {3, 4}) assume(!call.has(i) || element_count(call[i].value.shape()) == 0);
  for (const size_t i : {0, 1, 2, 9}) {
    if (!call.has(i)) continue;
    const Padded x = call[i];
    assume(x.rank() >= 2 && x.axes[1].length == total && !x.varies_beside(1));
    call.replace(i, call.pad.zeroed(x).value);
  }
  adapt_key_lengths(call, total, call.pad.size_for(total));
  const Values results = call.lower();
  const PaddedAxes cache = {{}, {}, {total}, {}};
  return {call.pad.item_of({results[0], with_lengths(lengths_of(call.axes(0)))}),
          call.pad.item_of({results[1], cache}), call.pad.item_of({results[2], cache})};
}

OnnxValues pad_group_query_attention(PaddedCall& call) {
  call.has_single({6});
  const Affine total = call.numbers(6)[0];
  assume(!total.varies() || !call.has(10));
  if (call.is_padded(0)) return pad_grouped_prompt(call, total);
  call.pads_only({3, 4});
  if (!call.has(3) || !call.has(4)) return call.pads_only({}), call.lower_to({});
  const std::array past = {call.pad.zeroed(call[3]), call.pad.zeroed(call[4])};
  assume(past[0].rank() == 4 && !past[0].varies_beside(2) && call.axes(0).size() == 3 &&
         lengths_of(past[0].axes) == lengths_of(past[1].axes));
  PaddedAxes axes = past[0].axes;
  LengthRange& range = call.pad.range();
  if (axes[2].varies()) {
    // A Stateful refuses to overwrite entries, and has to do so before they are lost.
    const bool is_kept = call.pad.kept_caches.contains(past[0].value.get());
    const Affine least = axes[2].length + (is_kept ? call.axes(0)[1].length : Affine());
    assume(!(total - axes[2].length).varies() && range.at_least(total, least));
    axes[2].length = total;
  }
  if (total.varies()) {
    const int64_t most = call.pad.size_for(total);
    const int64_t room = axes[2].varies() ? most : std::min(most, size_of(past[0].value, 2));
    assume(range.at_least({room}, total) && !range.at_least(call.axes(0)[1].length, total));
    adapt_key_lengths(call, total, room);
  }
  for (const size_t i : {0, 1}) {
    call.replace(3 + i, past[i].value, call.pad.kept_caches.contains(past[i].value.get()));
  }
  const Values results = call.lower();
  OnnxValues items = {OnnxValue::of(results[0])};
  for (const size_t i : {0, 1}) {
    call.pad.note_update(past[i].value, results[1 + i]);
    items.push_back(call.pad.item_of({results[1 + i], axes}));
  }
  return items;
}

}  // namespace

PaddingRules attention_padding_rules() {
  return {
      {{"Attention"}, pad_attention},
      {{"com.microsoft.Attention"}, pad_projected_attention},
      {{"com.microsoft.MultiHeadAttention"}, pad_multi_head_attention},
      {{"RotaryEmbedding", "com.microsoft.RotaryEmbedding"}, pad_rotary_embedding},
      {{"com.microsoft.EmbedLayerNormalization"}, pad_embed_norm},
      {{"TensorScatter"}, pad_tensor_scatter, true},
      {{"com.microsoft.GroupQueryAttention"}, pad_group_query_attention, true},
  };
}

}  // namespace samewise::onnx
