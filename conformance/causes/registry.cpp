#include "conformance/causes/registry.hpp"

#include "conformance/causes/descriptions.hpp"
#include "conformance/causes/input_classes.hpp"
#include "conformance/conversion/causes/sentences.hpp"
#include "conformance/conversion/framework/sentences.hpp"

namespace samewise::conformance {
namespace {

// Most families are all of arithmetic, or not at all. These causes are the exceptions in theirs.
bool is_true_of_an_enclosing_op(std::string_view id, std::string_view family) {
  constexpr std::string_view arithmetic[] = {"Rounding", "Integers",      "Products", "NaN",
                                             "Formulas", "Normalisation", "Precision"};
  constexpr std::string_view exceptions[] = {
      // Of an operand or an attribute of the step.
      "scale-ignored", "bias-ignored", "bias-scaled", "wrong-axis", "groups-ignored",
      "zero-point-ignored", "clip-low-wins", "tail-terms-dropped", "carry-lost",
      "shift-count-wraps", "wide-shift-mishandled", "shift-is-logical", "shift-is-arithmetic",
      // Of arithmetic, or written for a lowering.
      "multiply-add-contracted", "casts-elided", "reassociated", "intermediates-kept-wide",
      "negative-index-mishandled", "pad-mode-differs"};
  const auto starts_it = [&](std::string_view title) { return family.starts_with(title); };
  return std::ranges::any_of(arithmetic, starts_it) != (std::ranges::count(exceptions, id) != 0);
}

}  // namespace

Registry::Registry() {
  for (const DirectFamily& family : direct_families) {
    families_.push_back({family.title});
    for (const CauseEntry& entry : family.entries) families_.back().entries.push_back(&entry);
  }
  // Of rivals that fit equally well, the earlier one is listed first.
  const std::pair<const char*, void (*)(Registry&)> families[] = {
      {"Rounding, casts and quantisation", rivals::add_rounding},
      {"Integers", rivals::add_integers},
      {"Products of 8-bit integers", rivals::add_integer_products},
      {"NaN, infinities, zeros, subnormals and ties", rivals::add_special_values},
      {"Formulas", rivals::add_formulas},
      {"Another op, operand or attribute", rivals::add_mix_ups},
      {"Normalisation and attention", rivals::add_norms},
      {"Packed weights and caches", rivals::add_decoder},
      {"Precision and missing terms", rivals::add_precision},
      {"Windows, layouts and resize", rivals::add_windows},
      {"Indices and movement", rivals::add_indexing},
      {"Several nodes", rivals::add_fusion},
      {"Gradients", rivals::add_gradients},
      {"Nearby programs of ONNX nodes", rivals::add_nearby},
      {"From the op table, for plugins", rivals::add_op_table},
      {"Descriptions of an output", add_descriptions},
      {"Inputs that a fault needs", add_input_classes},
      {"What a conversion does to its original", add_conversion_causes},
      {"What an export does to a framework's program", add_framework_causes}};
  for (const auto& [title, add] : families) {
    families_.push_back({title});
    add(*this);
  }
}

const Registry& Registry::get() {
  static const Registry registry;
  return registry;
}

const CauseEntry* Registry::find(std::string_view key) const {
  for (const auto name :
       {+[](const CauseEntry& e) { return e.key; }, +[](const CauseEntry& e) { return e.id(); }}) {
    for (const Family& family : families_) {
      for (const CauseEntry* entry : family.entries) {
        if (!key.empty() && name(*entry) == key) return entry;
      }
    }
  }
  return nullptr;
}

Registry& Registry::cause(std::string_view key, std::string_view text, unsigned traits) {
  if (const CauseEntry* taken = find(key); taken != nullptr && taken->key == key) {
    throw Error(SW_INTERNAL_ERROR, "the cause \"" + std::string(key) + "\" is registered twice");
  }
  latest_ = &entries_.emplace_back(CauseEntry{key, text, traits});
  families_.back().entries.push_back(latest_);
  return *this;
}

Registry& Registry::cause(std::string_view key) {
  latest_ = find(key);
  if (latest_ != nullptr) return *this;
  throw Error(SW_INTERNAL_ERROR, "the cause \"" + std::string(key) + "\" has no sentence yet");
}

Registry& Registry::rival(Ops ops, Rewrite rewrite, RivalOptions options) {
  rivals_.push_back({options, latest_, std::move(ops), std::move(rewrite)});
  const auto has_it = [&](const Family& f) { return std::ranges::count(f.entries, latest_) != 0; };
  rivals_.back().holds_inside =
      is_true_of_an_enclosing_op(latest_->id(), std::ranges::find_if(families_, has_it)->title);
  return *this;
}

Registry& Registry::choice(Ops ops, const char* attribute, int64_t value, RivalOptions options) {
  options.asked = attribute;
  return rival(std::move(ops), rivals::setting({attribute, value}), options);
}

const CauseEntry* find_cause(std::string_view key) { return Registry::get().find(key); }

}  // namespace samewise::conformance
