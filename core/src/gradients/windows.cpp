// Pooling.
#include "gradients/rule.hpp"
#include "ops/layout.hpp"

namespace samewise::core {
namespace {

void max_pool_rule(Backward& b) {
  b.give(0, b.add(SW_OP_MAX_POOL_GRAD, {b.operand(0), b.seed()}, b.list));
}

void avg_pool_rule(Backward& b) {
  const Layout layout = Layout::parse(b.text("layout"), "NC", "layout");
  std::vector<Attribute> attributes = b.list;
  attributes.push_back({"input_size", layout.spatial_sizes(b.operand(0).shape())});
  b.give(0, b.add(SW_OP_AVG_POOL_GRAD, {b.seed()}, std::move(attributes)));
}

}  // namespace

Rules window_rules() { return {{SW_OP_MAX_POOL, max_pool_rule}, {SW_OP_AVG_POOL, avg_pool_rule}}; }

}  // namespace samewise::core
