#include "tests/robustness/properties/random_graph.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/robustness/properties/random_builder.hpp"

namespace samewise::conformance {
namespace {

constexpr int64_t most_elements = 6000;

std::string ref_text(Ref ref) {
  return ref.is_source() ? fmt::format("s{}", ref.index)
                         : fmt::format("n{}.{}", ref.node, ref.index);
}

std::string refs_text(const Refs& refs) {
  std::vector<std::string> names;
  for (const Ref ref : refs) names.push_back(ref_text(ref));
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string indented_text(const Case& c, const std::string& indent) {
  const BuiltGraph built = c.build();
  std::string text;
  for (size_t i = 0; i < c.sources.size(); ++i) {
    const Tensor& t = c.sources[i].tensor;
    text += fmt::format("{}s{} = {} {} {}, strides {}: {}\n", indent, i,
                        c.sources[i].is_constant ? "constant" : "input", dtype_name(t.dtype()),
                        t.shape(), t.strides(), tensor_text(t, 12));
  }
  for (size_t i = 0; i < c.nodes.size(); ++i) {
    const Node& node = c.nodes[i];
    const Value& y = built.results[i][0];
    text += fmt::format("{}n{} = {}({}) -> {} {}", indent, i, op_name(node.op),
                        refs_text(node.inputs), dtype_name(y.dtype()), y.shape());
    for (const Attribute& a : node.attributes) {
      const std::string choice = choice_name(node, a.name);
      const auto spelled = [](const auto& value) { return fmt::format("{}", value); };
      text += fmt::format(" {}={}", a.name, choice.empty() ? std::visit(spelled, a.value) : choice);
    }
    text += "\n";
    for (const auto& body : node.bodies) text += indented_text(*body, indent + "  ");
  }
  return text + indent + "outputs " + refs_text(c.outputs) + "\n";
}

}  // namespace

int64_t RandomBuilder::size() {
  if (random.one_in(40)) return 0;
  return random.one_in(8) ? random.between(8, 35) : random.between(1, 5);
}

Shape RandomBuilder::shape(int64_t rank) {
  Shape sizes(rank);
  do {
    for (int64_t& extent : sizes) extent = size();
  } while (element_count(sizes) > most_elements / 4);
  return sizes;
}

Ints RandomBuilder::numbers(int64_t count, int64_t low, int64_t high) {
  Ints list(count);
  for (int64_t& number : list) number = random.between(low, high);
  return list;
}

Value RandomBuilder::source(const Tensor& tensor) {
  if (random.one_in(2)) return graph.constant(tensor);
  return input(with_storage(tensor, static_cast<Storage>(random.between(0, 6))));
}

Value RandomBuilder::source(sw_dtype type, const Shape& sizes) {
  if (element_count(sizes) > most_elements) throw Error(SW_INVALID_ARGUMENT, "too large");
  const Tensor tensor = random_tensor(type, sizes, random);
  if (tensor.count() == 0 || !random.one_in(is_exact ? 3 : 8)) return source(tensor);
  return source(sprinkled(tensor, special_values(type), 12, random));
}

Value RandomBuilder::indices(const Shape& sizes, int64_t low, int64_t high, sw_dtype type) {
  return source(tensor_of_words(type, sizes, numbers(element_count(sizes), low, high)));
}

Value RandomBuilder::any() { return random.one_in(3) ? random.pick(pool) : pool.back(); }

Value RandomBuilder::main_operand(sw_op op, int64_t least_rank, int64_t most_rank) {
  Value x = any();
  const std::vector<sw_dtype> types = dtypes_of(op);
  if (std::ranges::count(types, x.dtype()) == 0) {
    x = cast(x, random.one_in(3) ? random.pick(types) : types[0]);
  }
  Shape sizes = x.shape();
  while (std::ssize(sizes) < least_rank) {
    sizes.insert(sizes.begin() + random.between(0, std::ssize(sizes)), 1);
  }
  for (; std::ssize(sizes) > most_rank; sizes.pop_back()) sizes.end()[-2] *= sizes.back();
  return reshape(x, sizes);
}

Value RandomBuilder::operand(sw_dtype type, const Shape& sizes) {
  Values fitting;
  for (const Value& value : pool) {
    if (value.shape() == sizes) fitting.push_back(value);
  }
  if (!fitting.empty() && !random.one_in(3)) return cast(random.pick(fitting), type);
  if (!random.one_in(3)) return source(type, sizes);
  if (sizes.size() == 2 && random.one_in(2)) {
    return transpose(source(type, {sizes[1], sizes[0]}), {1, 0});
  }
  Shape smaller(sizes.begin() + random.between(0, std::ssize(sizes)), sizes.end());
  for (int64_t& extent : smaller) extent = random.one_in(2) ? 1 : extent;
  return broadcast(source(type, smaller), sizes);
}

Values RandomBuilder::add(sw_op op, const Values& operands, const Attributes& given) {
  const sw_op_info& info = *sw_op_by_id(op);
  for (int tries_left = 30;; --tries_left) {
    Attributes all = given;
    for (const sw_attribute_info* a : std::span(info.attributes, info.attribute_count)) {
      if (std::ranges::count(given, std::string(a->name), &Attribute::name) != 0) continue;
      const bool keeps_type = a->name == std::string("result_type") && !random.one_in(4);
      all.emplace_back(a->name, keeps_type
                                    ? operands[0].dtype()
                                    : a->choices[random.between(0, a->choice_count - 1)]->value);
    }
    try {
      return graph.add(op, operands, all);
    } catch (const Error&) {
      if (tries_left == 0 || all.size() == given.size()) throw;
    }
  }
}

void RandomBuilder::step() {
  const std::vector families = {draw_elementwise, draw_elementwise, draw_elementwise, draw_chain,
                                draw_chain,       draw_view,        draw_view,        draw_movement,
                                draw_movement,    draw_reduction,   draw_product,     draw_product,
                                draw_windows,     draw_windows,     draw_norm,        draw_rare,
                                draw_control,     draw_gradient,    draw_later_op};
  const auto is_fit = [&](const sw_node* node) {
    const bool is_loose = node->op != SW_OP_BODY_INPUT && sw_node_body(node, 0) == nullptr &&
                          sw_node_accuracy(node) != SW_ACCURACY_EXACT;
    return !(is_exact && is_loose) && element_count(shape_of(*node->outputs[0])) <= most_elements;
  };
  const Values before = pool;
  const int outer_depth = depth;
  for (Values results; pool.size() == before.size();) {
    const size_t first = graph.nodes().size();
    try {
      results = random.pick(families)(*this);
    } catch (const Error& error) {
      if (error.status() != SW_INVALID_ARGUMENT) throw;
      results.clear();
    }
    pool = before;
    depth = outer_depth;
    // The steps of a body have been checked one by one, and those that were refused stay behind.
    const auto added = graph.nodes().subspan(first);
    const bool is_control = !added.empty() && sw_node_body(added.back(), 0) != nullptr;
    if (is_control || std::ranges::all_of(added, is_fit)) {
      pool.insert(pool.end(), results.begin(), results.end());
    }
  }
}

Case random_case(uint64_t seed, GraphOptions options) {
  Random random(seed, "random graph");
  RandomBuilder d{
      {random.one_in(3) ? random.pick(dtypes_of(SW_OP_RESHAPE)) : sw_dtype{SW_F32}, random},
      options.is_exact};
  const Shape shape = d.shape(random.between(0, 4));
  const Tensor first = random_tensor(d.dtype, shape, random);
  d.pool = {d.input(with_storage(first, static_cast<Storage>(random.between(0, 6))))};
  for (int i = 0; i < options.steps; ++i) d.step();

  d.graph.output("", d.pool.back());
  const int64_t more = random.between(0, 1 + options.steps / 3);
  for (int64_t i = 0; i < more; ++i) d.graph.output("", random.pick(d.pool));
  return Case::from(d.graph, d.inputs).pruned();
}

std::string graph_text(const Case& c) { return indented_text(c, ""); }

}  // namespace samewise::conformance
