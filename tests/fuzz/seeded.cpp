// The short run: the same inputs each time, with any compiler, and with no feedback from coverage.
//
//   fuzz_tests [TARGET]         that target, or each
//   fuzz_tests TARGET FILE...   these inputs, such as a finding of the long run
#include <cstdio>

#include "scratch.hpp"
#include "target.hpp"

namespace samewise::fuzz {
namespace {

void seeded_change(const Target& target, std::string& input, Choices& choices) {
  const size_t at = choices.below(input.size());
  const int64_t number = choices.wild_integer();
  const auto* bytes = reinterpret_cast<const char*>(&number);
  const size_t width = choices.of({1, 2, 4, 8});
  switch (choices.below(target.words.empty() ? 5 : 7)) {
    case 0: input.replace(at, 1, 1, static_cast<char>(choices.byte())); break;
    case 1: input.replace(at, width, bytes, width); break;
    case 2: input.erase(at, width); break;
    case 3: input.insert(at, input.substr(choices.below(input.size()), choices.below(64))); break;
    case 4: input.resize(at); break;
    case 5: input.insert(at, choices.among(target.words)); break;
    default: input.replace(at, width, choices.among(target.words));
  }
}

void test_copy(const Target& target, const std::string& input) {
  // With no byte to spare, so that a sanitizer sees a read past the end.
  const std::vector<uint8_t> exact(input.begin(), input.end());
  target.test(exact.data(), exact.size());
}

// Each input is in the file while it runs, so that a failure leaves it there.
void run_rounds(const Target& target) {
  const Inputs seeds = target.seeds();
  std::printf("%s: %zu seeds; the input is in %s\n", target.name, seeds.size(),
              scratch_file("input", "").c_str());
  std::fflush(stdout);
  const uint64_t rounds = std::max<size_t>(500, 2 * seeds.size());
  for (uint64_t round = 0; round < rounds; ++round) {
    Choices choices(round);
    std::string input = choices.among(seeds);
    for (uint64_t step = 0; step < round % 4; ++step) {
      mutate(target, input, choices.among(seeds), (4 * round + step) << 32U, seeded_change);
    }
    scratch_file("input", input);
    test_copy(target, input);
  }
}

}  // namespace
}  // namespace samewise::fuzz

int main(int count, char** arguments) {
  using namespace samewise::fuzz;
  for (const Target& target :
       count > 1 ? std::span(&target_named(arguments[1]), 1) : all_targets()) {
    if (count <= 2) run_rounds(target);
    for (int i = 2; i < count; ++i) test_copy(target, file_content(arguments[i]));
  }
  return 0;
}
