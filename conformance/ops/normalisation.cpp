// softmax, the norms and attention.
#include "conformance/cases/op_cases.hpp"
#include "conformance/ops/geometry.hpp"
#include "conformance/ops/onnx_open.hpp"

namespace samewise::conformance {
namespace {

void add_softmaxes(const OpCases& cases) {
  const auto along = [](const char* name, const Shape& shape, int64_t axis) {
    return NodeSpec{name, {{shape}}, {{"axis", axis}}};
  };
  const NodeSpec rows = along("rows", {9, 35}, 1);
  const NodeSpec middle = along("middle", {2, 5, 19}, 1);
  const std::vector<Data> kinds = {
      data::scaled("random", 2),
      data::scaled("large", 2, 1000),
      data::scaled("very_negative", 2, -1000),
      data::scaled("wide", 40),
      data::with("nan", nans, 100),
      data::with("masked", minus_infinity, 3),
      {"masked_rows", repeating({-infinity})},
      data::with("infinities", infinities, 100),
      data::with(
          "lowest", [](sw_dtype type) { return value_list(type, {lowest(type)}); }, 3),
      // Rows far apart, for which one maximum will not do.
      {"rows_apart", by_element([](const Element& e) {
         return e.random.bell() + 300 * static_cast<double>(e.index / e.shape.back() % 3);
       })}};
  cases.add_each(rows, kinds);
  cases.add_each(middle, kinds, cases.is_f32);
  cases.add_each(along("pairs", {7, 2}, 1), kinds, cases.is_f32);
  for (const NodeSpec& spec :
       {along("first", {6, 6}, 0), along("last", {2, 3, 4, 16}, 3), along("one", {3, 1}, 1),
        along("empty", {3, 0}, 1), along("no_rows", {0, 3}, 1), along("long", {2, 5003}, 1),
        along("many", {1031, 70}, 1)}) {
    cases.add(spec, kinds[0], cases.is_f32 || spec.name == "long");
    if (element_count(spec.operands[0].shape) < 1000) continue;
    cases.add_each(spec, {kinds[1], kinds[3], kinds[5]}, cases.is_f32);
  }
  cases.add_each_storage(middle, kinds[0], cases.is_f32);
}

// The parameters are well away from 0 and 1, so that leaving one out shows.
NodeSpec norm(const char* name, const Shape& x, const Shape& parameter, size_t parameters,
              Attributes attributes, double epsilon = 1e-5) {
  const Generator generators[] = {uniformly(0.5, 2), uniformly(-1, 1), uniformly(-1, 1),
                                  uniformly(0.25, 4)};
  NodeSpec spec{name, {{x}}, std::move(attributes)};
  for (size_t k = 0; k < parameters; ++k) spec.operands.push_back({parameter, generators[k]});
  // As in a model file, which holds an f32.
  spec.attributes.emplace_back("epsilon", static_cast<double>(static_cast<float>(epsilon)));
  return spec;
}

std::vector<Data> norm_data(sw_dtype dtype) {
  // As far out as the type can still tell values a unit apart.
  const double far = dtype == SW_F64 ? 1e9 : dtype == SW_F32 ? 2e4 : dtype == SW_F16 ? 1500 : 200;
  return {data::scaled("large_mean", 1, far),
          data::scaled("small_spread", 0.002),
          data::scaled("narrow_overflow", 1000),
          data::with("nan", nans, 150),
          data::with("infinities", infinities, 150),
          {"constant", repeating({3})},
          {"zeros", repeating({0})}};
}

// The first spec gets every kind of data.
void add_norm_specs(const OpCases& cases, const std::vector<NodeSpec>& specs) {
  const Data plain = data::scaled("random", 1.5, 0.5);
  for (const NodeSpec& spec : specs) {
    const bool is_first = &spec == specs.data();
    const bool is_long = spec.name.ends_with("long");
    cases.add(spec, plain, cases.is_f32 || is_first || is_long);
    if (is_first) {
      cases.add_each(spec, norm_data(cases.dtype));
    } else if (element_count(spec.operands[0].shape) > 0) {
      cases.add(spec, norm_data(cases.dtype)[0], cases.is_f32);
    }
  }
  cases.add_each_storage(specs[0], plain, cases.is_f32);
  if (!is_half(cases.dtype)) return;
  NodeSpec mixed = specs[0];
  mixed.name += "/f32_parameters";
  for (OperandSpec& operand : mixed.operands) {
    if (operand.shape != mixed.operands[0].shape) operand.dtype = SW_F32;
  }
  cases.add(mixed, plain);
}

// For any op with an "axis" and an "epsilon", whose operands after x are parameters of its rows.
void add_row_norms(const OpCases& cases) {
  const size_t parameters = cases.info().min_operands - 1;
  const auto from = [&](const char* name, const Shape& x, int64_t axis, double epsilon = 1e-5) {
    return norm(name, x, Shape(x.begin() + axis, x.end()), parameters, {{"axis", axis}}, epsilon);
  };
  add_norm_specs(
      cases, {from("rows", {9, 19}, 1), from("two_axes", {3, 4, 4}, 1), from("all", {3, 5}, 0),
              from("one", {4, 1}, 1), from("short", {9, 3}, 1), from("vector", {4, 64}, 1),
              from("large_epsilon", {5, 19}, 1, 0.25), from("no_epsilon", {5, 19}, 1, 0),
              from("no_rows", {0, 5}, 1), from("long", {3, 4133}, 1), from("many", {1031, 70}, 1)});
}

void add_layer_norms(const OpCases& cases) {
  NodeSpec pair = norm("pair", {1, 2}, {2}, 2, {{"axis", 1}});
  pair.operands[1].make = repeating({1});
  pair.operands[2].make = repeating({0});
  if (!is_half(cases.dtype)) {
    cases.add_each(pair, {{"4096", repeating({4096, 4097})}, {"30000", repeating({30000, 30001})}});
  }
  add_row_norms(cases);
}

std::vector<NodeSpec> channel_norms(const Attributes& own, size_t parameters,
                                    const std::string& prefix = "") {
  const auto in = [&](const std::string& name, const std::string& layout, int64_t batch,
                      int64_t channels, const Ints& spatial, double epsilon = 1e-5) {
    Attributes attributes = own;
    attributes.emplace_back("layout", layout);
    return norm((prefix + name).c_str(), shape_in_layout(layout, "NC", batch, channels, spatial),
                {channels}, parameters, attributes, epsilon);
  };
  std::vector<NodeSpec> specs = {in("nchw", "NCHW", 2, 6, {2, 3}),
                                 in("nhwc", "NHWC", 2, 18, {3, 3}),
                                 in("features", "NC", 5, 12, {}),
                                 in("signal", "NCW", 2, 6, {35}),
                                 in("volume", "NCDHW", 1, 6, {2, 3, 2}),
                                 in("batch_last", "CHWN", 3, 6, {2, 2}),
                                 in("large_epsilon", "NCHW", 2, 6, {6, 6}, 0.25),
                                 in("long", "NCHW", 2, 6, {75, 77})};
  if (parameters > 2) specs.push_back(in("no_batch", "NCHW", 0, 6, {2, 2}));
  if (parameters == 4) {
    specs.push_back(in("small_variance", "NCHW", 2, 6, {3, 3}, 1e-3));
    specs.back().operands[4].make = repeating({0, 1e-4, 1e-3, 0.01});
    specs.push_back(in("negative_scale", "NCHW", 2, 6, {3, 3}));
    specs.back().operands[1].make = repeating({-1.5, 0, 2});
  }
  return specs;
}

void add_group_norms(const OpCases& cases) {
  add_norm_specs(cases, channel_norms({{"groups", 3}}, 2));
  if (!cases.is_f32) return;
  add_norm_specs(cases, channel_norms({{"groups", 6}}, 2, "six_groups/"));
}

void add_batch_norms(const OpCases& cases) {
  add_norm_specs(cases, channel_norms({{"training", false}}, 4));
  add_norm_specs(cases, channel_norms({{"training", true}}, 2, "training/"));
}

void add_norm_gradients(const OpCases& cases) {
  std::vector<NodeSpec> specs = channel_norms({}, 3);
  for (NodeSpec& spec : specs) {
    spec.operands[3].make = uniformly(0.25, 4);
    spec.operands.push_back({spec.operands[0].shape, uniformly(-1, 2)});
  }
  // The mean must be taken from x first, or all digits cancel.
  NodeSpec far = specs[0];
  far.name += "/far_mean";
  const double mean = is_half(cases.dtype) ? 100 : cases.is_f32 ? 2e4 : 1e9;
  far.operands[2].make = repeating({mean});
  cases.add(far, data::scaled("random", 1, mean));
  add_norm_specs(cases, specs);
}

void add_attention(const OpCases& cases) {
  const auto sized = [&](const char* name, Shape batch, int64_t queries, int64_t keys,
                         int64_t depth, int64_t width, const Generator& bias = {}) {
    const auto of = [&](int64_t rows, int64_t columns) {
      Shape shape = batch;
      shape.insert(shape.end(), {rows, columns});
      return shape;
    };
    NodeSpec spec{
        name, {{of(queries, depth)}, {of(keys, depth)}, {of(keys, width)}}, {{"scale", 0.375}}};
    if (bias) spec.operands.push_back({of(queries, keys), bias});
    return spec;
  };
  // Whole blocks of keys are hidden, which a one-pass softmax meets before any finite score.
  const Generator mask = by_element([](const Element& e) {
    return e.index % e.shape.back() < 66 || e.random.one_in(3) ? -infinity : e.random.bell();
  });
  const NodeSpec heads = sized("heads", {2, 2}, 5, 9, 8, 7);
  cases.add_each(heads, {data::random(), data::scaled("sharp", 100)});
  cases.add(heads, data::with("nan", nans, 60), cases.is_f32);
  for (const NodeSpec& spec :
       {sized("square", {1, 2}, 6, 6, 6, 6), sized("more_queries", {1, 1}, 9, 4, 5, 3),
        sized("one_query", {1, 3}, 1, 35, 16, 16), sized("matrix", {}, 3, 4, 19, 2),
        sized("bias", {1, 2}, 5, 7, 4, 4, uniformly(-2, 2)),
        sized("mask", {1, 1}, 70, 90, 4, 4, mask),
        sized("all_masked", {1, 1}, 2, 3, 4, 4, repeating({-infinity})),
        sized("no_keys", {1, 1}, 3, 0, 4, 2), sized("no_queries", {1, 1}, 0, 3, 4, 2),
        sized("long", {1, 2}, 67, 259, 32, 19)}) {
    cases.add(spec, data::random(), cases.is_f32);
  }
  // A head that takes a tiled kernel several steps, in the keys' depth and in the values' width.
  cases.add(sized("wide", {1, 2}, 19, 40, 72, 136), data::random(), cases.variant.name == "none");
  cases.add_each_storage(heads, data::random(), cases.is_f32 && cases.variant.name == "none");
}

void add_attentions(const OpCases& cases) {
  for (const OpCases& variant : cases.variants()) add_attention(variant);
}

// ONNX gives 0 for these, and Samewise NaN. A NaN among the operands still has to pass.
Mask queries_without_keys(const EvaluatedNode& e) {
  const auto has_nan = [](const Tensor& t) { return std::ranges::any_of(numbers_of(t), is_nan); };
  return std::ranges::any_of(e.operands, has_nan) ? Mask() : nan_results(e);
}

}  // namespace

OpFamily normalisation_family() {
  using enum Property;
  const OpenInOnnx like_exp{.has_function = true};
  std::vector<OpRecord> records = {
      {SW_OP_SOFTMAX, add_softmaxes, softmax_bound, ordinary, no_overflow, like_exp},
      {SW_OP_LOG_SOFTMAX, add_softmaxes, log_softmax_bound, ordinary, no_overflow, like_exp},
      {SW_OP_LAYER_NORM, add_layer_norms, norm_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_RMS_NORM, add_row_norms, rms_norm_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_GROUP_NORM, add_group_norms, norm_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_BATCH_NORM, add_batch_norms, norm_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_BATCH_NORM_GRAD, add_norm_gradients, norm_gradient_bound, ordinary, no_overflow,
       nothing_open},
      {SW_OP_ATTENTION, add_attentions, attention_bound, ordinary, no_overflow,
       open_at(queries_without_keys)},
  };
  return {.records = std::move(records), .is_listed_by_type = true};
}

}  // namespace samewise::conformance
