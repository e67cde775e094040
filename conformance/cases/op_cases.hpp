// Helpers for writing cases. A case of one node has a spec (shapes and attributes), data that
// fills its operands, and a way in which they are stored.
#pragma once

#include "conformance/cases/data.hpp"
#include "conformance/cases/recipe.hpp"

namespace samewise::conformance {

struct OperandSpec {
  Shape shape;
  Generator make = {};             // In place of the case's data.
  sw_dtype dtype = 0;              // In place of the case's type.
  std::optional<Shape> from = {};  // If set, the source has this shape, and is broadcast.
};

struct NodeSpec {
  std::string name;  // May be empty.
  std::vector<OperandSpec> operands;
  Attributes attributes = {};
};

enum class Storage {
  plain,
  constants,  // Every operand but the first is a constant.
  permuted,   // Axis 1 is innermost in memory, as in channels-last.
  reversed,   // Negative strides.
  gapped,     // Every second element of rows that are padded.
  repeated,   // A zero stride on the first axis.
  unaligned   // At an odd address.
};

// The same elements in another order in memory. `repeated` has to repeat the first slice.
Tensor with_storage(const Tensor& tensor, Storage storage);

// One choice for each of an op's enumerated attributes, such as "max/first".
struct Variant {
  std::string name;
  Attributes attributes;
};
// Every combination, valid or not, of all attributes but one.
std::vector<Variant> variants_of(sw_op op, std::string_view but = {});
// The spec with the variant's attributes added, and its name in front.
NodeSpec with_variant(NodeSpec spec, const Variant& variant);

// The op's types, with f32 first, since a finding shows its first case.
std::vector<sw_dtype> dtypes_of(sw_op op);
// Whether core takes such a node.
bool is_valid_node(sw_op op, sw_dtype dtype, const NodeSpec& spec);

constexpr Level quick_if(bool condition) { return condition ? Level::quick : Level::full; }
constexpr bool not_quick = false;

struct CaseList {
  Level top_level;
  Recipes recipes = {};
  Recipes sweeps = {};  // They are listed after the cases of all ops.

  void add(Recipe recipe) {
    if (recipe.level <= top_level) recipes.push_back(std::move(recipe));
  }
};

// Adds cases of one op in one type. Their ids are "op/type/variant/spec/data/storage".
struct OpCases {
  CaseList& list;
  sw_op op;
  sw_dtype dtype;
  Variant variant = {};
  Level later = Level::full;  // The level of the cases that are not quick.
  bool has_gradient = is_wide_float(dtype);
  bool is_f32 = dtype == SW_F32;

  OpCases in(sw_dtype other) const { return {list, op, other}; }
  OpCases exhaustive() const { return {list, op, dtype, variant, Level::exhaustive}; }
  std::vector<OpCases> variants(std::string_view but = {}) const;
  const sw_op_info& info() const { return *sw_op_by_id(op); }
  bool is_last_type() const { return dtype == dtypes_of(op).back(); }
  bool has_attribute(std::string_view name) const;
  // The variant's value of an attribute, or 0.
  int64_t choice(std::string_view attribute) const;
  bool is_valid(const NodeSpec& spec) const {
    return is_valid_node(op, dtype, with_variant(spec, variant));
  }

  void add(const NodeSpec& spec, const Data& data, bool is_quick = true,
           Storage storage = Storage::plain) const;
  void add_each(const NodeSpec& spec, const std::vector<Data>& data, bool is_quick = true) const;
  // Each storage but the plain one.
  void add_each_storage(const NodeSpec& spec, const Data& data, bool is_quick = true) const;
  // Specs drawn from the seed: `quick_count` of them at quick, and five times as many at full.
  void add_random_specs(int quick_count, const std::function<NodeSpec(Random&)>& draw,
                        const Data& data) const;
  void add_graph(const std::string& name, bool is_quick,
                 const std::function<void(Case&, Random&)>& fill) const;
  // Every value of the type through a unary op, if the type has few enough.
  void add_sweep(const Attributes& attributes = {}) const;
};

// For the record of an op whose cases alternate with those of an op before it, which adds them.
inline void added_with_previous(const OpCases&) {}

// The cases of several ops.
void add_pattern_cases(CaseList& cases);
void add_huge_cases(CaseList& cases);
// "gradient/type/op/...": those of kinks and of layers, then of the small quick cases in the list.
void add_gradient_cases(CaseList& cases);

}  // namespace samewise::conformance
