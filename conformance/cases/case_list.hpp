// What cases are written with. A case of one node has a spec (shapes and attributes), data that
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
  std::optional<bool> has_gradient = {};  // By default, if the case's type is a float of 16+ bits.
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
// Every combination, valid or not, apart from the attributes that are named.
std::vector<Variant> variants_of(sw_op op, const std::vector<std::string_view>& but = {});
// The spec with the variant's attributes added, and its name in front.
NodeSpec with_variant(NodeSpec spec, const Variant& variant);

// The op's types, with f32 first, since a finding shows its first case.
std::vector<sw_dtype> dtypes_of(sw_op op);
bool has_attribute(sw_op op, std::string_view name);
// Whether core takes a node of this spec.
bool is_valid(sw_op op, sw_dtype dtype, const NodeSpec& spec);

constexpr Level quick_if(bool condition) { return condition ? Level::quick : Level::full; }

struct CaseList {
  using Fill = std::function<void(Case&, Random&)>;

  Level top_level;
  Recipes recipes = {};
  Recipes sweeps = {};  // They are listed after the cases of all ops.

  void add(Recipe recipe) {
    if (recipe.level <= top_level) recipes.push_back(std::move(recipe));
  }
  // The id is "op/type/name".
  void add(sw_op op, sw_dtype dtype, const std::string& name, Level level, const Fill& fill);
  void add(sw_op op, sw_dtype dtype, const NodeSpec& spec, const Data& data,
           Level level = Level::quick, Storage storage = Storage::plain);
  void add_each(sw_op op, sw_dtype dtype, const NodeSpec& spec, const std::vector<Data>& data,
                Level level = Level::quick);
  // Each storage but the plain one.
  void add_each_storage(sw_op op, sw_dtype dtype, const NodeSpec& spec, const Data& data,
                        Level level);
  // Specs drawn from the seed: `quick_count` of them at quick, and five times as many at full.
  void add_random_specs(sw_op op, sw_dtype dtype, int quick_count,
                        const std::function<NodeSpec(Random&)>& draw, const Data& data);
  // Every value of the type through a unary op, if the type has few enough.
  void add_sweep(sw_op op, sw_dtype dtype, const NodeSpec& spec, Level level_for_8_bits);
};

// For an op's record: cases that are added type by type.
inline auto for_each_type(void (*add)(CaseList&, sw_op, sw_dtype)) {
  return [add](CaseList& cases, sw_op op) {
    for (const sw_dtype dtype : dtypes_of(op)) add(cases, op, dtype);
  };
}
// For the record of an op whose cases alternate with those of the op before it, which adds both.
inline void added_with_previous(CaseList&, sw_op) {}

// The cases of several ops.
void add_pattern_cases(CaseList& cases);
void add_onnx_node_cases(CaseList& cases);
void add_huge_cases(CaseList& cases);
// "gradient/type/op/...": those of kinks and of layers, then of the small quick cases in the list.
void add_gradient_cases(CaseList& cases);

}  // namespace samewise::conformance
