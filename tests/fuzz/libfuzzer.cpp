// The long run: libFuzzer, for a given CPU time. `./dev fuzz` calls it through `campaign`.
//
//   samewise_fuzz TARGET SECONDS FOLDER [FLAG...]   fuzz, with the corpus and findings in FOLDER
//   samewise_fuzz TARGET FILE                       run one input again
#include <csignal>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <samewise/cpp/context.hpp>

#include "target.hpp"
#include "verdict.hpp"

extern "C" {
int LLVMFuzzerRunDriver(int* count, char*** arguments, int (*test)(const uint8_t*, size_t));
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);
}

namespace samewise::fuzz {
namespace {

// libFuzzer's own limits count wall time, which says little on a busy machine.
constexpr double most_seconds_for_an_input = 10;

const Target* chosen = nullptr;
double seconds_to_run = 1e9;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

int timed_test(const uint8_t* data, size_t size) {
  const double start = cpu_seconds();
  chosen->test(data, size);
  const double end = cpu_seconds();
  expect(end - start < most_seconds_for_an_input, "the input took more than 10 s of CPU time");
  // libFuzzer then prints its figures and exits.
  if (end > seconds_to_run) std::raise(SIGUSR1);
  return 0;
}

void libfuzzer_change(const Target& target, std::string& input, Choices&) {
  const size_t size = input.size();
  input.resize(std::max(size, std::min(2 * size + 64, target.longest_input)));
  input.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(input.data()), size, input.size()));
}

size_t mutated(std::string input, const std::string& other, unsigned seed, std::span<uint8_t> out) {
  mutate(*chosen, input, other, seed, libfuzzer_change);
  input.resize(std::min(input.size(), out.size()));
  std::ranges::copy(input, out.begin());
  return input.size();
}

// Writes the seeds and the dictionary, and gives the arguments that name them.
std::vector<std::string> prepare(const std::string& folder) {
  std::filesystem::create_directories(folder + "/corpus");
  size_t count = 0;
  for (const std::string& seed : chosen->seeds()) {
    std::ofstream(folder + "/corpus/seed-" + std::to_string(count++), std::ios::binary) << seed;
  }
  std::ofstream dictionary(folder + "/dictionary");
  dictionary << "# libFuzzer refuses an empty file.\n";
  for (const std::string& word : chosen->words) {
    dictionary << '"';
    for (const uint8_t byte : word) dictionary << "\\x" << std::hex << byte / 16 << byte % 16;
    dictionary << "\"\n";
  }
  return {folder + "/corpus", "-dict=" + folder + "/dictionary", "-artifact_prefix=" + folder + "/",
          "-max_len=" + std::to_string(chosen->longest_input)};
}

}  // namespace
}  // namespace samewise::fuzz

using namespace samewise::fuzz;

#pragma GCC visibility push(default)

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return mutated(std::string(text_of(data, size)), "", seed, {data, room});
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t room,
                                            unsigned seed) {
  return mutated(std::string(text_of(data, size)), std::string(text_of(other, other_size)), seed,
                 {out, room});
}

#pragma GCC visibility pop

int main(int count, char** given) {
  chosen = &target_named(count > 2 ? given[1] : "");
  std::vector<std::string> arguments = {given[2]};
  if (count > 3) {
    seconds_to_run = std::stod(given[2]);
    arguments = prepare(given[3]);
    arguments.insert(arguments.end(), given + 4, given + count);
  }
  std::vector<char*> list = {given[0]};
  for (std::string& argument : arguments) list.push_back(argument.data());
  count = static_cast<int>(list.size());
  list.push_back(nullptr);
  given = list.data();
  // libFuzzer counts the edges of the libraries that are loaded when it starts.
  samewise::Context().open("reference");
  return LLVMFuzzerRunDriver(&count, &given, timed_test);
}
