// What the families of cases are written with. A case of one node is a form (shapes and
// attributes), filled with some data, and presented to the subject in some way.
#pragma once

#include "conformance/cases/data.hpp"
#include "conformance/cases/recipe.hpp"

namespace samewise::conformance {

// One operand of a form.
struct Slot {
  Shape shape;
  Maker make = {};                 // In place of the case's data.
  sw_dtype dtype = 0;              // In place of the case's type.
  std::optional<Shape> from = {};  // If set, the source has this shape, and is broadcast.
};

struct Form {
  std::string name;  // May be empty.
  std::vector<Slot> operands;
  Attributes attributes = {};
};

enum class Presentation {
  plain,
  constants,  // Every operand but the first is a constant.
  permuted,   // Axis 1 is innermost in memory, as in channels-last.
  reversed,   // Negative strides.
  gapped,     // Every second element of rows that are padded.
  repeated,   // A zero stride on the first axis.
  unaligned   // At an odd address.
};

// The same elements in another order in memory. `repeated` has to repeat the first slice.
Tensor presented(const Tensor& tensor, Presentation presentation);

// One choice for each of an op's enumerated attributes, such as "max/first".
struct Variant {
  std::string name;
  Attributes attributes;
};
// Every combination, valid or not, apart from the attributes that are named.
std::vector<Variant> variants_of(sw_op op, const std::vector<std::string_view>& but = {});
// The form with the variant's attributes added, and its name in front.
Form varied(Form form, const Variant& variant);

// The op's types, with f32 first, since a finding shows its first case.
std::vector<sw_dtype> dtypes_of(sw_op op);
// Whether core takes a node of this form.
bool is_valid(sw_op op, sw_dtype dtype, const Form& form);

void fill_case(Case& c, const Form& form, const Data& data, Presentation presentation,
               Random& random);

constexpr Level quick_if(bool condition) { return condition ? Level::quick : Level::full; }

class Catalogue {
 public:
  using Fill = std::function<void(Case&, Random&)>;

  explicit Catalogue(Level level) : level_(level) {}

  bool wants(Level level) const { return level <= level_; }
  void add(Recipe recipe);
  // The id is "op/type/name".
  void add(sw_op op, sw_dtype dtype, const std::string& name, Level level, const Fill& fill);
  void add(sw_op op, sw_dtype dtype, const Form& form, const Data& data, Level level = Level::quick,
           Presentation presentation = Presentation::plain);
  void add_each(sw_op op, sw_dtype dtype, const Form& form, const std::vector<Data>& data,
                Level level = Level::quick);
  // Each presentation but the plain one.
  void add_presentations(sw_op op, sw_dtype dtype, const Form& form, const Data& data, Level level);
  // Forms that the seed draws: `quick_count` of them at quick, and five times as many at full.
  void add_drawn(sw_op op, sw_dtype dtype, int quick_count,
                 const std::function<Form(Random&)>& draw, const Data& data);

  Recipes take() { return std::move(recipes_); }

 private:
  Level level_;
  Recipes recipes_;
};

void add_elementwise_cases(Catalogue& catalogue);
void add_conversion_cases(Catalogue& catalogue);
void add_movement_cases(Catalogue& catalogue);
void add_reduction_cases(Catalogue& catalogue);
void add_contraction_cases(Catalogue& catalogue);
void add_window_cases(Catalogue& catalogue);
void add_normalisation_cases(Catalogue& catalogue);
void add_sampling_cases(Catalogue& catalogue);
void add_recurrent_cases(Catalogue& catalogue);
void add_control_cases(Catalogue& catalogue);
void add_pattern_cases(Catalogue& catalogue);
void add_onnx_spelling_cases(Catalogue& catalogue);
void add_sweep_cases(Catalogue& catalogue);

}  // namespace samewise::conformance
