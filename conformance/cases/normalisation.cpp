// Cases for softmax, the norms and attention.
#include "conformance/cases/catalogue.hpp"
#include "conformance/cases/geometry.hpp"

namespace samewise::conformance {
namespace {

Pool masked(sw_dtype dtype) { return pool_of(dtype, {-infinity}); }

void add_softmaxes(Catalogue& catalogue, sw_op op, sw_dtype dtype) {
  const auto along = [](const char* name, const Shape& shape, int64_t axis) {
    return Form{name, {{shape}}, {{"axis", axis}}};
  };
  const bool is_main = dtype == SW_F32;
  const Form rows = along("rows", {9, 35}, 1);
  const Form middle = along("middle", {2, 5, 19}, 1);
  const std::vector<Data> kinds = {
      data::scaled("random", 2),
      data::scaled("large", 2, 1000),
      data::scaled("very_negative", 2, -1000),
      data::scaled("wide", 40),
      data::with("nan", nans, 100),
      data::with("masked", masked, 3),
      {"masked_rows", repeating({-infinity})},
      data::with("infinities", infinities, 100),
      data::with(
          "lowest", [](sw_dtype type) { return pool_of(type, {lowest(type)}); }, 3),
      // Rows far apart, for which one maximum will not do.
      {"rows_apart", [](sw_dtype type, const Shape& shape, size_t, Random& random) {
         return generated(type, shape, [&](int64_t i) {
           return random.bell() + 300 * static_cast<double>(i / shape.back() % 3);
         });
       }}};
  catalogue.add_each(op, dtype, rows, kinds);
  catalogue.add_each(op, dtype, middle, kinds, quick_if(is_main));
  catalogue.add_each(op, dtype, along("pairs", {7, 2}, 1), kinds, quick_if(is_main));
  for (const Form& form :
       {along("first", {6, 6}, 0), along("last", {2, 3, 4, 16}, 3), along("one", {3, 1}, 1),
        along("empty", {3, 0}, 1), along("no_rows", {0, 3}, 1), along("long", {2, 5003}, 1),
        along("many", {1031, 70}, 1)}) {
    catalogue.add(op, dtype, form, kinds[0], quick_if(is_main || form.name == "long"));
    if (element_count(form.operands[0].shape) < 1000) continue;
    catalogue.add_each(op, dtype, form, {kinds[1], kinds[3], kinds[5]}, quick_if(is_main));
  }
  catalogue.add_presentations(op, dtype, middle, kinds[0], quick_if(is_main));
}

// The parameters are well away from 0 and 1, so that leaving one out shows.
Form norm(const char* name, const Shape& x, const Shape& parameter, size_t parameters,
          Attributes attributes, double epsilon = 1e-5) {
  const Maker makers[] = {uniformly(0.5, 2), uniformly(-1, 1), uniformly(-1, 1),
                          uniformly(0.25, 4)};
  Form form{name, {{x}}, std::move(attributes)};
  for (size_t k = 0; k < parameters; ++k) form.operands.push_back({parameter, makers[k]});
  // As in a model file, which holds an f32.
  form.attributes.emplace_back("epsilon", static_cast<double>(static_cast<float>(epsilon)));
  return form;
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

// The first form gets every kind of data.
void add_norm_forms(Catalogue& catalogue, sw_op op, sw_dtype dtype,
                    const std::vector<Form>& forms) {
  const bool is_main = dtype == SW_F32;
  const Data plain = data::scaled("random", 1.5, 0.5);
  for (const Form& form : forms) {
    const bool is_first = &form == forms.data();
    const bool is_long = form.name.ends_with("long");
    catalogue.add(op, dtype, form, plain, quick_if(is_main || is_first || is_long));
    if (is_first) {
      catalogue.add_each(op, dtype, form, norm_data(dtype));
    } else if (element_count(form.operands[0].shape) > 0) {
      catalogue.add(op, dtype, form, norm_data(dtype)[0], quick_if(is_main));
    }
  }
  catalogue.add_presentations(op, dtype, forms[0], plain, quick_if(is_main));
  if (!is_half(dtype)) return;
  Form mixed = forms[0];
  mixed.name += "/f32_parameters";
  const size_t end = op == SW_OP_BATCH_NORM_GRAD ? 4 : mixed.operands.size();
  for (size_t k = 1; k < end; ++k) mixed.operands[k].dtype = SW_F32;
  catalogue.add(op, dtype, mixed, plain);
}

void add_row_norms(Catalogue& catalogue, sw_op op, sw_dtype dtype) {
  const size_t parameters = op == SW_OP_LAYER_NORM ? 2 : 1;
  const auto from = [&](const char* name, const Shape& x, int64_t axis, double epsilon = 1e-5) {
    return norm(name, x, Shape(x.begin() + axis, x.end()), parameters, {{"axis", axis}}, epsilon);
  };
  if (op == SW_OP_LAYER_NORM && !is_half(dtype)) {
    Form pair = from("pair", {1, 2}, 1);
    pair.operands[1].make = repeating({1});
    pair.operands[2].make = repeating({0});
    catalogue.add_each(op, dtype, pair,
                       {{"4096", repeating({4096, 4097})}, {"30000", repeating({30000, 30001})}});
  }
  add_norm_forms(
      catalogue, op, dtype,
      {from("rows", {9, 19}, 1), from("two_axes", {3, 4, 4}, 1), from("all", {3, 5}, 0),
       from("one", {4, 1}, 1), from("short", {9, 3}, 1), from("vector", {4, 64}, 1),
       from("large_epsilon", {5, 19}, 1, 0.25), from("no_epsilon", {5, 19}, 1, 0),
       from("no_rows", {0, 5}, 1), from("long", {3, 4133}, 1), from("many", {1031, 70}, 1)});
}

void add_channel_norms(Catalogue& catalogue, sw_op op, sw_dtype dtype, const Attributes& own,
                       size_t parameters, const std::string& prefix) {
  const auto in = [&](const std::string& name, const std::string& layout, int64_t batch,
                      int64_t channels, const Ints& spatial, double epsilon = 1e-5) {
    Attributes attributes = own;
    attributes.emplace_back("layout", layout);
    return norm((prefix + name).c_str(), arranged(layout, "NC", batch, channels, spatial),
                {channels}, parameters, attributes, epsilon);
  };
  std::vector<Form> forms = {in("nchw", "NCHW", 2, 6, {2, 3}),
                             in("nhwc", "NHWC", 2, 18, {3, 3}),
                             in("features", "NC", 5, 12, {}),
                             in("signal", "NCW", 2, 6, {35}),
                             in("volume", "NCDHW", 1, 6, {2, 3, 2}),
                             in("batch_last", "CHWN", 3, 6, {2, 2}),
                             in("large_epsilon", "NCHW", 2, 6, {6, 6}, 0.25),
                             in("long", "NCHW", 2, 6, {75, 77})};
  if (op == SW_OP_BATCH_NORM_GRAD) {
    forms.push_back(in("no_batch", "NCHW", 0, 6, {2, 2}));
    for (Form& form : forms) {
      form.operands[3].make = uniformly(0.25, 4);
      form.operands.push_back({form.operands[0].shape, uniformly(-1, 2)});
    }
    // The mean must be taken from x first, or all digits cancel.
    Form far = forms[0];
    far.name += "/far_mean";
    const double mean = is_half(dtype) ? 100 : dtype == SW_F32 ? 2e4 : 1e9;
    far.operands[2].make = repeating({mean});
    catalogue.add(op, dtype, far, data::scaled("random", 1, mean));
  }
  if (parameters == 4) {
    forms.push_back(in("no_batch", "NCHW", 0, 6, {2, 2}));
    forms.push_back(in("small_variance", "NCHW", 2, 6, {3, 3}, 1e-3));
    forms.back().operands[4].make = repeating({0, 1e-4, 1e-3, 0.01});
    forms.push_back(in("negative_scale", "NCHW", 2, 6, {3, 3}));
    forms.back().operands[1].make = repeating({-1.5, 0, 2});
  }
  add_norm_forms(catalogue, op, dtype, forms);
}

void add_attention(Catalogue& catalogue, sw_dtype dtype, const Variant& variant) {
  const auto sized = [&](const char* name, Shape batch, int64_t queries, int64_t keys,
                         int64_t depth, int64_t width, const Maker& bias = {}) {
    const auto of = [&](int64_t rows, int64_t columns) {
      Shape shape = batch;
      shape.insert(shape.end(), {rows, columns});
      return shape;
    };
    Form form{
        name, {{of(queries, depth)}, {of(keys, depth)}, {of(keys, width)}}, {{"scale", 0.375}}};
    if (bias) form.operands.push_back({of(queries, keys), bias});
    return varied(form, variant);
  };
  const Maker mask = [](sw_dtype type, const Shape& shape, size_t, Random& random) {
    // Whole blocks of keys are hidden, which a one-pass softmax meets before any finite score.
    return generated(type, shape, [&](int64_t i) {
      return i % shape.back() < 66 || random.one_in(3) ? -infinity : random.bell();
    });
  };
  const bool is_main = dtype == SW_F32;
  const Form heads = sized("heads", {2, 2}, 5, 9, 8, 7);
  catalogue.add_each(SW_OP_ATTENTION, dtype, heads, {data::random(), data::scaled("sharp", 100)});
  catalogue.add(SW_OP_ATTENTION, dtype, heads, data::with("nan", nans, 60), quick_if(is_main));
  for (const Form& form :
       {sized("square", {1, 2}, 6, 6, 6, 6), sized("more_queries", {1, 1}, 9, 4, 5, 3),
        sized("one_query", {1, 3}, 1, 35, 16, 16), sized("matrix", {}, 3, 4, 19, 2),
        sized("bias", {1, 2}, 5, 7, 4, 4, uniformly(-2, 2)),
        sized("mask", {1, 1}, 70, 90, 4, 4, mask),
        sized("all_masked", {1, 1}, 2, 3, 4, 4, repeating({-infinity})),
        sized("no_keys", {1, 1}, 3, 0, 4, 2), sized("no_queries", {1, 1}, 0, 3, 4, 2),
        sized("long", {1, 2}, 67, 259, 32, 19)}) {
    catalogue.add(SW_OP_ATTENTION, dtype, form, data::random(), quick_if(is_main));
  }
  // A head that takes a tiled kernel several steps, in the keys' depth and in the values' width.
  catalogue.add(SW_OP_ATTENTION, dtype, sized("wide", {1, 2}, 19, 40, 72, 136), data::random(),
                quick_if(variant.name == "none"));
  catalogue.add_presentations(SW_OP_ATTENTION, dtype, heads, data::random(),
                              quick_if(is_main && variant.name == "none"));
}

}  // namespace

void add_normalisation_cases(Catalogue& catalogue) {
  for (const sw_dtype dtype : dtypes_of(SW_OP_SOFTMAX)) {
    add_softmaxes(catalogue, SW_OP_SOFTMAX, dtype);
    add_softmaxes(catalogue, SW_OP_LOG_SOFTMAX, dtype);
    add_row_norms(catalogue, SW_OP_LAYER_NORM, dtype);
    add_row_norms(catalogue, SW_OP_RMS_NORM, dtype);
    add_channel_norms(catalogue, SW_OP_GROUP_NORM, dtype, {{"groups", 3}}, 2, "");
    if (dtype == SW_F32) {
      add_channel_norms(catalogue, SW_OP_GROUP_NORM, dtype, {{"groups", 6}}, 2, "six_groups/");
    }
    add_channel_norms(catalogue, SW_OP_BATCH_NORM, dtype, {{"training", false}}, 4, "");
    add_channel_norms(catalogue, SW_OP_BATCH_NORM, dtype, {{"training", true}}, 2, "training/");
    add_channel_norms(catalogue, SW_OP_BATCH_NORM_GRAD, dtype, {}, 3, "");
    for (const Variant& variant : variants_of(SW_OP_ATTENTION))
      add_attention(catalogue, dtype, variant);
  }
}

}  // namespace samewise::conformance
