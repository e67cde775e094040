#include "conformance/cases/onnx/chains.hpp"

#include "conformance/cases/onnx/mixes.hpp"

namespace samewise::conformance::onnx_text {

std::string at_place(std::string_view text, size_t place) {
  std::string placed;
  for (const char c : text) {
    if (c == '@') {
      placed += place == 0 ? "x" : chain_places[place - 1];
    } else if (c == '&') {
      placed += chain_places[place];
    } else {
      placed += c;
    }
  }
  return placed;
}

std::vector<Picks> chains_of(const Entry& entry) {
  if (!entry.has_steps) return {};
  const Choice* steps = entry.find(chain_places[0]);
  const auto first = static_cast<size_t>(steps - entry.choices.data());
  std::map<std::string, std::vector<size_t>> kinds;
  for (size_t i = 1; i < steps->options.size(); ++i) {
    kinds[halves(steps->options[i].label, "_").first].push_back(i);
  }

  std::vector<Picks> chains;
  for (const auto& [kind, before] : kinds) {
    for (const auto& [next_kind, after] : kinds) {
      const size_t shift = engine_for(fmt::format("{} {}", kind, next_kind))();
      // Most rewrites join two of a kind, so those meet in every way.
      const size_t rounds = kind == next_kind ? before.size() : 1;
      for (size_t round = 0; round < rounds; ++round) {
        for (size_t i = 0; i < std::max(before.size(), after.size()); ++i) {
          chains.push_back({{first, before[i % before.size()]},
                            {first + 1, after[(i + shift + round) % after.size()]}});
        }
      }
    }
  }
  for (const auto& [outer, inner] : entry.sandwiches) {
    if (!kinds.contains(outer) || !kinds.contains(inner)) {
      refuse("\"{}\" or \"{}\" is no kind of step", outer, inner);
    }
    const std::vector<size_t>& ends = kinds[outer];
    std::minstd_rand engine = engine_for(fmt::format("{} {}", outer, inner));
    for (const size_t middle : kinds[inner]) {
      const size_t start = ends[engine() % ends.size()];
      const size_t end = ends[engine() % ends.size()];
      chains.push_back({{first, start}, {first + 1, middle}, {first + 2, end}});
    }
  }
  return chains;
}

}  // namespace samewise::conformance::onnx_text
