#include "conformance/cases/onnx/variant.hpp"

#include <fmt/ranges.h>

#include "conformance/cases/onnx/chains.hpp"
#include "conformance/cases/onnx/expression.hpp"
#include "conformance/cases/onnx/mixes.hpp"

namespace samewise::conformance::onnx_text {
namespace {

Option option_named(const Entry& entry, const std::string& name, const std::string& value) {
  if (const Choice* choice = entry.find(name)) {
    for (const auto member : {&Option::label, &Option::text}) {
      const auto found = std::ranges::find(choice->options, value, member);
      if (found != choice->options.end()) return *found;
    }
  } else if (!entry.variables.contains(name)) {
    refuse("\"{}\" is set, but is no variable or choice", name);
  }
  return {label_for(value), value};
}

// False if an earlier change disagrees.
bool change(Variant& variant, const std::string& name, const Option& option) {
  const auto [place, is_new] = variant.changes.try_emplace(name, option);
  if (!is_new) return place->second.text == option.text && place->second.label == option.label;
  return std::ranges::all_of(option.with, [&](const auto& setting) {
    return change(variant, setting.first,
                  option_named(*variant.entry, setting.first, setting.second));
  });
}

// What a base value sets gives way to every other change.
void apply_bases(Variant& variant) {
  for (const Choice& choice : variant.entry->choices) {
    if (variant.changes.contains(choice.name)) continue;
    for (const auto& [name, value] : choice.options[0].with) {
      change(variant, name, option_named(*variant.entry, name, value));
    }
  }
}

// Moves to a version of the op that has all that the changes name. False if there is none.
bool settle_version(Variant& variant) {
  const Entry& entry = *variant.entry;
  if (entry.versions.empty()) return true;
  Names attributes;
  std::vector<Place> places;
  for (const auto& [name, option] : variant.changes) {
    const Choice* choice = entry.find(name);
    if (choice != nullptr && choice->is_attribute && option.text != no_attribute) {
      attributes.push_back(name);
    }
    const auto place = entry.optional_places.find(name);
    if (place != entry.optional_places.end() && option.label != absent) {
      places.push_back(place->second);
    }
  }
  const std::string variable = entry.version_variable();
  const onnx::OpVersion* version =
      nearest_version(entry, whole_number(variant[variable].text), attributes, places);
  if (version == nullptr) return false;
  if (version == variant.version()) return true;
  const std::string opset = std::to_string(opset_for(entry, *version));
  if (opset_for(entry, *version) < oldest_usual_opset && entry.domain.empty()) {
    variant.level = Level::full;
  }
  return variant.changes.try_emplace(variable, Option{opset, opset}).second;
}

std::string id_of(const Variant& variant, const std::string& last_part) {
  const Entry& entry = *variant.entry;
  const std::string type = type_named(variant, "T").name;
  if (!entry.is_seed()) return fmt::format("pattern/{}/{}/{}", type, entry.name, last_part);
  return fmt::format("onnx/{}/{}-{}/{}{}", type, entry.op(), variant[entry.version_variable()].text,
                     entry.name.empty() ? "" : entry.name + "/", last_part);
}

class VariantList {
 public:
  std::vector<Variant> variants;

  VariantList(const std::shared_ptr<const Entry>& entry, Level top_level)
      : entry_(entry), top_level_(top_level) {}

  void add(const Picks& picks, Level level) {
    Variant variant{.entry = entry_, .level = std::max(level, entry_->level)};
    variant.is_written = picks.size() < 2;
    Names words;
    for (const auto& [choice_index, option_index] : picks) {
      const Choice& choice = entry_->choices[choice_index];
      const Option& option = choice.options[option_index];
      variant.level = std::max(variant.level, option.level);
      variant.is_written = variant.is_written && option.is_written;
      if (variant.level > top_level_ || !change(variant, choice.name, option)) return;
      // The type and the op's version are earlier parts of the id.
      if (choice.name != "T" && (!entry_->is_seed() || choice.name != entry_->version_variable())) {
        words.push_back(choice.name + "=" + option.label);
      }
    }
    finish(std::move(variant), words.empty() ? "base" : fmt::to_string(fmt::join(words, "+")));
  }

  void add(const NamedCase& named) {
    Variant variant{.entry = entry_, .level = std::max(named.level, entry_->level)};
    variant.is_written = true;
    for (const auto& [name, value] : named.settings) {
      if (!change(variant, name, option_named(*entry_, name, value))) {
        refuse("the case {} sets {} in two ways", named.name, name);
      }
    }
    finish(std::move(variant), named.name);
  }

  void add(const Combination& combination) {
    if (combination.level > top_level_) return;
    std::set<Picks> all = {{}};
    for (const Conditions& factor : combination.factors) {
      std::set<Picks> longer = combination.keeps_bases ? all : std::set<Picks>();
      for (const Pick& pick : picks_of(factor)) {
        for (Picks picks : all) {
          if (std::ranges::count(picks, pick.first, &Pick::first) != 0) continue;
          picks.insert(pick);
          longer.insert(std::move(picks));
        }
      }
      all = std::move(longer);
    }
    const bool are_for_mixes =
        entry_->is_seed() && !combination.keeps_bases && combination.level == Level::quick;
    const auto mixes = [&](Pick pick) { return can_be_mixed(*entry_, pick); };
    for (const Picks& picks : all) {
      const bool is_mixed = are_for_mixes && std::ranges::all_of(picks, mixes);
      if (is_mixed && variant_with(entry_, picks)) pairs_.insert(picks);
      add(picks, is_mixed ? Level::full : combination.level);
    }
  }

  void add_mixes(bool (*is_valid)(const Variant&)) {
    const MixRules rules{[&](const Picks& picks) {
                           const std::optional<Variant> variant = variant_with(entry_, picks);
                           return variant && std::ranges::none_of(entry_->unmixed,
                                                                  [&](const Conditions& apart) {
                                                                    return variant->meets(apart);
                                                                  });
                         },
                         [&](const Picks& picks) {
                           const std::optional<Variant> variant = variant_with(entry_, picks);
                           return variant && (!entry_->is_seed() || is_valid(*variant));
                         }};
    const size_t others = variants.size();
    for (const Picks& picks : mixes_of(*entry_, {pairs_.begin(), pairs_.end()}, rules)) {
      add(picks, Level::quick);
    }
    for (const Picks& picks : entry_->contexts) add(picks, Level::quick);
    for (Variant& variant : std::span(variants).subspan(others)) variant.is_mix = true;
  }

 private:
  Picks picks_of(const Conditions& factor) const {
    Picks picks;
    for (const Condition& condition : factor) {
      const bool is_any = condition.name == "*";
      if (!is_any && !entry_->is_shared && entry_->find(condition.name) == nullptr) {
        refuse("\"{}\" is combined, but is no choice", condition.name);
      }
      for (size_t i = 0; i < entry_->choices.size(); ++i) {
        const Choice& choice = entry_->choices[i];
        for (size_t k = 1; k < choice.options.size() && (is_any || choice.name == condition.name);
             ++k) {
          const Option& option = choice.options[k];
          if (is_any ? option.is_written : condition.admits(option)) picks.emplace(i, k);
        }
      }
    }
    return picks;
  }

  void finish(Variant variant, const std::string& last_part) {
    if (!settle_version(variant)) {
      if (!variant.is_written || entry_->is_shared) return;
      refuse("no version of the op has all that {} needs", last_part);
    }
    apply_bases(variant);
    const auto rules_out = [&](const Conditions& never) { return variant.meets(never); };
    if (variant.level > top_level_ || std::ranges::any_of(entry_->exclusions, rules_out)) return;
    variant.id = id_of(variant, last_part);
    const auto [place, is_new] = places_.try_emplace(variant.id, variants.size());
    if (is_new) {
      variants.push_back(std::move(variant));
    } else {
      variants[place->second].level = std::min(variants[place->second].level, variant.level);
    }
  }

  std::shared_ptr<const Entry> entry_;
  Level top_level_;
  std::map<std::string, size_t> places_;  // By id.
  std::set<Picks> pairs_;                 // Those that mixes are to hold.
};

}  // namespace

const Option* Variant::find(std::string_view name) const {
  if (const auto found = changes.find(name); found != changes.end()) return &found->second;
  if (const Choice* choice = entry->find(name)) return &choice->options.front();
  const auto found = entry->variables.find(name);
  return found != entry->variables.end() ? &found->second : nullptr;
}

const Option& Variant::operator[](std::string_view name) const {
  const Option* option = find(name);
  if (option == nullptr) refuse("there is no variable or choice \"{}\"", name);
  return *option;
}

bool Variant::meets(const Conditions& conditions) const {
  return std::ranges::all_of(conditions, [&](const Condition& condition) {
    return condition.admits((*this)[condition.name]);
  });
}

std::string Variant::label_of(std::string_view name) const {
  const Option* option = find(name);
  return option != nullptr ? option->label : "";
}

const onnx::OpVersion* Variant::version() const {
  if (entry->versions.empty()) return nullptr;
  return nearest_version(*entry, whole_number((*this)[entry->version_variable()].text), {}, {});
}

Variant base_of(std::shared_ptr<const Entry> entry) {
  Variant base{std::move(entry)};
  apply_bases(base);
  return base;
}

std::optional<Variant> variant_with(const std::shared_ptr<const Entry>& entry, const Picks& picks) {
  VariantList list(entry, entry->level);
  list.add(picks, Level::quick);
  if (list.variants.empty()) return std::nullopt;
  return std::move(list.variants[0]);
}

std::vector<Variant> variants_of(const std::shared_ptr<const Entry>& entry, Level level,
                                 bool (*is_valid)(const Variant&)) {
  VariantList list(entry, level);
  list.add(Picks(), Level::quick);
  for (size_t i = 0; i < entry->choices.size(); ++i) {
    if (entry->choices[i].is_context) continue;
    for (size_t k = 1; k < entry->choices[i].options.size(); ++k) {
      list.add(Picks{{i, k}}, Level::quick);
    }
  }
  for (const NamedCase& named : entry->cases) list.add(named);
  for (const Combination& combination : entry->combinations) list.add(combination);
  for (const Picks& picks : chains_of(*entry)) list.add(picks, Level::quick);
  list.add_mixes(is_valid);
  return std::move(list.variants);
}

int64_t opset_for(const Entry& entry, const onnx::OpVersion& version) {
  if (!entry.domain.empty()) return version.first_opset;
  const int64_t usual = version.last_opset >= oldest_usual_opset ? oldest_usual_opset : 0;
  return std::max({version.first_opset, usual, entry.opset});
}

bool has_place(const onnx::OpVersion& version, Place place) {
  return place.index <
         (place.is_result ? version.optional_results : version.optional_operands).size();
}

const onnx::OpVersion* nearest_version(const Entry& entry, int64_t opset, const Names& attributes,
                                       const std::vector<Place>& places) {
  const onnx::OpVersion* nearest = nullptr;
  for (const onnx::OpVersion& version : entry.versions) {
    const auto has_attribute = [&](const std::string& name) {
      return version.attributes.contains(name);
    };
    if (!std::ranges::all_of(attributes, has_attribute) ||
        !std::ranges::all_of(places, [&](Place place) { return has_place(version, place); })) {
      continue;
    }
    nearest = &version;
    if (version.last_opset >= opset) break;
  }
  return nearest;
}

}  // namespace samewise::conformance::onnx_text
