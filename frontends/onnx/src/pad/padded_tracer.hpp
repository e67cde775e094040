// Tracing for a range of lengths: capacity is shape, and length is data. See docs/tracer.md.
#pragma once

#include <deque>
#include <unordered_set>

#include "pad/length.hpp"
#include "trace/tracer.hpp"

namespace samewise::onnx {

// A value of the graph, with the true length of each axis.
struct Padded {
  Value value;
  PaddedAxes axes;

  int64_t rank() const { return std::ssize(axes); }
  // Whether an axis from `first` on is padded.
  bool varies(int64_t first = 0) const {
    return std::any_of(axes.begin() + first, axes.end(), std::mem_fn(&PaddedAxis::varies));
  }
  // Whether an axis other than this one is.
  bool varies_beside(int64_t axis) const;
};

PaddedAxes axes_of(const OnnxValue& item);
Affines lengths_of(const PaddedAxes& axes);
// With nothing known of the padding.
PaddedAxes with_lengths(const Affines& lengths);
// The numbers of a Literal, which may depend on the lengths.
Affines numbers_of(const OnnxValue& literal);
// A Literal of that type and shape.
OnnxValue literal_of(Literal type, Affines numbers);

// Takes over each instruction of the Tracer's that meets something which depends on a length.
class PaddedTracer {
 public:
  // `lengths` are i64 scalars. The range starts at the capacities, and shrinks as the trace goes.
  // With `has_cache` an offset adds nothing to a size, so that a cache keeps its shape as it grows.
  PaddedTracer(Tracer& tracer, LengthRange& range, Values lengths, bool has_cache);
  PaddedTracer(const PaddedTracer&) = delete;

  Tracer& tracer() const { return tracer_; }
  LengthRange& range() const { return range_; }
  int64_t size_for(const Affine& length) const;
  Shape sizes_for(const Affines& lengths) const;

  // Checks that the value has room for those lengths, none of which is 0. The lengths that do not
  // vary are taken from the value.
  OnnxValue item_of(const Padded& x);
  Value value_of(OnnxValue& item);
  // As i64, for each run.
  Value list(const Affines& numbers);
  Value scalar(const Affine& number) { return reshape(list({number}), {}); }
  // For each index of a padded axis, whether it is a true one.
  Value is_true_entry(const Affine& length);
  // With that number in the padding of those axes, or with zeros in all of it.
  Padded filled(Padded x, const Ints& axes, double number);
  Padded zeroed(const Padded& x) { return filled(x, axis_range(0, x.rank()), 0); }

  // Says that `result` is `cache` with entries written into it, and so can take its memory.
  void note_update(const Value& cache, const Value& result) {
    origins_[result.get()] = origin_of(cache);
  }
  // What a chain of updates began with.
  const sw_value* origin_of(const Value& value) const;

  // The inputs that a Stateful holds. No user reads their unused entries.
  std::unordered_set<const sw_value*> kept_caches;
  // The operand of each IsNaN, by its result.
  std::unordered_map<const sw_value*, const sw_value*> nan_tests;

 private:
  bool trace(const Instruction& instruction, Frame& frame);

  Tracer& tracer_;
  LengthRange& range_;
  Values lengths_;
  Ints capacities_;
  bool has_cache_;
  std::map<Affines, Value> lists_;
  std::map<Affine, Value> true_entries_;
  std::unordered_map<const sw_value*, const sw_value*> origins_;
};

// One node, as its rule sees it. Most rules replace some operands, and then call the lowering.
class PaddedCall : public NodeReader {
 public:
  PaddedCall(PaddedTracer& owner, const Instruction& instruction, Frame& frame);

  size_t operand_count() const { return operands_.size(); }
  Padded operator[](size_t operand) const;
  PaddedAxes axes(size_t operand) const { return axes_of(item(operand)); }
  bool is_padded(size_t operand) const;
  bool is_known(size_t operand) const { return pad.tracer().is_known(item(operand)); }
  // Whether a later node reads the result, or it is an output.
  bool is_read(size_t result) const;
  // Gives up if an operand is padded that is not listed.
  void pads_only(std::initializer_list<size_t> operands) const;
  // Gives up if one of these operands is there, and has not exactly one element.
  void has_single(std::initializer_list<size_t> operands) const;
  Affines numbers(size_t operand) const;
  // As Call::list.
  std::optional<Ints> list(std::string_view name, size_t operand);

  // These count for `lower` alone. An empty value leaves the operand out.
  void replace(size_t operand, const Value& value, bool is_donated = false);
  void replace(size_t operand, const Ints& numbers);
  void set_attribute(const std::string& name, int64_t number);
  // See Call::true_length.
  Values lower(const Value& true_length = {});

  // Each value has those axes.
  OnnxValues results(const Values& values, const PaddedAxes& axes) const;
  OnnxValues lower_to(const PaddedAxes& axes) { return results(lower(), axes); }

  PaddedTracer& pad;

 private:
  OnnxValue& item(size_t operand) const;
  void put(size_t operand, OnnxValue item);
  Node& edited_node();

  const Instruction& instruction_;
  const Block& block_;
  std::vector<OnnxValue*> operands_;
  std::vector<OnnxValue*> lowered_;
  std::deque<OnnxValue> replacements_;
  std::optional<Node> edited_;
};

// How padded axes pass through some ops. The true entries of each result must not depend on the
// padding, and a node that fails on the true lengths must fail too.
struct PaddingRule {
  std::vector<std::string_view> op_types;  // As in Lowering.
  OnnxValues (*apply)(PaddedCall&);
  bool updates_cache = false;  // It also applies if nothing depends on a length.
};
using PaddingRules = std::vector<PaddingRule>;

PaddingRules arithmetic_padding_rules();
PaddingRules attention_padding_rules();
PaddingRules indexing_padding_rules();
PaddingRules product_padding_rules();
PaddingRules sequence_padding_rules();
PaddingRules shape_padding_rules();
PaddingRules window_padding_rules();

// The rule for an op of which only operand 0 may be padded, and each result is padded like it.
OnnxValues pad_first_only(PaddedCall& call);

// Shape arithmetic on numbers that depend on a length. Nothing unless the result is such a number
// too.
std::optional<OnnxValue> fold_lengths(PaddedTracer& pad, const Instruction& instruction,
                                      Frame& frame);
// A padded axis only meets its like, or a fixed 1. Nothing is known of the result's padding.
PaddedAxes broadcast_axes(const PaddedAxes& a, const PaddedAxes& b);
// At most one part is padded along the axis.
Padded concatenated(PaddedTracer& pad, const std::vector<Padded>& parts, int64_t axis);

}  // namespace samewise::onnx
