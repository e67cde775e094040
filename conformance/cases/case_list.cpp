#include "conformance/cases/case_list.hpp"

#include <cstring>

#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

const char* storage_name(Storage storage) {
  constexpr const char* names[] = {"",       "constants", "permuted", "reversed",
                                   "gapped", "repeated",  "unaligned"};
  return names[static_cast<int>(storage)];
}

std::string joined(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() ? a + b : a + "/" + b;
}

Ints strides_for(const Shape& shape, Storage storage) {
  Ints strides = dense_strides(shape);
  if (shape.empty()) return strides;
  if (storage == Storage::repeated) strides[0] = 0;
  if (storage == Storage::reversed) {
    for (int64_t& stride : strides) stride = -stride;
  }
  if (storage == Storage::gapped) {
    strides.back() = 2;
    for (size_t axis = shape.size(); axis-- > 1;) {
      strides[axis - 1] = strides[axis] * shape[axis] + 3;
    }
  }
  if (storage == Storage::permuted && shape.size() > 1) {
    const size_t inner = shape.size() > 2 ? 1 : 0;
    for (size_t axis = inner + 1; axis < shape.size(); ++axis) strides[axis] *= shape[inner];
    strides[inner] = 1;
  }
  return strides;
}

void fill_case(Case& c, const NodeSpec& spec, const Data& data, Storage storage, Random& random) {
  Refs operands;
  for (const OperandSpec& operand : spec.operands) {
    const size_t k = operands.size();
    const sw_dtype dtype = operand.dtype != 0 ? operand.dtype : c.dtype;
    const Tensor tensor = (operand.make ? operand.make : data.make)(
        dtype, operand.from.value_or(operand.shape), k, random);
    const bool is_first = k == 0 && !operand.from;
    const bool is_constant =
        storage == Storage::constants && !is_first && (operand.from || !spec.operands[0].from);
    operands.push_back(is_constant ? c.constant(tensor) : c.input(with_storage(tensor, storage)));
    if (operand.from) {
      operands.back() = c.add(SW_OP_BROADCAST, {operands.back()}, {{"shape", operand.shape}});
    }
  }
  c.add(c.op, operands, spec.attributes);
  c.output_last_node();
  c.has_random_data = data.is_random && storage != Storage::repeated;
}

}  // namespace

Tensor with_storage(const Tensor& tensor, Storage storage) {
  if (storage <= Storage::constants || tensor.count() == 0) return tensor;
  const Shape shape = tensor.shape();
  const Ints strides = strides_for(shape, storage);
  const int64_t size = element_size(tensor.dtype());
  int64_t before = 0;
  int64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    before += std::max<int64_t>(0, -strides[axis] * (shape[axis] - 1));
    span += std::abs(strides[axis] * (shape[axis] - 1));
  }
  const auto memory = std::make_shared<std::vector<std::byte>>(span * size + 1);
  std::byte* origin = memory->data() + before * size + (storage == Storage::unaligned ? 1 : 0);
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

NodeSpec with_variant(NodeSpec spec, const Variant& variant) {
  spec.name = joined(variant.name, spec.name);
  for (const Attribute& attribute : variant.attributes) spec.attributes.push_back(attribute);
  return spec;
}

std::vector<sw_dtype> dtypes_of(sw_op op) {
  const sw_op_info& info = *sw_op_by_id(op);
  std::vector<sw_dtype> dtypes(info.dtypes, info.dtypes + info.dtype_count);
  for (const sw_dtype first : {SW_I32, SW_F32}) {
    std::ranges::stable_partition(dtypes, [=](sw_dtype dtype) { return dtype == first; });
  }
  return dtypes;
}

bool has_attribute(sw_op op, std::string_view name) {
  const sw_op_info& info = *sw_op_by_id(op);
  return std::ranges::count(std::span(info.attributes, info.attribute_count), name,
                            &sw_attribute_info::name) != 0;
}

bool is_valid(sw_op op, sw_dtype dtype, const NodeSpec& spec) {
  try {
    const Graph graph;
    Values operands;
    for (const OperandSpec& operand : spec.operands) {
      operands.push_back(graph.input("x" + std::to_string(operands.size()),
                                     operand.dtype != 0 ? operand.dtype : dtype, operand.shape));
    }
    graph.add(op, operands, spec.attributes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void CaseList::add(sw_op op, sw_dtype dtype, const std::string& name, Level level,
                   const Fill& fill) {
  const auto fill_part = [fill](Case& c, Random& random, int64_t) { fill(c, random); };
  Recipe recipe{op_name(op) + "/" + dtype_name(dtype) + "/" + name, op, dtype, level, fill_part};
  recipe.has_gradient = is_wide_float(dtype);
  add(std::move(recipe));
}

void CaseList::add(sw_op op, sw_dtype dtype, const NodeSpec& spec, const Data& data, Level level,
                   Storage storage) {
  if (level > top_level) return;
  add(op, dtype, joined(joined(spec.name, data.name), storage_name(storage)), level,
      [=](Case& c, Random& random) { fill_case(c, spec, data, storage, random); });
  if (spec.has_gradient) recipes.back().has_gradient = *spec.has_gradient;
}

void CaseList::add_each(sw_op op, sw_dtype dtype, const NodeSpec& spec,
                        const std::vector<Data>& data, Level level) {
  for (const Data& each : data) add(op, dtype, spec, each, level);
}

void CaseList::add_each_storage(sw_op op, sw_dtype dtype, const NodeSpec& spec, const Data& data,
                                Level level) {
  if (spec.operands.size() > 1) add(op, dtype, spec, data, level, Storage::constants);
  for (const Storage storage : {Storage::permuted, Storage::reversed, Storage::gapped,
                                Storage::repeated, Storage::unaligned}) {
    add(op, dtype, spec, data, level, storage);
  }
}

void CaseList::add_random_specs(sw_op op, sw_dtype dtype, int quick_count,
                                const std::function<NodeSpec(Random&)>& draw, const Data& data) {
  for (int i = 0; i < std::max(5 * quick_count, 4); ++i) {
    add(op, dtype, "drawn/" + data.name + "/" + std::to_string(i), quick_if(i < quick_count),
        [=](Case& c, Random& random) {
          NodeSpec spec = draw(random);
          while (!is_valid(op, dtype, spec)) spec = draw(random);
          const int64_t way = random.one_in(2) ? 0 : random.between(1, 4);
          fill_case(c, spec, data, static_cast<Storage>(way), random);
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
  CaseList cases{level};
  for (const OpFamily& family : op_families()) {
    const auto first = std::ssize(cases.recipes);
    for (const OpRecord& record : family.records) record.add_cases(cases, record.op);
    if (!family.is_listed_by_type) continue;
    const std::vector<sw_dtype> dtypes = dtypes_of(family.records[0].op);
    std::ranges::stable_sort(cases.recipes.begin() + first, cases.recipes.end(), {},
                             [&](const Recipe& r) { return std::ranges::find(dtypes, r.dtype); });
  }
  add_pattern_cases(cases);
  add_onnx_node_cases(cases);
  std::ranges::stable_sort(cases.sweeps, {}, &Recipe::op);
  for (Recipe& sweep : cases.sweeps) cases.add(std::move(sweep));
  add_huge_cases(cases);
  add_gradient_cases(cases);
  return std::move(cases.recipes);
}

}  // namespace samewise::conformance
