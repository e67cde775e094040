// The three ways in which ai.onnx.ml lists an ensemble of trees.
#include <array>
#include <cmath>
#include <unordered_map>

#include "import/classical.hpp"
#include "import/families.hpp"
#include "import/forest.hpp"

namespace samewise::onnx {
namespace {

// The trees are read in a node's first trace only.
void ignore_tree_lists(Call& call) {
  call.ignore_starting_with({"nodes_", "class_", "target_", "leaf_", "tree_", "membership_"});
}

template <class List>
List of_length(List list, size_t length) {
  if (list.size() != length) {
    invalid("the lists of its trees differ in length: {} and {}", list.size(), length);
  }
  return list;
}

// Without their tests and their children.
std::vector<Trees::Branch> listed_branches(Call& call, const std::string& splits_name) {
  const Ints features = call.ints("nodes_featureids");
  const auto splits = of_length(numbers_in(call, splits_name), features.size());
  Ints takes_nan = call.ints("nodes_missing_value_tracks_true", {});
  takes_nan.resize(features.size());
  std::vector<Trees::Branch> branches;
  for (size_t i = 0; i < features.size(); ++i) {
    branches.push_back({Trees::le, features[i], splits[i], takes_nan[i] != 0, 0, 0});
  }
  return branches;
}

// TreeEnsemble numbers its branches and its leaves apart.
Trees numbered_trees(Call& call) {
  const Ints targets = call.ints("leaf_targetids");
  const auto weights = of_length(numbers_in(call, "leaf_weights"), targets.size());
  Trees trees{.branches = listed_branches(call, "nodes_splits"),
              .roots = call.ints("tree_roots"),
              .leaves = std::ssize(targets),
              .targets = call.positive_integer("n_targets")};
  for (int64_t i = 0; i < trees.leaves; ++i) trees.votes.push_back({i, targets[i], weights[i]});
  const size_t count = trees.branches.size();
  const auto link = [&](int64_t node, bool is_leaf) {
    if (node < 0 || node >= (is_leaf ? trees.leaves : static_cast<int64_t>(count))) {
      invalid("a tree leads to {}, which does not exist", node);
    }
    return is_leaf ? ~node : node;
  };
  const auto children = [&](const std::string& side) {
    Ints nodes = of_length(call.ints("nodes_" + side + "nodeids"), count);
    const Ints is_leaf = of_length(call.ints("nodes_" + side + "leafs"), count);
    for (size_t i = 0; i < count; ++i) nodes[i] = link(nodes[i], is_leaf[i] != 0);
    return nodes;
  };
  for (const int64_t root : trees.roots) link(root, false);
  const Ints if_true = children("true");
  const Ints if_false = children("false");
  const auto modes = of_length(numbers_in(call, "nodes_modes"), count);
  const Reals members = numbers_in(call, "membership_values");
  auto next = members.begin();
  for (size_t i = 0; i < count; ++i) {
    if (!(modes[i] >= 0 && modes[i] <= 6)) invalid("\"nodes_modes\" must hold 0 to 6");
    trees.branches[i].if_true = if_true[i];
    trees.branches[i].if_false = if_false[i];
    if (modes[i] < 6) {
      trees.branches[i].test = static_cast<Trees::Test>(modes[i]);
      continue;
    }
    // A NaN ends each set.
    const auto end = std::find_if(next, members.end(), [](double n) { return std::isnan(n); });
    if (end == members.end()) invalid("\"membership_values\" has too few sets");
    trees.test_membership(static_cast<int64_t>(i), {std::exchange(next, end + 1), end});
  }
  return trees;
}

// Finds a node by its tree and its id within that.
class NodeIndex {
 public:
  void add(int64_t tree, int64_t id, int64_t node) { entries_.push_back({tree, id, node}); }
  void sort() {
    if (!std::ranges::is_sorted(entries_)) std::ranges::sort(entries_);
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (i == 0 || entries_[i][0] != entries_[i - 1][0]) starts_[entries_[i][0]] = i;
    }
  }

  int64_t at(int64_t tree, int64_t id) const {
    const auto is_at = [&](size_t i) {
      return i < entries_.size() && entries_[i][0] == tree && entries_[i][1] == id;
    };
    // The ids of a tree usually count up from 0.
    const auto start = starts_.find(tree);
    size_t place = start != starts_.end() ? start->second + static_cast<size_t>(id) : 0;
    if (!is_at(place)) {
      place = std::ranges::lower_bound(entries_, Entry{tree, id, INT64_MIN}) - entries_.begin();
    }
    if (!is_at(place)) invalid("tree {} names its node {}, which does not exist", tree, id);
    return entries_[place][2];
  }

 private:
  using Entry = std::array<int64_t, 3>;
  std::vector<Entry> entries_;
  std::unordered_map<int64_t, size_t> starts_;  // By tree.
};

Trees::Test named_test(const std::string& mode) {
  constexpr std::string_view names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                        "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::ranges::find(names, mode);
  if (found == std::end(names)) invalid("the mode \"{}\" is unknown", mode);
  return static_cast<Trees::Test>(found - names);
}

// The classifier and the regressor list branches and leaves together, and a tree starts with its
// root. The votes are in the lists that start with `votes`.
Trees named_trees(Call& call, const std::string& votes, int64_t targets) {
  const std::vector<Trees::Branch> listed = listed_branches(call, "nodes_values");
  const auto list = [&](const char* name) { return of_length(call.ints(name), listed.size()); };
  const Ints tree_ids = list("nodes_treeids");
  const Ints ids = list("nodes_nodeids");
  const Names modes = of_length(call.texts("nodes_modes"), listed.size());
  Trees trees{.targets = targets};
  NodeIndex index;
  std::set<int64_t> begun;
  for (int64_t i = 0, branches = 0; i < std::ssize(listed); ++i) {
    const int64_t node = modes[i] == "LEAF" ? ~trees.leaves++ : branches++;
    index.add(tree_ids[i], ids[i], node);
    if (begun.insert(tree_ids[i]).second) trees.roots.push_back(node);
  }
  index.sort();
  const Ints if_true = list("nodes_truenodeids");
  const Ints if_false = list("nodes_falsenodeids");
  for (size_t i = 0; i < listed.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    Trees::Branch& branch = trees.branches.emplace_back(listed[i]);
    branch.test = named_test(modes[i]);
    branch.if_true = index.at(tree_ids[i], if_true[i]);
    branch.if_false = index.at(tree_ids[i], if_false[i]);
  }
  const Ints voted = call.ints(votes + "_ids");
  const Ints voting_trees = of_length(call.ints(votes + "_treeids"), voted.size());
  const Ints voters = of_length(call.ints(votes + "_nodeids"), voted.size());
  const auto weights = of_length(numbers_in(call, votes + "_weights"), voted.size());
  std::vector<bool> has_voted(trees.leaves);
  for (size_t i = 0; i < voted.size(); ++i) {
    // Some converters give weights to branches, where no walk ends.
    const int64_t node = index.at(voting_trees[i], voters[i]);
    if (node >= 0) continue;
    // With one target, ONNX Runtime reads only a leaf's first vote. skl2onnx relies on that: the
    // trees of its decision_leaf and decision_path repeat the vote for each class.
    if (targets == 1 && has_voted[~node]) continue;
    has_voted[~node] = true;
    trees.votes.push_back({~node, voted[i], weights[i]});
  }
  return trees;
}

Value plus_base_values(const Value& scores, Reals base) {
  const int64_t count = size_of(scores, 1);
  if (base.empty()) return scores;
  if (std::ssize(base) > count) invalid("it has {} base values for {} scores", base.size(), count);
  base.resize(count);
  return scores + scores.graph().constant(Tensor::from_doubles(scores.dtype(), {count}, base));
}

Values lower_tree_ensemble(Call& call) {
  with_rank(call.operand(0), 2, "the input");
  const Value x = feature_rows(call);
  const int64_t aggregate = call.integer("aggregate_function", 1);
  if (aggregate < 0 || aggregate > 3) invalid("\"aggregate_function\" must be 0 to 3");
  const int64_t transform = call.integer("post_transform", 0);
  if (transform < 0 || transform > 3) {
    unsupported("\"post_transform\" {} is not supported", transform);
  }
  const Forest& forest = call.memoised(
      [&] { return Forest(numbered_trees(call), x.dtype(), static_cast<Aggregate>(aggregate)); });
  ignore_tree_lists(call);
  call.ignore("n_targets");
  const Value y = transformed(forest.scores(x), static_cast<Transform>(transform));
  return {cast(y, call.operand(0).dtype())};
}

Values lower_tree_regressor(Call& call) {
  const Value x = feature_rows(call);
  const int64_t targets = call.positive_integer("n_targets");
  const auto aggregate = static_cast<Aggregate>(
      call.choice("aggregate_function", {{"AVERAGE", 0}, {"SUM", 1}, {"MIN", 2}, {"MAX", 3}}, 1));
  const Forest& forest = call.memoised(
      [&] { return Forest(named_trees(call, "target", targets), x.dtype(), aggregate); });
  ignore_tree_lists(call);
  const Value y = plus_base_values(forest.scores(x), numbers_in(call, "base_values"));
  return {cast(transformed(y, post_transform(call)), SW_F32)};
}

struct ClassifierTrees {
  Forest forest;
  // Of two classes, converters vote for just one, which is then taken as the second's score. Else
  // -1.
  int64_t only_class;
  bool has_negative_weights;
};

ClassifierTrees classifier_trees(Call& call, int64_t classes, sw_dtype dtype) {
  Trees trees = named_trees(call, "class", classes);
  int64_t only_class = classes == 2 && !trees.votes.empty() ? trees.votes[0].target : -1;
  bool has_negative_weights = false;
  for (const Trees::Vote& vote : trees.votes) {
    if (vote.target != only_class) only_class = -1;
    has_negative_weights = has_negative_weights || vote.weight < 0;
  }
  return {Forest(std::move(trees), dtype, Aggregate::sum), only_class, has_negative_weights};
}

Values lower_tree_classifier(Call& call) {
  const Value x = feature_rows(call);
  const Ints labels = class_labels(call, "classlabels_int64s");
  const ClassifierTrees& trees =
      call.memoised([&] { return classifier_trees(call, std::ssize(labels), x.dtype()); });
  ignore_tree_lists(call);
  const Reals base = numbers_in(call, "base_values");
  const Value y = plus_base_values(trees.forest.scores(x), base);
  const Transform transform = post_transform(call);
  if (trees.only_class < 0) {
    return {label_of(arg_reduce(y, SW_REDUCE_MAX, 1), labels),
            cast(transformed(y, transform), SW_F32)};
  }
  const bool is_probability = !trees.has_negative_weights && transform != Transform::logistic;
  const Value scores = trees.only_class == 0 && base.size() < 2
                           ? binary_scores(slice(y, 1, 0, 1), is_probability, transform)
                           : transformed(y, transform);
  return {label_of(pick(y, 1, trees.only_class) > (is_probability ? 0.5 : 0.0), labels),
          cast(scores, SW_F32)};
}

}  // namespace

Lowerings tree_lowerings() {
  return {
      {"ai.onnx.ml.TreeEnsemble", lower_tree_ensemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", lower_tree_classifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", lower_tree_regressor},
  };
}

}  // namespace samewise::onnx
