// The one registry of causes: those of direct_causes.hpp, and the rivals of each family in rivals/.
// docs/causes.md is generated from it.
#pragma once

#include <deque>

#include "conformance/causes/cause.hpp"
#include "conformance/causes/rivals/rival.hpp"

namespace samewise::conformance {

class Registry {
 public:
  struct Family {
    std::string_view title;
    std::vector<const CauseEntry*> entries;
  };

  // Built at the first call.
  static const Registry& get();

  const std::vector<Family>& families() const { return families_; }
  const std::vector<Rival>& rivals() const { return rivals_; }
  // As `find_cause`.
  const CauseEntry* find(std::string_view key) const;

  // Registers a cause, whose texts must be literals. Throws if the key is taken.
  Registry& cause(std::string_view key, std::string_view text, unsigned traits = 0);
  // Goes back to an earlier cause. Throws if there is none.
  Registry& cause(std::string_view key);
  // Adds one way in which the latest cause can happen.
  Registry& rival(Ops ops, Rewrite rewrite, RivalOptions options = {});
  // A rival that takes another value of an enumerated attribute.
  Registry& choice(Ops ops, const char* attribute, int64_t value, RivalOptions options = {});

 private:
  Registry();

  std::vector<Family> families_;
  std::deque<CauseEntry> entries_;
  std::vector<Rival> rivals_;
  const CauseEntry* latest_ = nullptr;
};

// One file of rivals/ each.
namespace rivals {
void add_rounding(Registry& r);
void add_integers(Registry& r);
void add_integer_products(Registry& r);
void add_special_values(Registry& r);
void add_formulas(Registry& r);
void add_mix_ups(Registry& r);
void add_norms(Registry& r);
void add_decoder(Registry& r);
void add_precision(Registry& r);
void add_windows(Registry& r);
void add_indexing(Registry& r);
void add_fusion(Registry& r);
void add_gradients(Registry& r);
// In nearby/. These have no rivals of the kind above.
void add_nearby(Registry& r);
void add_op_table(Registry& r);
}  // namespace rivals

}  // namespace samewise::conformance
