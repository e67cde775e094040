#include <cstring>
#include <samewise/cpp/safetensors.hpp>

#include "scratch.hpp"
#include "target.hpp"
#include "verdict.hpp"

namespace samewise::fuzz {
namespace {

namespace format = samewise::detail::safetensors;

std::string with_length(const std::string& header) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header;
}

int test_safetensors(const uint8_t* data, size_t size) {
  const MemoryCap cap;
  const std::string_view content = text_of(data, size);
  // Here a sanitizer sees the end of the bytes.
  succeeds([&] { format::HeaderParser(content.substr(std::min<size_t>(size, 8))).parse(); });
  const std::string path = scratch_file("weights.safetensors", content);
  TensorMap tensors;
  Metadata metadata;
  if (!succeeds([&] { tensors = load_safetensors(path, &metadata); })) return 0;
  const std::string header = format::format_header(format::header_of(tensors, metadata));
  const format::Header again = format::HeaderParser(header).parse();
  expect(again.metadata == metadata && again.entries.size() == tensors.size(),
         "a header changed when it was written and read again");
  for (const format::Entry& entry : again.entries) {
    const Tensor& tensor = tensors.at(entry.name);
    expect(tensor.dtype() == entry.dtype && tensor.shape() == entry.shape, "an entry changed");
  }
  return 0;
}

Inputs safetensors_seeds() {
  Inputs seeds = {with_length(R"({"__metadata__":null})"),
                  with_length(R"( {"\ud83d\ude00\u00e9\n": {"data_offsets": [0, 0], )"
                              R"("shape": [0, 7], "dtype": "F32"}} )")};
  for (const auto& [dtype, name] : format::type_names) {
    const TensorMap tensors = {{"layer/w\"", Tensor::empty(dtype, {2, 3})},
                               {"\xC3\xA9", Tensor::empty(SW_F32, {})},
                               {"none", Tensor::empty(dtype, {3, 0, 1})}};
    const format::Header header = format::header_of(tensors, {{"step", "7"}});
    seeds.push_back(with_length(format::format_header(header)) +
                    std::string(6 * element_size(dtype) + 4, '\2'));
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
  for (const auto& [dtype, name] : format::type_names) words.emplace_back(name);
  return {"safetensors", test_safetensors,    safetensors_seeds,
          words,         reshape_safetensors, repair_safetensors};
}

}  // namespace samewise::fuzz
