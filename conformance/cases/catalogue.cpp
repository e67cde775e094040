#include "conformance/cases/catalogue.hpp"

#include <cstring>

#include "conformance/cases/gradients.hpp"

namespace samewise::conformance {
namespace {

const char* presentation_name(Presentation presentation) {
  constexpr const char* names[] = {"",       "constants", "permuted", "reversed",
                                   "gapped", "repeated",  "unaligned"};
  return names[static_cast<int>(presentation)];
}

std::string joined(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() ? a + b : a + "/" + b;
}

Ints strides_for(const Shape& shape, Presentation presentation) {
  Ints strides = dense_strides(shape);
  if (shape.empty()) return strides;
  if (presentation == Presentation::repeated) strides[0] = 0;
  if (presentation == Presentation::reversed) {
    for (int64_t& stride : strides) stride = -stride;
  }
  if (presentation == Presentation::gapped) {
    strides.back() = 2;
    for (size_t axis = shape.size(); axis-- > 1;) {
      strides[axis - 1] = strides[axis] * shape[axis] + 3;
    }
  }
  if (presentation == Presentation::permuted && shape.size() > 1) {
    const size_t inner = shape.size() > 2 ? 1 : 0;
    for (size_t axis = inner + 1; axis < shape.size(); ++axis) strides[axis] *= shape[inner];
    strides[inner] = 1;
  }
  return strides;
}

// Integer division by zero, or of the lowest value by -1, kills a careless process. That would hide
// all else in a case, so those pairs have cases of their own.
Tensor safe_divisor(const Tensor& divisor) {
  Ints words = words_of(divisor);
  for (int64_t& word : words) word = word == 0 ? 3 : word == -1 ? -2 : word;
  return tensor_of_words(divisor.dtype(), divisor.shape(), words);
}

}  // namespace

Tensor presented(const Tensor& tensor, Presentation presentation) {
  if (presentation <= Presentation::constants || tensor.count() == 0) return tensor;
  const Shape shape = tensor.shape();
  const Ints strides = strides_for(shape, presentation);
  const int64_t size = element_size(tensor.dtype());
  int64_t before = 0;
  int64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    before += std::max<int64_t>(0, -strides[axis] * (shape[axis] - 1));
    span += std::abs(strides[axis] * (shape[axis] - 1));
  }
  const auto memory = std::make_shared<std::vector<std::byte>>(span * size + 1);
  std::byte* origin =
      memory->data() + before * size + (presentation == Presentation::unaligned ? 1 : 0);
  const Tensor plain = tensor.plain();
  const auto* from = static_cast<const std::byte*>(plain.data());
  for (int64_t i = plain.count(); i-- > 0;) {
    int64_t offset = 0;
    int64_t rest = i;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      offset += rest % shape[axis] * strides[axis];
    }
    std::memcpy(origin + offset * size, from + i * size, size);
  }
  return Tensor::wrap(tensor.dtype(), shape, strides, origin, memory);
}

std::vector<Variant> variants_of(sw_op op, const std::vector<std::string_view>& but) {
  const sw_op_info& info = *sw_op_by_id(op);
  std::vector<Variant> variants(1);
  for (const sw_attribute_info* attribute : std::span(info.attributes, info.attribute_count)) {
    if (attribute->choice_count == 0 || std::ranges::count(but, attribute->name) != 0) continue;
    const bool is_flag = std::string_view(attribute->choices[0]->name) == "false";
    std::vector<Variant> longer;
    for (const Variant& variant : variants) {
      for (const sw_choice* choice : std::span(attribute->choices, attribute->choice_count)) {
        const char* name = !is_flag ? choice->name : choice->value != 0 ? attribute->name : "";
        longer.push_back({joined(variant.name, name), variant.attributes});
        longer.back().attributes.emplace_back(attribute->name, choice->value);
      }
    }
    variants = std::move(longer);
  }
  return variants;
}

Form varied(Form form, const Variant& variant) {
  form.name = joined(variant.name, form.name);
  for (const Attribute& attribute : variant.attributes) form.attributes.push_back(attribute);
  return form;
}

std::vector<sw_dtype> dtypes_of(sw_op op) {
  const sw_op_info& info = *sw_op_by_id(op);
  std::vector<sw_dtype> dtypes;
  for (const sw_dtype first : {SW_F32, SW_I32}) {
    if (std::count(info.dtypes, info.dtypes + info.dtype_count, first) != 0)
      dtypes.push_back(first);
  }
  for (const sw_dtype dtype : std::span(info.dtypes, info.dtype_count)) {
    if (dtype != SW_F32 && dtype != SW_I32) dtypes.push_back(dtype);
  }
  return dtypes;
}

bool is_valid(sw_op op, sw_dtype dtype, const Form& form) {
  try {
    const Graph graph;
    Values operands;
    for (const Slot& operand : form.operands) {
      operands.push_back(graph.input("x" + std::to_string(operands.size()),
                                     operand.dtype != 0 ? operand.dtype : dtype, operand.shape));
    }
    graph.add(op, operands, form.attributes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void fill_case(Case& c, const Form& form, const Data& data, Presentation presentation,
               Random& random) {
  Refs operands;
  for (const Slot& operand : form.operands) {
    const size_t k = operands.size();
    const sw_dtype dtype = operand.dtype != 0 ? operand.dtype : c.dtype;
    Tensor tensor = (operand.make ? operand.make : data.make)(
        dtype, operand.from.value_or(operand.shape), k, random);
    if (k == 1 && !operand.make && is_integer(dtype) && (c.op == SW_OP_DIV || c.op == SW_OP_REM)) {
      tensor = safe_divisor(tensor);
    }
    const bool is_first = k == 0 && !operand.from;
    const bool is_constant = presentation == Presentation::constants && !is_first &&
                             (operand.from || !form.operands[0].from);
    operands.push_back(is_constant ? c.constant(tensor) : c.input(presented(tensor, presentation)));
    if (operand.from) {
      operands.back() = c.add(SW_OP_BROADCAST, {operands.back()}, {{"shape", operand.shape}});
    }
  }
  const int node = c.add(c.op, operands, form.attributes).node;
  const size_t results = c.build().results[node].size();
  for (size_t i = 0; i < results; ++i) c.outputs.push_back({node, static_cast<int>(i)});
  c.has_random_data = data.is_random && presentation != Presentation::repeated;
}

void Catalogue::add(Recipe recipe) {
  if (wants(recipe.level)) recipes_.push_back(std::move(recipe));
}

void Catalogue::add(sw_op op, sw_dtype dtype, const std::string& name, Level level,
                    const Fill& fill) {
  add({op_name(op) + "/" + dtype_name(dtype) + "/" + name, op, dtype, level,
       [fill](Case& c, Random& random, int64_t) { fill(c, random); }});
}

void Catalogue::add(sw_op op, sw_dtype dtype, const Form& form, const Data& data, Level level,
                    Presentation presentation) {
  if (!wants(level)) return;
  add(op, dtype, joined(joined(form.name, data.name), presentation_name(presentation)), level,
      [=](Case& c, Random& random) { fill_case(c, form, data, presentation, random); });
}

void Catalogue::add_each(sw_op op, sw_dtype dtype, const Form& form, const std::vector<Data>& data,
                         Level level) {
  for (const Data& each : data) add(op, dtype, form, each, level);
}

void Catalogue::add_presentations(sw_op op, sw_dtype dtype, const Form& form, const Data& data,
                                  Level level) {
  if (form.operands.size() > 1) add(op, dtype, form, data, level, Presentation::constants);
  for (const Presentation presentation :
       {Presentation::permuted, Presentation::reversed, Presentation::gapped,
        Presentation::repeated, Presentation::unaligned}) {
    add(op, dtype, form, data, level, presentation);
  }
}

void Catalogue::add_drawn(sw_op op, sw_dtype dtype, int quick_count,
                          const std::function<Form(Random&)>& draw, const Data& data) {
  for (int i = 0; i < std::max(5 * quick_count, 4); ++i) {
    add(op, dtype, "drawn/" + data.name + "/" + std::to_string(i), quick_if(i < quick_count),
        [=](Case& c, Random& random) {
          Form form = draw(random);
          while (!is_valid(op, dtype, form)) form = draw(random);
          const int64_t way = random.one_in(2) ? 0 : random.between(1, 4);
          fill_case(c, form, data, static_cast<Presentation>(way), random);
        });
  }
}

Case Recipe::build(uint64_t seed, int64_t part) const {
  Case c{.id = id, .op = op, .dtype = dtype};
  Random random(seed, id);
  fill(c, random, part);
  return c;
}

Recipes all_recipes(Level level) {
  Catalogue catalogue(level);
  for (const auto add_family :
       {add_elementwise_cases, add_conversion_cases, add_movement_cases, add_reduction_cases,
        add_contraction_cases, add_window_cases, add_normalisation_cases, add_sampling_cases,
        add_recurrent_cases, add_control_cases, add_pattern_cases, add_onnx_spelling_cases,
        add_sweep_cases}) {
    add_family(catalogue);
  }
  Recipes recipes = catalogue.take();
  for (Recipe& recipe : gradient_recipes(recipes)) {
    if (recipe.level <= level) recipes.push_back(std::move(recipe));
  }
  return recipes;
}

}  // namespace samewise::conformance
