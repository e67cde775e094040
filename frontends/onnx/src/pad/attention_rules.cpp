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
  call.replace(3, fit_axis(call.pad.filled(mask, last, -HUGE_VAL).value, last, size));
  return call.lower_to({});
}

// A mask may only hide what is finite, so the padding of keys and values is zeroed too.
OnnxValues pad_attention(PaddedCall& call) {
  if (call.is_padded(3) && !call.is_padded(0) && !call.is_padded(1) && !call.has(4)) {
    call.pads_only({3});
    return pad_short_mask(call);
  }
  assume(!call.has(6) && !call.wants(3) && call.has(4) == call.has(5) &&
         call.real("softcap") == 0 && call.integer("left_window_size", -1) == -1 &&
         call.integer("right_window_size", -1) == -1);
  const Padded q = by_heads(call, 0, "q_num_heads");
  std::vector<Padded> present;
  for (const size_t i : {1, 2}) {
    Padded x = by_heads(call, i, "kv_num_heads");
    if (call.has(4)) x = concatenated(call.pad, {call[i + 3], x}, 2);
    call.replace(i, present.emplace_back(call.pad.zeroed(x)).value);
    call.replace(i + 3, Value());
  }
  const Affine keys = present[0].axes[2].length;
  assume(keys == present[1].axes[2].length);
  const Graph& graph = q.value.graph();
  Value seen = keys.varies() ? expand_dims(call.pad.is_true_entry(keys), 0) : Value();
  if (call.has(4) && call.flag("is_causal")) {
    const Value query = positions(graph, size_of(q.value, 2), 1);
    const Value is_earlier = positions(graph, call.pad.size_for(keys)) <=
                             query + call.pad.scalar(call.axes(4)[2].length);
    seen = seen ? seen & is_earlier : is_earlier;
    call.set_attribute("is_causal", 0);
  }
  if (call.has(3)) {
    const Padded mask = call[3];
    const PaddedAxes scores = {q.axes[0], q.axes[1], q.axes[2], {keys}};
    assume(mask.rank() > 0 && mask.axes.back().length == keys &&
           lengths_of(broadcast_axes(mask.axes, scores)) == lengths_of(scores));
    if (seen) {
      seen = mask.value.dtype() == SW_BOOL
                 ? mask.value & seen
                 : select(seen, cast(mask.value, q.value.dtype()), -HUGE_VAL);
    }
  }
  if (seen) call.replace(3, seen);
  const Padded y{call.lower()[0], with_lengths(lengths_of(call.axes(0)))};
  return {call.pad.item_of(y), call.pad.item_of(present[0]), call.pad.item_of(present[1])};
}

// The node's own mask only lowers a score, so the padding is hidden by a bias.
OnnxValues pad_projected_attention(PaddedCall& call) {
  call.pads_only({0, 3});
  const Padded x = call.pad.zeroed(call[0]);
  assume(x.rank() == 3 && x.axes[1].varies() && !x.varies_beside(1) && !call.has(4) &&
         !call.has(5) && !call.wants(1) && (!call.has(2) || call.axes(2).size() == 1));
  const Affine tokens = x.axes[1].length;
  if (call.has(3)) {
    const Affines mask = lengths_of(call.axes(3));
    assume(!mask.empty() && !mask[0].varies() &&
           std::count(mask.begin() + 1, mask.end(), tokens) == std::ssize(mask) - 1);
  }
  call.replace(0, x.value);
  const Value zero = full(x.value.graph(), x.value.dtype(), {1, 1, 1, 1}, 0);
  call.replace(5, select(call.pad.is_true_entry(tokens), zero, -HUGE_VAL));
  return call.lower_to(with_lengths(lengths_of(x.axes)));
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
  std::any& checked =
      call.pad.tracer().shared("key lengths " + list_text({total.slope, total.offset}), {given});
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
    assume(total.slope == axes[2].length.slope && range.at_least(total, axes[2].length));
    axes[2].length = total;
  }
  if (total.varies()) {
    const int64_t room = std::min(call.pad.size_for(total), size_of(past[0].value, 2));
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
      {{"com.microsoft.EmbedLayerNormalization"}, pad_embed_norm},
      {{"TensorScatter"}, pad_tensor_scatter, true},
      {{"com.microsoft.GroupQueryAttention"}, pad_group_query_attention, true},
  };
}

}  // namespace samewise::onnx
