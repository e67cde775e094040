#include "import/forest.hpp"

#include <cmath>

#include "import/classical.hpp"

namespace samewise::onnx {
namespace {

constexpr int64_t deepest_tree = 4096;
constexpr int64_t most_vote_entries = int64_t{1} << 30;

void check_links(const Trees& trees) {
  const auto check = [&](int64_t node) {
    if (node >= std::ssize(trees.branches) || ~node >= trees.leaves) {
      invalid("a tree leads to {}, which does not exist", node < 0 ? ~node : node);
    }
  };
  std::ranges::for_each(trees.roots, check);
  for (const Trees::Branch& branch : trees.branches) {
    check(branch.if_true);
    check(branch.if_false);
    if (branch.feature < 0) invalid("a tree reads the feature {}", branch.feature);
  }
  for (const Trees::Vote& vote : trees.votes) {
    if (vote.target < 0 || vote.target >= trees.targets) {
      invalid("a leaf votes for {}, but there are {} targets", vote.target, trees.targets);
    }
  }
  if (trees.roots.empty()) invalid("it has no trees");
}

// `known` has the depth below each branch, or 0. Trees may share branches.
int64_t depth_below(const Trees& trees, int64_t node, int64_t above, Ints& known) {
  if (node < 0) return 0;
  if (above + known[node] >= deepest_tree) {
    unsupported("a tree has a cycle, or is at least {} deep", deepest_tree);
  }
  if (known[node] == 0) {
    const Trees::Branch& branch = trees.branches[node];
    const int64_t first = depth_below(trees, branch.if_true, above + 1, known);
    known[node] = 1 + std::max(first, depth_below(trees, branch.if_false, above + 1, known));
  }
  return known[node];
}

// x < split if and only if x <= this.
double number_below(double split, sw_dtype dtype) {
  if (split == -HUGE_VAL) return NAN;
  return dtype == SW_F64 ? std::nextafter(split, -HUGE_VAL)
                         : std::nextafter(static_cast<float>(split), -HUGE_VALF);
}

// The same choice, with the test `le` or `eq`.
Trees::Branch simplified(Trees::Branch branch, sw_dtype dtype) {
  const Trees::Test test = branch.test;
  if (test == Trees::lt || test == Trees::ge) branch.split = number_below(branch.split, dtype);
  if (test == Trees::ge || test == Trees::gt || test == Trees::ne) {
    std::swap(branch.if_true, branch.if_false);
    branch.takes_nan = !branch.takes_nan && test != Trees::ne;
  }
  branch.test = test == Trees::eq || test == Trees::ne ? Trees::eq : Trees::le;
  return branch;
}

Constant flags_if_any(const std::vector<bool>& flags) {
  if (std::ranges::count(flags, true) == 0) return {};
  return Constant(vector_of(flags));
}

Trees::Branch search_among(Trees& trees, Trees::Branch branch, std::span<const double> members) {
  if (members.size() <= 1) {
    branch.test = Trees::eq;
    branch.split = members.empty() ? NAN : members[0];
    return branch;
  }
  const size_t half = members.size() / 2;
  const Trees::Branch low = search_among(trees, branch, members.first(half));
  const Trees::Branch high = search_among(trees, branch, members.subspan(half));
  const int64_t first = std::ssize(trees.branches);
  trees.branches.insert(trees.branches.end(), {low, high});
  return {Trees::le, branch.feature, members[half - 1], branch.takes_nan, first, first + 1};
}

}  // namespace

void Trees::test_membership(int64_t branch, Reals members) {
  std::ranges::sort(members);
  const Branch search = search_among(*this, branches[branch], members);
  branches[branch] = search;
}

Forest::Forest(Trees trees, sw_dtype dtype, Aggregate aggregate)
    : aggregate_(aggregate),
      branch_count_(std::ssize(trees.branches)),
      node_count_(branch_count_ + trees.leaves),
      targets_(trees.targets) {
  check_links(trees);
  Ints known(branch_count_);
  const auto depth = [&](int64_t root) { return depth_below(trees, root, 0, known); };
  std::ranges::stable_sort(trees.roots, std::greater(), depth);
  for (int64_t& root : trees.roots) {
    depths_.push_back(depth(root));
    if (root < 0) root = branch_count_ + ~root;
  }
  roots_ = Constant(Tensor::of({std::ssize(depths_)}, trees.roots));
  tabulate_branches(trees, dtype);
  tabulate_votes(trees, dtype);
}

void Forest::tabulate_branches(const Trees& trees, sw_dtype dtype) {
  for (const Trees::Branch& branch : trees.branches) {
    features_needed_ = std::max(features_needed_, checked_add(branch.feature, 1));
  }
  Ints features;
  Reals splits;
  std::vector<bool> tests_equality;
  std::vector<bool> takes_nan;
  Ints children(2 * node_count_);
  for (int64_t i = 0; i < node_count_; ++i) children[i] = children[node_count_ + i] = i;
  const auto number = [&](int64_t node) { return node < 0 ? branch_count_ + ~node : node; };
  for (int64_t i = 0; i < branch_count_; ++i) {
    Trees::Branch branch = trees.branches[i];
    // Nothing is above NaN, as nothing is above infinity; but only the latter has an opposite.
    if (std::isnan(branch.split) && (branch.test == Trees::ge || branch.test == Trees::gt)) {
      branch.test = Trees::gt;
      branch.split = HUGE_VAL;
    }
    branch = simplified(branch, dtype);
    const bool reads_filled =
        branch.takes_nan && branch.test == Trees::le && !std::isnan(branch.split);
    fills_nan_ = fills_nan_ || reads_filled;
    features.push_back(checked_add(branch.feature, reads_filled ? features_needed_ : 0));
    splits.push_back(branch.split);
    tests_equality.push_back(branch.test == Trees::eq);
    takes_nan.push_back(branch.takes_nan && !reads_filled);
    children[i] = number(branch.if_true);
    children[node_count_ + i] = number(branch.if_false);
  }
  features_ = Constant(Tensor::of({branch_count_}, features));
  splits_ = Constant(Tensor::from_doubles(dtype, {branch_count_}, splits));
  tests_equality_ = flags_if_any(tests_equality);
  takes_nan_ = flags_if_any(takes_nan);
  children_ = Constant(Tensor::of({2 * node_count_}, children));
}

// A leaf of a random forest votes for every class, and one of a boosted tree for one.
void Forest::tabulate_votes(const Trees& trees, sw_dtype dtype) {
  Ints counts(trees.leaves);
  for (const Trees::Vote& vote : trees.votes) width_ = std::max(width_, ++counts[vote.leaf]);
  const bool adds = aggregate_ == Aggregate::sum || aggregate_ == Aggregate::average;
  const bool is_dense = adds && targets_ <= 4 * width_;
  if (is_dense) width_ = targets_;
  const int64_t entries = checked_mul(trees.leaves, width_);
  if (entries > most_vote_entries) {
    unsupported("its leaves take {} numbers; the limit is {}", entries, most_vote_entries);
  }
  Reals weights(entries);
  Ints targets(is_dense ? 0 : entries, -1);
  for (const Trees::Vote& vote : trees.votes) {
    const int64_t at = vote.leaf * width_ + (is_dense ? vote.target : --counts[vote.leaf]);
    weights[at] += vote.weight;
    if (!is_dense) targets[at] = vote.target;
  }
  vote_weights_ = Constant(Tensor::from_doubles(dtype, {trees.leaves, width_}, weights));
  if (!is_dense) vote_targets_ = Constant(Tensor::of({trees.leaves, width_}, targets));
}

// At a leaf the gathers clamp, and make the last branch's test, which changes nothing.
Value Forest::next_nodes(const Value& x, const Value& at) const {
  const auto own = [&](const Constant& table) { return gather(x.graph().constant(table), at, 0); };
  const Value feature = gather_per_sample(x, own(features_), 1);
  const Value split = own(splits_);
  Value holds = feature <= split;
  if (tests_equality_) holds = holds & (equal(feature, split) | ~own(tests_equality_));
  if (takes_nan_) holds = holds | (not_equal(feature, feature) & own(takes_nan_));
  return gather(x.graph().constant(children_), select(holds, at, at + node_count_), 0);
}

// [rows, trees]. All trees go down a level at a time, and the shallow ones drop out on the way.
Value Forest::reached_leaves(const Value& x) const {
  int64_t walking = std::ssize(depths_);
  Value at = broadcast(x.graph().constant(roots_), {size_of(x, 0), walking});
  Values ends;
  for (int64_t level = 0; level < depths_[0]; ++level) {
    const int64_t deeper =
        std::ranges::lower_bound(depths_, level, std::greater()) - depths_.begin();
    if (4 * deeper <= 3 * walking) {
      ends.insert(ends.begin(), slice(at, 1, deeper, walking - deeper));
      at = slice(at, 1, 0, deeper);
      walking = deeper;
    }
    at = next_nodes(x, at);
  }
  ends.insert(ends.begin(), at);
  return (ends.size() == 1 ? at : concat(ends, 1)) - branch_count_;
}

Value Forest::aggregated(const Value& leaves) const {
  const Graph& graph = leaves.graph();
  const Value weights = gather(graph.constant(vote_weights_), leaves, 0);
  if (!vote_targets_) {
    // A reduction adds in blocks, so equal votes from different trees would not tie exactly.
    const int64_t rows = size_of(leaves, 0);
    const Value first = full(graph, SW_I64, {size_of(leaves, 1)}, 0);
    const Value zeros = full(graph, weights.dtype(), {rows, 1, targets_}, 0);
    return reshape(scatter(zeros, first, weights, 1, SW_REDUCE_SUM), {rows, targets_});
  }
  const Value targets = gather(graph.constant(vote_targets_), leaves, 0);
  const auto tally = [&](const Value& votes, int64_t reduction, double identity) {
    const Value start = full(graph, votes.dtype(), {size_of(leaves, 0), targets_}, identity);
    return scatter_per_sample(start, targets, votes, 1, reduction);
  };
  if (aggregate_ != Aggregate::min && aggregate_ != Aggregate::max) {
    return tally(weights, SW_REDUCE_SUM, 0);
  }
  const bool is_min = aggregate_ == Aggregate::min;
  const double identity = is_min ? HUGE_VAL : -HUGE_VAL;
  const Value y = tally(weights, is_min ? SW_REDUCE_MIN : SW_REDUCE_MAX, identity);
  return select(equal(y, identity), 0, y);
}

Value Forest::scores(const Value& x) const {
  if (size_of(x, 1) < features_needed_) {
    invalid("the trees read feature {}, but the input has {}", features_needed_ - 1, size_of(x, 1));
  }
  const int64_t trees = std::ssize(depths_);
  const Value y = by_row_blocks(x, checked_mul(trees, width_), [&](const Value& rows) {
    if (!fills_nan_) return aggregated(reached_leaves(rows));
    const Value read = slice(rows, 1, 0, features_needed_);
    return aggregated(
        reached_leaves(concat({read, select(equal(read, read), read, -HUGE_VAL)}, 1)));
  });
  return aggregate_ == Aggregate::average ? y / trees : y;
}

}  // namespace samewise::onnx
