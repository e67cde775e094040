// The linear models and support vector machines of ai.onnx.ml. They compute in f32.
#include <samewise/cpp/control.hpp>

#include "import/classical.hpp"
#include "import/families.hpp"
#include "import/products.hpp"

namespace samewise::onnx {
namespace {

Value float_rows(Call& call, std::string_view name, int64_t rows, int64_t columns) {
  const Value list = float_list(call, name);
  if (size_of(list, 0) != checked_mul(rows, columns)) {
    invalid("\"{}\" has {} numbers, but needs {} by {}", name, size_of(list, 0), rows, columns);
  }
  return reshape(list, {rows, columns});
}

Value linear_scores(Call& call, const Value& x, int64_t targets) {
  const Value y = row_products(x, float_rows(call, "coefficients", targets, size_of(x, 1)));
  return call.has("intercepts") ? y + float_rows(call, "intercepts", 1, targets) : y;
}

Values lower_linear_regressor(Call& call) {
  const int64_t targets = call.positive_integer("targets", 1);
  const Value y = linear_scores(call, cast(feature_rows(call), SW_F32), targets);
  return {transformed(y, post_transform(call))};
}

Values lower_linear_classifier(Call& call) {
  call.ignore("multi_class");  // It says how the model was trained.
  const Value x = cast(feature_rows(call), SW_F32);
  const Ints labels = class_labels(call, "classlabels_ints");
  const bool has_one_score =
      labels.size() == 2 && size_of(float_list(call, "coefficients"), 0) == size_of(x, 1);
  const Value y = linear_scores(call, x, has_one_score ? 1 : std::ssize(labels));
  const Transform transform = post_transform(call);
  if (has_one_score)
    return {label_of(pick(y, 1, 0) > 0, labels), binary_scores(y, true, transform)};
  return {label_of(arg_reduce(y, SW_REDUCE_MAX, 1), labels), transformed(y, transform)};
}

// `combine` gets the kernel of some rows of x with each support vector, as [rows, vectors].
Value combined_kernels(Call& call, const Value& x, int64_t count,
                       const std::function<Value(const Value&)>& combine) {
  enum : int64_t { linear, polynomial, radial, sigmoidal };
  const int64_t kind = call.choice(
      "kernel_type",
      {{"LINEAR", linear}, {"POLY", polynomial}, {"RBF", radial}, {"SIGMOID", sigmoidal}}, linear);
  Reals parameters = numbers_in(call, "kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0];
  const Value vectors = float_rows(call, "support_vectors", count, size_of(x, 1));
  const int64_t width = kind == radial ? element_count(vectors.shape()) : count;
  return by_row_blocks(x, width, [&](const Value& rows) {
    if (kind == radial) {
      // Expanding the square into products would cancel, where features are far from 0.
      const Value apart = expand_dims(rows, 2) - transpose(vectors, {1, 0});
      return combine(exp(sum(apart * apart, {1}) * -gamma));
    }
    const Value products = row_products(rows, vectors);
    if (kind == linear) return combine(products);
    const Value shifted = products * gamma + parameters[1];
    return combine(kind == polynomial ? pow(shifted, parameters[2]) : tanh(shifted));
  });
}

Values lower_svm_regressor(Call& call) {
  const Value x = cast(feature_rows(call), SW_F32);
  const int64_t count = call.integer("n_supports", 0);
  const Value weights = float_rows(call, "coefficients", 1, count > 0 ? count : size_of(x, 1));
  const auto weighted = [&](const Value& terms) { return row_products(terms, weights); };
  for (const char* name : {"kernel_type", "kernel_params"}) call.ignore(name);
  const Value y = (count > 0 ? combined_kernels(call, x, count, weighted) : weighted(x)) +
                  float_rows(call, "rho", 1, 1);
  const Transform transform = post_transform(call);
  if (!call.flag("one_class")) return {transformed(y, transform)};
  return {select(y > 0, full(call.graph(), SW_F32, {}, 1), -1)};
}

// Each pair of classes, in libsvm's order.
struct ClassPairs {
  int64_t classes;
  Ints first;
  Ints second;

  explicit ClassPairs(int64_t count) : classes(count) {
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = i + 1; j < count; ++j) {
        first.push_back(i);
        second.push_back(j);
      }
    }
  }
};

// A class has a row of coefficients for each other class, over its own support vectors.
Value pair_decisions(const Value& kernels, const Value& coefficients, const Ints& counts,
                     const ClassPairs& pairs) {
  Values shares;
  for (int64_t start = 0; const int64_t count : counts) {
    shares.push_back(
        row_products(slice(kernels, 1, start, count), slice(coefficients, 1, start, count)));
    start += count;
  }
  Ints of_first;
  Ints of_second;
  for (size_t k = 0; k < pairs.first.size(); ++k) {
    of_first.push_back(pairs.first[k] * (pairs.classes - 1) + pairs.second[k] - 1);
    of_second.push_back(pairs.second[k] * (pairs.classes - 1) + pairs.first[k]);
  }
  const Value all = concat(shares, 1);
  return gather(all, integer_list(all.graph(), of_first), 1) +
         gather(all, integer_list(all.graph(), of_second), 1);
}

// The matrix Q of Wu, Lin and Weng's second method, from the pairwise probabilities.
Value coupling_matrix(const Value& wins, const ClassPairs& pairs) {
  const Graph& graph = wins.graph();
  const int64_t n = pairs.classes;
  const int64_t count = std::ssize(pairs.first);
  Ints places(n * n, 2 * count);
  for (int64_t k = 0; k < count; ++k) {
    places[pairs.first[k] * n + pairs.second[k]] = k;
    places[pairs.second[k] * n + pairs.first[k]] = count + k;
  }
  const Value listed = fit_axis(concat({wins, 1 - wins}, 1), 1, 2 * count + 1);
  const Value r = gather(listed, reshape(integer_list(graph, places), {n, n}), 1);
  return select(equal(positions(graph, n, 1), positions(graph, n)), expand_dims(sum(r * r, {1}), 2),
                -(r * transpose(r, {0, 2, 1})));
}

// Minimises p Q p over the probabilities p. It stops where libsvm does, which is long before the
// minimum, so a better solver would give other numbers than the library that trained the model.
Value coupled_probabilities(const Value& q) {
  const Graph& graph = q.graph();
  const int64_t n = size_of(q, 1);
  const auto times_q = [&](const Value& p) { return sum(q * expand_dims(p, 1), {2}); };
  const auto is_unsettled = [&](const Value& p) {
    const Value slopes = times_q(p);
    const Value error = abs(slopes - sum(p * slopes, {1}, true));
    return reduce(error >= 0.005 / static_cast<double>(n), SW_REDUCE_MAX, {1}, true);
  };
  const auto goes_on = [&](const Values& state) {
    return reduce(is_unsettled(state[0]), SW_REDUCE_MAX, {0, 1}) & (state[1] < 100);
  };
  const auto sweep = [&](const Values& state) {
    Value p = state[0];
    Value slopes = times_q(p);
    for (int64_t i = 0; i < n; ++i) {
      const Value row = pick(q, 1, i);
      const Value step =
          (sum(p * slopes, {1}, true) - slice(slopes, 1, i, 1)) / slice(row, 1, i, 1);
      p = select(equal(positions(graph, n), i), p + step, p) / (1 + step);
      slopes = (slopes + step * row) / (1 + step);
    }
    return Values{select(is_unsettled(state[0]), p, state[0]), state[1] + 1};
  };
  const Value even = full(graph, SW_F32, {size_of(q, 0), n}, 1 / static_cast<double>(n));
  return while_loop({even, full(graph, SW_I64, {}, 0)}, goes_on, sweep)[0];
}

Values lower_svm_classifier(Call& call) {
  const Graph& graph = call.graph();
  const Value x = cast(feature_rows(call), SW_F32);
  const Ints labels = class_labels(call, "classlabels_ints");
  if (!call.has("vectors_per_class")) unsupported("it has no support vectors");
  const Ints counts = call.ints("vectors_per_class");
  const int64_t classes = std::ssize(labels);
  if (classes < 2 || std::ssize(counts) != classes) {
    invalid("it has {} classes, and support vectors for {}", classes, counts.size());
  }
  const int64_t pair_count = checked_mul(classes, classes - 1) / 2;
  const Value offsets = float_rows(call, "rho", 1, pair_count);
  const ClassPairs pairs(classes);
  const int64_t total = std::accumulate(counts.begin(), counts.end(), int64_t{0}, checked_add);
  const Value coefficients = float_rows(call, "coefficients", classes - 1, total);
  const Value decisions = offsets + combined_kernels(call, x, total, [&](const Value& kernels) {
                            return pair_decisions(kernels, coefficients, counts, pairs);
                          });
  const Value winners =
      select(decisions > 0, integer_list(graph, pairs.first), integer_list(graph, pairs.second));
  const Value votes = scatter_per_sample(full(graph, SW_I32, {size_of(x, 0), classes}, 0), winners,
                                         full(graph, SW_I32, winners.shape(), 1), 1, SW_REDUCE_SUM);
  const Value label = label_of(arg_reduce(votes, SW_REDUCE_MAX, 1), labels);
  const Transform transform = post_transform(call);
  call.ignore("prob_b");
  if (numbers_in(call, "prob_a").empty()) {
    return {label, classes == 2 ? binary_scores(decisions, transform != Transform::none, transform)
                                : transformed(decisions, transform)};
  }
  const Value odds = decisions * float_rows(call, "prob_a", 1, pair_count) +
                     float_rows(call, "prob_b", 1, pair_count);
  const Value wins = clip(sigmoid(-odds), 1e-7, 1 - 1e-7);
  return {label, transformed(coupled_probabilities(coupling_matrix(wins, pairs)), transform)};
}

}  // namespace

Lowerings linear_model_lowerings() {
  return {
      {"ai.onnx.ml.LinearClassifier", lower_linear_classifier},
      {"ai.onnx.ml.LinearRegressor", lower_linear_regressor},
      {"ai.onnx.ml.SVMClassifier", lower_svm_classifier},
      {"ai.onnx.ml.SVMRegressor", lower_svm_regressor},
  };
}

}  // namespace samewise::onnx
