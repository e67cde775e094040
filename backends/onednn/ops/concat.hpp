// concat. Where each concat only adds to the one before, as in a densely connected network, all of
// them are views of the last, and each part is written once.
#pragma once

#include <unordered_map>

#include "ops/ops.hpp"

namespace samewise::onednn {

class Concats {
 public:
  explicit Concats(const sw_subgraph& subgraph);

  // In the subgraph's order.
  View lower(Plan& plan, const Node& node, const Views& in);

 private:
  // Concats that each start with all of the one before.
  struct Series {
    Node last;
    std::optional<View> whole = {};
    int64_t filled = 0;  // Along the axis.
  };

  std::vector<Series> series_;
  std::unordered_map<const sw_node*, size_t> places_;  // In `series_`.
};

}  // namespace samewise::onednn
