#include <fmt/format.h>

#include <cstring>
#include <samewise/cpp/safetensors.hpp>

#include "scratch.hpp"
#include "target.hpp"
#include "verdict.hpp"

namespace samewise::fuzz {
namespace {

constexpr std::pair<const char*, int> stored_types[] = {
    {"BOOL", 1},    {"U8", 1},  {"I8", 1},   {"U16", 2}, {"I16", 2},
    {"U32", 4},     {"I32", 4}, {"U64", 8},  {"I64", 8}, {"F8_E4M3", 1},
    {"F8_E5M2", 1}, {"F16", 2}, {"BF16", 2}, {"F32", 4}, {"F64", 8}};

std::string with_length(const std::string& header) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header;
}

int test_safetensors(const uint8_t* data, size_t size) {
  const MemoryCap cap;
  const std::string_view content = text_of(data, size);
  const std::string path = scratch_file("weights.safetensors", content);
  TensorMap tensors;
  Metadata metadata;
  if (!succeeds([&] { tensors = load_safetensors(path, &metadata); })) return 0;
  const std::string copy = scratch_file("again.safetensors", "");
  save_safetensors(copy, tensors, metadata);
  Metadata metadata_again;
  const TensorMap again = load_safetensors(copy, &metadata_again);
  expect(metadata_again == metadata && again.size() == tensors.size(),
         "a header changed when it was written and read again");
  for (const auto& [name, entry] : again) {
    const Tensor& tensor = tensors.at(name);
    expect(tensor.dtype() == entry.dtype() && tensor.shape() == entry.shape() &&
               std::memcmp(tensor.data(), entry.data(), tensor.bytes()) == 0,
           "an entry changed");
  }
  return 0;
}

Inputs safetensors_seeds() {
  Inputs seeds = {with_length(R"({"__metadata__":null})"),
                  with_length(R"( {"\ud83d\ude00\u00e9\n": {"data_offsets": [0, 0], )"
                              R"("shape": [0, 7], "dtype": "F32"}} )")};
  for (const auto& [type, width] : stored_types) {
    const std::string header = fmt::format(
        R"({{"__metadata__":{{"step":"7"}},"é":{{"dtype":"F32","shape":[],"data_offsets":[0,4]}},)"
        R"("layer/w\"":{{"dtype":"{0}","shape":[2,3],"data_offsets":[4,{1}]}},)"
        R"("none":{{"dtype":"{0}","shape":[3,0,1],"data_offsets":[{1},{1}]}}}})",
        type, 6 * width + 4);
    seeds.push_back(with_length(header) + std::string(6 * width + 4, '\2'));
  }
  return seeds;
}

bool reshape_safetensors(std::string& input, const std::string&, Choices& choices) {
  return choices.one_in(3) && change_a_number(input, choices);
}

// The header ends with its last brace, and any spaces after that.
void repair_safetensors(std::string& input) {
  const size_t brace = input.rfind('}');
  if (brace == input.npos || brace < 8) return;
  const uint64_t size = std::min(input.find_first_not_of(' ', brace + 1), input.size()) - 8;
  std::memcpy(input.data(), &size, sizeof size);
}

}  // namespace

Target safetensors_target() {
  std::vector<std::string> words = {"\"__metadata__\":",
                                    "\"dtype\":",
                                    "\"shape\":",
                                    "\"data_offsets\":",
                                    "null",
                                    "{}",
                                    "[]",
                                    "1,",
                                    "0,",
                                    "\\u",
                                    "\\ud800",
                                    "\\udc00",
                                    "\xF0\x9F\x98\x80",
                                    "\xEF\xBB\xBF",
                                    "version ",
                                    "PK\3\4"};
  for (const auto& [type, width] : stored_types) words.emplace_back(type);
  return {"safetensors", test_safetensors,    safetensors_seeds,
          words,         reshape_safetensors, repair_safetensors};
}

}  // namespace samewise::fuzz
