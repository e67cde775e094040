// Ops of ai.onnx.ml that have numbers alone: features, and ensembles of trees.
#include <cmath>

#include "import/axes.hpp"
#include "import/families.hpp"
#include "import/options.hpp"

namespace samewise::onnx {
namespace {

Values lower_binarizer(Call& call) {
  const Value x = call.operand(0);
  const Value real = is_float(x.dtype()) ? x : cast(x, SW_F64);
  return {cast(real > call.real("threshold", 0), x.dtype())};
}

// A vector gives a matrix of one row.
Values lower_feature_extractor(Call& call) {
  const Value x = call.operand(0).rank() == 1 ? insert_axis(call.operand(0), 0) : call.operand(0);
  const Value indices = reshape(call.operand(1), {element_count(call.operand(1).shape())});
  return {gather(x, checked_positions(call, indices, size_of(x, -1)), -1)};
}

std::vector<double> tensor_attribute(Call& call, std::string_view name) {
  const auto* weight = std::get_if<Weight>(&call.attribute(name));
  if (weight == nullptr || weight->dtype == 0) invalid("\"{}\" must be a tensor of numbers", name);
  return weight->constant.read().to_doubles();
}

enum Branch : int64_t {
  branch_le,
  branch_lt,
  branch_ge,
  branch_gt,
  branch_eq,
  branch_ne,
  branch_in
};

// The branches of all trees, numbered from 0. Their leaves are numbered on from there.
struct Forest {
  Ints roots;
  Ints if_true;
  Ints if_false;
  int64_t branches;

  Forest(Call& call, int64_t leaves)
      : roots(call.ints("tree_roots")),
        if_true(call.ints("nodes_truenodeids")),
        if_false(call.ints("nodes_falsenodeids")),
        branches(std::ssize(if_true)) {
    const auto renumber = [&](Ints& places, const Ints& is_leaf) {
      if (places.size() != is_leaf.size()) invalid("the lists of the nodes differ in length");
      for (size_t i = 0; i < places.size(); ++i) {
        if (places[i] < 0 || places[i] >= (is_leaf[i] != 0 ? leaves : branches)) {
          invalid("a tree leads to {}, which does not exist", places[i]);
        }
        if (is_leaf[i] != 0) places[i] += branches;
      }
    };
    if (std::ssize(if_false) != branches) invalid("the lists of the nodes differ in length");
    renumber(roots, Ints(roots.size(), 0));
    renumber(if_true, call.ints("nodes_trueleafs"));
    renumber(if_false, call.ints("nodes_falseleafs"));
  }

  int64_t depth() const {
    constexpr int64_t limit = 1000;
    int64_t steps = 0;
    for (std::set<int64_t> level(roots.begin(), roots.end()); !level.empty(); ++steps) {
      if (steps == limit) unsupported("a tree has a cycle, or is more than {} deep", limit);
      std::set<int64_t> next;
      for (const int64_t branch : level) next.insert({if_true[branch], if_false[branch]});
      next.erase(next.lower_bound(branches), next.end());
      level = std::move(next);
    }
    return steps;
  }
};

// [branches, largest set], filled up with NaN. In the attribute a NaN ends each set.
Tensor member_sets(Call& call, const std::vector<double>& modes, sw_dtype dtype) {
  std::vector<std::vector<double>> sets(modes.size());
  const std::vector<double> listed = call.has("membership_values")
                                         ? tensor_attribute(call, "membership_values")
                                         : std::vector<double>();
  auto next = listed.begin();
  size_t width = 0;
  for (size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] != static_cast<double>(branch_in)) continue;
    const auto end = std::find_if(next, listed.end(), [](double n) { return std::isnan(n); });
    if (end == listed.end()) invalid("\"membership_values\" has too few sets");
    sets[i].assign(std::exchange(next, end + 1), end);
    width = std::max(width, sets[i].size());
  }
  std::vector<double> table;
  for (std::vector<double>& set : sets) {
    set.resize(width, NAN);
    table.insert(table.end(), set.begin(), set.end());
  }
  return Tensor::from_doubles(dtype, {std::ssize(modes), static_cast<int64_t>(width)}, table);
}

// The leaf that each row of x reaches in each tree, as [rows, trees].
Value reached_leaves(Call& call, const Value& x, const Forest& forest) {
  const Graph& graph = call.graph();
  const Shape each = {forest.branches};
  const auto table = [&](const Ints& numbers) { return graph.constant(Tensor::of(each, numbers)); };
  const std::vector<double> listed_modes = tensor_attribute(call, "nodes_modes");
  if (std::ranges::any_of(listed_modes, [](double mode) { return mode > 6; })) {
    invalid("\"nodes_modes\" must hold 0 to 6");
  }
  const Value modes = graph.constant(Tensor::from_doubles(SW_I32, each, listed_modes));
  const Value sets = graph.constant(member_sets(call, listed_modes, x.dtype()));
  const Value splits =
      graph.constant(Tensor::from_doubles(x.dtype(), each, tensor_attribute(call, "nodes_splits")));
  const Value features =
      checked_positions(call, table(call.ints("nodes_featureids")), size_of(x, 1));
  const char* const missing = "nodes_missing_value_tracks_true";
  const Value takes_nan = table(call.has(missing) ? call.ints(missing) : Ints(each[0], 0)) > 0;
  const Value if_true = table(forest.if_true);
  const Value if_false = table(forest.if_false);

  const Shape trees = {std::ssize(forest.roots)};
  Value at = broadcast(graph.constant(Tensor::of(trees, forest.roots)), {size_of(x, 0), trees[0]});
  for (int64_t left = forest.depth(); left > 0; --left) {
    const auto own = [&](const Value& column) { return gather(column, at, 0); };
    const Value v = gather_per_sample(x, own(features), 1);
    const Value mode = own(modes);
    const Value split = own(splits);
    const Values tests = {v <= split, v<split, v >= split, v> split, equal(v, split),
                          not_equal(v, split)};
    Value holds = reduce(equal(own(sets), insert_axis(v, 2)), SW_REDUCE_MAX, {2});
    for (int64_t i = 0; i < branch_in; ++i) holds = select(equal(mode, i), tests[i], holds);
    holds = holds | (not_equal(v, v) & own(takes_nan));
    at = select(at < forest.branches, select(holds, own(if_true), own(if_false)), at);
  }
  return at - forest.branches;
}

Values lower_tree_ensemble(Call& call) {
  call.ignore("nodes_hitrates");
  const Graph& graph = call.graph();
  const Value x = widened(with_rank(call.operand(0), 2, "the input"));
  const Ints targets = call.ints("leaf_targetids");
  const Shape each = {std::ssize(targets)};
  const Value leaves = reached_leaves(call, x, Forest(call, each[0]));
  const Shape shape = {size_of(x, 0), positive_integer(call, "n_targets")};
  const Value places = gather(
      checked_positions(call, graph.constant(Tensor::of(each, targets)), shape[1]), leaves, 0);
  const Tensor weights =
      Tensor::from_doubles(x.dtype(), each, tensor_attribute(call, "leaf_weights"));

  constexpr std::pair<int64_t, double> aggregates[] = {{SW_REDUCE_SUM, 0},
                                                       {SW_REDUCE_SUM, 0},
                                                       {SW_REDUCE_MIN, HUGE_VAL},
                                                       {SW_REDUCE_MAX, -HUGE_VAL}};
  const int64_t aggregate = call.integer("aggregate_function", 1);
  if (aggregate < 0 || aggregate > 3) invalid("\"aggregate_function\" must be 0 to 3");
  const auto [reduction, identity] = aggregates[aggregate];
  Value y = scatter_per_sample(full(graph, x.dtype(), shape, identity), places,
                               gather(graph.constant(weights), leaves, 0), 1, reduction);
  // A target that no tree reaches is 0.
  y = aggregate == 0 ? y / size_of(leaves, 1) : select(equal(y, identity), 0, y);
  const int64_t transform = call.integer("post_transform", 0);
  if (transform < 0 || transform > 2)
    unsupported("\"post_transform\" {} is not supported", transform);
  return {cast(transform == 0   ? y
               : transform == 1 ? softmax(y)
                                : sigmoid(y),
               call.operand(0).dtype())};
}

}  // namespace

Lowerings classical_lowerings() {
  return {
      {"ArrayFeatureExtractor", lower_feature_extractor},
      {"Binarizer", lower_binarizer},
      {"TreeEnsemble", lower_tree_ensemble},
  };
}

}  // namespace samewise::onnx
