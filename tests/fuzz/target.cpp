#include "target.hpp"

#include <cstdio>
#include <cstdlib>

namespace samewise::fuzz {

std::span<const Target> all_targets() {
  static const Target targets[] = {npy_target(),    npz_target(), safetensors_target(),
                                   report_target(), api_target(), onnx_target()};
  return targets;
}

const Target& target_named(std::string_view name) {
  std::string names;
  for (const Target& target : all_targets()) {
    if (target.name == name) return target;
    (names += " ") += target.name;
  }
  std::fprintf(stderr, "the fuzz targets are:%s\n", names.c_str());
  std::exit(2);
}

void mutate(const Target& target, std::string& input, const std::string& other, uint64_t seed,
            void (*change_bytes)(const Target&, std::string&, Choices&)) {
  Choices choices(seed);
  const bool is_reshaped =
      target.reshape != nullptr && !choices.one_in(4) && target.reshape(input, other, choices);
  if (!is_reshaped) change_bytes(target, input, choices);
  if (target.repair != nullptr && !choices.one_in(8)) target.repair(input);
}

bool change_a_number(std::string& text, Choices& choices) {
  constexpr std::string_view digits = "0123456789";
  size_t start = text.find_first_of(digits, choices.below(text.size()));
  if (start == text.npos) return false;
  start = text.find_last_not_of(digits, start) + 1;
  text.replace(start, text.find_first_not_of(digits, start) - start,
               choices.one_in(2) ? std::to_string(choices.below(5))
                                 : std::to_string(choices.wild_integer()));
  return true;
}

}  // namespace samewise::fuzz
