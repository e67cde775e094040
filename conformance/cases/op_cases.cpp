#include "conformance/cases/op_cases.hpp"

#include <cstring>

#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

constexpr const char* storage_names[] = {"",       "constants", "permuted", "reversed",
                                         "gapped", "repeated",  "unaligned"};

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

bool is_valid_node(sw_op op, sw_dtype dtype, const NodeSpec& spec) {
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

std::vector<Variant> variants_of(sw_op op, std::string_view but) {
  const sw_op_info& info = *sw_op_by_id(op);
  std::vector<Variant> variants(1);
  for (const sw_attribute_info* attribute : std::span(info.attributes, info.attribute_count)) {
    if (attribute->choice_count == 0 || but == attribute->name) continue;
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

std::vector<OpCases> OpCases::variants(std::string_view but) const {
  std::vector<OpCases> all;
  for (const Variant& each : variants_of(op, but)) all.push_back({list, op, dtype, each, later});
  return all;
}

bool OpCases::has_attribute(std::string_view name) const {
  const std::span attributes(info().attributes, info().attribute_count);
  return std::ranges::count(attributes, name, &sw_attribute_info::name) != 0;
}

int64_t OpCases::choice(std::string_view attribute) const {
  const Node node{op, {}, variant.attributes};
  return node.has(attribute) ? node.integer(attribute) : 0;
}

void OpCases::add_graph(const std::string& name, bool is_quick,
                        const std::function<void(Case&, Random&)>& fill) const {
  const std::string id = op_name(op) + "/" + dtype_name(dtype) + "/" + name;
  const auto fill_part = [fill](Case& c, Random& random, int64_t) { fill(c, random); };
  list.add({id, op, dtype, is_quick ? Level::quick : later, fill_part, 1, false, has_gradient});
}

void OpCases::add(const NodeSpec& spec, const Data& data, bool is_quick, Storage storage) const {
  if (!is_quick && later > list.top_level) return;
  const NodeSpec node = with_variant(spec, variant);
  add_graph(joined(joined(node.name, data.name), storage_names[static_cast<int>(storage)]),
            is_quick, [=](Case& c, Random& random) { fill_case(c, node, data, storage, random); });
}

void OpCases::add_each(const NodeSpec& spec, const std::vector<Data>& data, bool is_quick) const {
  for (const Data& each : data) add(spec, each, is_quick);
}

void OpCases::add_each_storage(const NodeSpec& spec, const Data& data, bool is_quick) const {
  using enum Storage;
  if (spec.operands.size() > 1) add(spec, data, is_quick, constants);
  for (const Storage storage : {permuted, reversed, gapped, repeated, unaligned}) {
    add(spec, data, is_quick, storage);
  }
}

void OpCases::add_random_specs(int quick_count, const std::function<NodeSpec(Random&)>& draw,
                               const Data& data) const {
  const auto fill = [draw, data, own = variant](Case& c, Random& random) {
    NodeSpec spec = with_variant(draw(random), own);
    while (!is_valid_node(c.op, c.dtype, spec)) spec = with_variant(draw(random), own);
    const int64_t way = random.one_in(2) ? 0 : random.between(1, 4);
    fill_case(c, spec, data, static_cast<Storage>(way), random);
  };
  for (int i = 0; i < std::max(5 * quick_count, 4); ++i) {
    add_graph("drawn/" + data.name + "/" + std::to_string(i), i < quick_count, fill);
  }
}

Case Recipe::build(uint64_t seed, int64_t part) const {
  Case c{.id = id, .op = op, .dtype = dtype};
  Random random(seed, id);
  fill(c, random, part);
  return c;
}

std::optional<Case> Recipe::build_if_valid(uint64_t seed, int64_t part) const {
  try {
    return build(seed, part);
  } catch (const InvalidCase&) {
    return std::nullopt;
  }
}

Recipes all_recipes(Level level, const std::vector<std::string>& needed) {
  const auto is_needed = [&](const std::string& name) {
    return needed.empty() || std::ranges::count(needed, name) != 0;
  };
  // Gradients are made from the cases of all ops.
  const auto is_op_needed = [&](sw_op op) {
    return is_needed("gradient") || is_needed(op_name(op));
  };
  CaseList cases{level};
  for (const OpFamily& family : op_families()) {
    if (std::ranges::none_of(family.records, is_op_needed, &OpRecord::op)) continue;
    const auto first = std::ssize(cases.recipes);
    for (const OpRecord& record : family.records) {
      for (const sw_dtype dtype : dtypes_of(record.op)) record.add_cases({cases, record.op, dtype});
    }
    if (!family.is_listed_by_type) continue;
    const std::vector<sw_dtype> dtypes = dtypes_of(family.records[0].op);
    std::ranges::stable_sort(cases.recipes.begin() + first, cases.recipes.end(), {},
                             [&](const Recipe& r) { return std::ranges::find(dtypes, r.dtype); });
  }
  add_pattern_cases(cases);
  std::ranges::stable_sort(cases.sweeps, {}, &Recipe::op);
  for (Recipe& sweep : cases.sweeps) cases.add(std::move(sweep));
  add_huge_cases(cases);
  if (is_needed("gradient")) add_gradient_cases(cases);
  return std::move(cases.recipes);
}

}  // namespace samewise::conformance
