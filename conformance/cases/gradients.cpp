// Cases whose graphs are gradients, as core writes them.
#include <map>
#include <samewise/cpp/array.hpp>
#include <samewise/cpp/grad.hpp>

#include "conformance/cases/case_builder.hpp"

namespace samewise::conformance {
namespace {

// How many of an op's cases quick differentiates in f32. In other types it takes one.
constexpr size_t quick_gradients = 5;

// Makes `c` the gradients of `results` by the graph's float inputs, with seeds as further inputs.
void fill_gradients(Case& c, const Graph& graph, Tensors inputs, const Values& results,
                    Random& random) {
  Values sources;
  for (const sw_value* input : std::span(graph.info().inputs, graph.info().input_count)) {
    if (is_wide_float(input->dtype)) sources.emplace_back(graph, input);
  }
  Values outputs;
  Values seeds;
  for (const Value& result : results) {
    if (!is_wide_float(result.dtype())) continue;
    outputs.push_back(result);
    inputs.push_back(random_tensor(result.dtype(), result.shape(), random));
    seeds.push_back(
        graph.input("seed" + std::to_string(seeds.size()), result.dtype(), result.shape()));
  }
  const auto forward_outputs = static_cast<ptrdiff_t>(graph.info().output_count);
  for (const Value& gradient : grad(outputs, seeds, sources)) graph.output("", gradient);
  Case drawn = Case::from(graph, inputs);
  drawn.outputs.erase(drawn.outputs.begin(), drawn.outputs.begin() + forward_outputs);
  drawn = drawn.pruned();
  // A gradient that is only a seed, a view or zeros would leave a backend nothing to do.
  const auto is_view = [](const Node& node) { return (node.info().traits & SW_TRAIT_VIEW) != 0; };
  if (std::ranges::all_of(drawn.nodes, is_view)) {
    for (Ref& output : drawn.outputs) output = drawn.add(SW_OP_NEG, {output});
  }
  c.take_graph(std::move(drawn));
}

// A gradient has many nodes, so only small cases on ordinary memory are differentiated.
bool suits_differentiation(const Recipe& recipe) {
  if (!recipe.has_gradient || recipe.level != Level::quick ||
      (sw_op_by_id(recipe.op)->traits & SW_TRAIT_DIFFERENTIABLE) == 0) {
    return false;
  }
  constexpr const char* unsuitable[] = {
      "/large/",    "/long/",     "/very_long/", "/many/",     "/tall/",     "/wide/",
      "/deep/",     "/blocks/",   "/crowded/",   "/stall/",    "/mask/",     "/constants/",
      "/permuted/", "/reversed/", "/gapped/",    "/repeated/", "/unaligned/"};
  const std::string parts = recipe.id + "/";
  return std::ranges::none_of(
      unsuitable, [&](const char* part) { return parts.find(part) != std::string::npos; });
}

Recipe differentiated(const Recipe& forward, Level level) {
  const auto fill = [forward](Case& c, Random& random, int64_t) {
    Case plain{.op = forward.op, .dtype = forward.dtype};
    forward.fill(plain, random, 0);
    const BuiltGraph built = plain.build();
    const Values results = list_of(plain.outputs, [&](Ref output) { return built[output]; });
    fill_gradients(c, built.graph, plain.inputs(), results, random);
  };
  const std::string type = dtype_name(forward.dtype);
  const std::string op = op_name(forward.op);
  const std::string rest = forward.id.substr(op.size() + 1 + type.size());
  return {"gradient/" + type + "/" + op + rest, 0, forward.dtype, level, fill};
}

// A few nodes, on inputs of these shapes.
struct Layer {
  const char* name;
  std::vector<Shape> shapes;
  Value (*draw)(const Values&);
};

// Their inputs are small whole numbers, so that many lie on a kink.
std::vector<Layer> kink_layers() {
  const Shape line = {67};
  using In = const Values&;
  return {{"relu", {line}, [](In v) { return relu(v[0]); }},
          {"abs", {line}, [](In v) { return abs(v[0]); }},
          {"leaky_relu", {line}, [](In v) { return leaky_relu(v[0], 0.25); }},
          {"clip", {line}, [](In v) { return clip(v[0], 0.0, 1.0); }},
          {"maximum", {line, line}, [](In v) { return maximum(v[0], v[1]); }},
          {"minimum", {line, line}, [](In v) { return minimum(v[0], v[1]); }},
          {"reduce", {{9, 7}}, [](In v) { return reduce(v[0], SW_REDUCE_MAX, {1}); }},
          {"max_pool", {{1, 3, 6, 6}}, [](In v) { return max_pool(relu(v[0]), {2, 2}); }}};
}

Value trained_norm(const Value& x, const Value& scale, const Value& bias) {
  return apply(SW_OP_BATCH_NORM, {x, scale, bias},
               {{"layout", std::string("NHWC")}, {"epsilon", 0x1p-10}, {"training", true}});
}

Value convolved(const Value& x, const Value& w, int64_t stride = 1) {
  const Ints pads(2, w.shape()[2] / 2);
  return conv(x, w, {"NHWC", "OIHW", {stride, stride}, {}, pads, pads});
}

// What backends fuse in a training step.
std::vector<Layer> network_layers() {
  const Shape image = {2, 5, 4, 19};
  const Shape vector = {19};
  using In = const Values&;
  return {{"norm_relu",
           {image, vector, vector},
           [](In v) { return relu(trained_norm(v[0], v[1], v[2])); }},
          {"norm_add_relu",
           {image, vector, vector, image},
           [](In v) { return relu(trained_norm(v[0], v[1], v[2]) + v[3]); }},
          {"two_norms_read_twice",
           {image, vector, vector, image},
           [](In v) {
             const Value first = trained_norm(v[0], v[1], v[2]);
             const Value y = relu(first + trained_norm(v[3], v[2], v[1]));
             return y + y * 0.5;
           }},
          {"shared_conv",
           {image, {19, 19, 3, 3}},
           [](In v) { return convolved(relu(convolved(v[0], v[1])), v[1], 2); }},
          {"conv_skip", {image, {19, 19, 1, 1}}, [](In v) { return convolved(v[0], v[1]) + v[0]; }},
          {"dense_log_softmax", {{5, 19}, {19, 7}, {7}}, [](In v) {
             return log_softmax(matmul(v[0], v[1]) + v[2]);
           }}};
}

Recipe layer_recipe(const Layer& layer, sw_dtype dtype, const Data& data) {
  const auto fill = [=](Case& c, Random& random, int64_t) {
    CaseBuilder s{dtype, random};
    Values values;
    for (const Shape& shape : layer.shapes) {
      values.push_back(s.input(data.make(dtype, shape, values.size(), random)));
    }
    fill_gradients(c, s.graph, s.inputs, {layer.draw(values)}, random);
  };
  return {"gradient/" + dtype_name(dtype) + "/" + layer.name + "/" + data.name, 0, dtype,
          quick_if(dtype == SW_F32), fill};
}

}  // namespace

void add_gradient_cases(CaseList& cases) {
  std::map<std::pair<sw_op, sw_dtype>, Recipes> groups;
  for (const Recipe& recipe : cases.recipes) {
    if (suits_differentiation(recipe)) groups[{recipe.op, recipe.dtype}].push_back(recipe);
  }
  for (const sw_dtype dtype : {SW_F32, SW_F16, SW_BF16, SW_F64}) {
    for (const Layer& layer : kink_layers()) {
      cases.add(layer_recipe(layer, dtype, {"kinks", whole_numbers(-1, 2)}));
    }
    for (const Layer& layer : network_layers()) {
      cases.add(layer_recipe(layer, dtype, data::random()));
      cases.add(layer_recipe(layer, dtype, data::with("nan", nans, 400)));
    }
  }
  for (const auto& [key, group] : groups) {
    const size_t step = key.second == SW_F32 ? group.size() / quick_gradients + 1 : group.size();
    for (size_t i = 0; i < group.size(); ++i) {
      cases.add(differentiated(group[i], quick_if(i % step == 0)));
    }
  }
}

}  // namespace samewise::conformance
