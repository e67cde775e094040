// The ops of ai.onnx.ml that prepare features and labels.
#include "import/classical.hpp"

#include <cmath>

#include "import/families.hpp"
#include "import/lookup.hpp"

namespace samewise::onnx {
namespace {

Values lower_binarizer(Call& call) {
  const Value x = call.operand(0);
  const Value real = is_float(x.dtype()) ? x : cast(x, SW_F64);
  return {cast(real > call.real("threshold", 0), x.dtype())};
}

// A vector gives a matrix of one row.
Values lower_feature_extractor(Call& call) {
  const Value x = call.operand(0).rank() == 1 ? expand_dims(call.operand(0), 0) : call.operand(0);
  const Value indices = reshape(call.operand(1), {element_count(call.operand(1).shape())});
  return {gather(x, call.checked_positions(indices, size_of(x, -1)), -1)};
}

// From one number, or one for each feature.
Value for_each_feature(const Value& list, const Value& x) {
  const Value typed = cast(list, x.dtype());
  if (size_of(list, 0) == 1) return reshape(typed, {});
  require_rank(x, 1, "the input");
  return along_axis(typed, x.rank() == 1 ? 0 : 1, x.shape());
}

Values lower_scaler(Call& call) {
  Value x = cast(call.operand(0), call.operand(0).dtype() == SW_F64 ? SW_F64 : SW_F32);
  if (call.has("offset")) x = x - for_each_feature(float_list(call, "offset"), x);
  if (call.has("scale")) x = x * for_each_feature(float_list(call, "scale"), x);
  return {cast(x, SW_F32)};
}

// A row whose norm is 0 stays as it is.
Values lower_normalizer(Call& call) {
  const Value x = feature_rows(call);
  const int64_t kind = call.choice("norm", {{"MAX", 0}, {"L1", 1}, {"L2", 2}}, 0);
  const Value norm = kind == 0   ? reduce(x, SW_REDUCE_MAX, {1}, true)
                     : kind == 1 ? sum(abs(x), {1}, true)
                                 : sqrt(sum(x * x, {1}, true));
  return {reshape(cast(x / select(equal(norm, 0), 1, norm), SW_F32), call.operand(0).shape())};
}

Values lower_imputer(Call& call) {
  const Value x = call.operand(0);
  const double real = call.real("replaced_value_float", 0);
  const int64_t whole = call.integer("replaced_value_int64", 0);
  if (!is_float(x.dtype())) {
    const Value fills = integer_list(call.graph(), call.ints("imputed_value_int64s"));
    return {select(equal(cast(x, SW_I64), whole), for_each_feature(fills, x), x)};
  }
  return {select(std::isnan(real) ? not_equal(x, x) : equal(x, real),
                 for_each_feature(float_list(call, "imputed_value_floats"), x), x)};
}

Values lower_feature_vectorizer(Call& call) {
  const Ints widths = call.ints("inputdimensions");
  Values parts = call.operands();
  if (widths.size() != parts.size()) {
    invalid("it has {} operands and {} \"inputdimensions\"", parts.size(), widths.size());
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    const Value rows = as_matrix(parts[i], parts[i].rank() > 1 ? 1 : 0);
    parts[i] = fit_axis(cast(rows, SW_F32), 1, widths[i]);
  }
  return {concat(parts, 1)};
}

Values lower_one_hot_encoder(Call& call) {
  if (call.has("cats_strings")) unsupported("these strings are not supported");
  const Ints categories = call.ints("cats_int64s");
  const int64_t count = std::ssize(categories);
  const Value x = call.operand(0);
  const Value places =
      KeyPlaces(categories).place_of(reshape(cast(x, SW_I64), {extent(x.shape())}));
  // An unknown category is reported as the index after the last.
  if (call.integer("zeros", 1) == 0) call.checked_positions(places, count);
  const Value marks = scatter_per_sample(full(call.graph(), SW_F32, {size_of(places, 0), count}, 0),
                                         places, full(call.graph(), SW_F32, places.shape(), 1), 1);
  return {reshape(marks, joined(x.shape(), {count}))};
}

// LabelEncoder's "keys" or "values", as a vector.
Tensor encoder_list(Call& call, const std::string& role) {
  if (call.has(role + "_int64s")) return vector_of(call.ints(role + "_int64s"));
  if (call.has(role + "_floats")) return vector_of(SW_F32, call.reals(role + "_floats"));
  const auto* weight =
      call.has(role + "_tensor") ? std::get_if<Weight>(&call.attribute(role + "_tensor")) : nullptr;
  if (weight == nullptr || weight->dtype == 0) unsupported("its {} are not supported", role);
  return weight->constant.read();
}

struct EncoderTable {
  KeyPlaces keys;
  Constant values;
};

Value encoder_default(Call& call, sw_dtype dtype) {
  const Graph& graph = call.graph();
  if (call.has("default_tensor")) {
    return cast(as_scalar(graph.constant(encoder_list(call, "default")), "the default"), dtype);
  }
  if (is_float(dtype)) return full(graph, dtype, {}, call.real("default_float", -0.0));
  return cast(integer_in(graph, call.integer("default_int64", -1)), dtype);
}

Values lower_label_encoder(Call& call) {
  const EncoderTable& table = call.memoised([&] {
    const Tensor keys = encoder_list(call, "keys");
    const Tensor values = encoder_list(call, "values");
    if (keys.rank() != 1 || keys.shape() != values.shape() || keys.count() == 0) {
      invalid("it has {} keys and {} values", keys.count(), values.count());
    }
    return EncoderTable{
        is_float(keys.dtype()) ? KeyPlaces(keys.to_doubles()) : KeyPlaces(integers_of(keys)),
        Constant(values)};
  });
  call.ignore_starting_with({"keys_", "values_", "default_"});
  const Value values = call.graph().constant(table.values);
  const Value place = table.keys.place_of(call.operand(0));
  return {select(place < 0, encoder_default(call, values.dtype()), gather(values, place, 0))};
}

}  // namespace

Lowerings classical_lowerings() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", lower_feature_extractor},
      {"ai.onnx.ml.Binarizer", lower_binarizer},
      {"ai.onnx.ml.FeatureVectorizer", lower_feature_vectorizer},
      {"ai.onnx.ml.Imputer", lower_imputer},
      {"ai.onnx.ml.LabelEncoder", lower_label_encoder},
      {"ai.onnx.ml.Normalizer", lower_normalizer},
      {"ai.onnx.ml.OneHotEncoder", lower_one_hot_encoder},
      {"ai.onnx.ml.Scaler", lower_scaler},
  };
}

}  // namespace samewise::onnx
