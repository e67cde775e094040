// Ensembles of decision trees, as tables that a graph walks with gathers.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

// The trees as a file lists them. Branches are numbered from 0, and leaf i is named by ~i.
struct Trees {
  enum Test : int64_t { le, lt, ge, gt, eq, ne };
  struct Branch {
    Test test;
    int64_t feature;
    double split;
    bool takes_nan;  // A NaN passes the test, whatever that is.
    int64_t if_true;
    int64_t if_false;
  };
  struct Vote {
    int64_t leaf;
    int64_t target;
    double weight;
  };

  std::vector<Branch> branches = {};
  Ints roots = {};
  int64_t leaves = 0;
  std::vector<Vote> votes = {};
  int64_t targets = 0;

  // Turns a branch into a search for its feature among `members`, with further branches.
  void test_membership(int64_t branch, Reals members);
};

enum class Aggregate : int64_t { average, sum, min, max };

// Immutable, and of a size in proportion to the trees'.
class Forest {
 public:
  // For features of that type: f32 or f64.
  Forest(Trees trees, sw_dtype dtype, Aggregate aggregate);

  // [rows, targets] from [rows, features]. A target that gets no vote is 0.
  Value scores(const Value& x) const;

 private:
  void tabulate_branches(const Trees& trees, sw_dtype dtype);
  void tabulate_votes(const Trees& trees, sw_dtype dtype);
  Value next_nodes(const Value& x, const Value& at) const;
  Value reached_leaves(const Value& x) const;
  Value aggregated(const Value& leaves) const;

  Aggregate aggregate_;
  int64_t branch_count_;  // The leaves are numbered on from there.
  int64_t node_count_;
  int64_t targets_;
  int64_t features_needed_ = 0;
  // The features are followed by a copy with -inf for NaN, which saves a gather of `takes_nan_`.
  bool fills_nan_ = false;
  Ints depths_;  // Of each tree, the deepest first.
  Constant roots_;

  // For each branch. The last two are empty if they would be all false.
  Constant features_;
  Constant splits_;
  Constant tests_equality_;  // Any other tests whether the feature is at most the split.
  Constant takes_nan_;
  // For each node if its test holds, and then if not. A leaf leads to itself.
  Constant children_;

  // [leaves, width_]. With no `vote_targets_`, a weight's column is its target.
  int64_t width_ = 1;
  Constant vote_weights_;
  Constant vote_targets_;
};

}  // namespace samewise::onnx
