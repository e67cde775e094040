#include "proto/wire.hpp"

#include <samewise/onnx/definition.hpp>
#include <tuple>

#include "errors.hpp"

namespace samewise::onnx {
namespace {

// Smaller tensors are cheaper to copy than to map.
constexpr size_t least_mapped_bytes = 1024;

// Protobuf's parser refuses messages that nest deeper. A subgraph lies three messages below its
// graph, and a port's dimension five below that.
constexpr int deepest_message = 100;
constexpr int deepest_subgraph = 31;

// Field numbers of onnx.proto.
enum : uint64_t {
  tensor_data_type = 2,
  tensor_float_data = 4,
  tensor_raw_data = 9,
  tensor_double_data = 10,
  tensor_external_data = 13
};
enum : uint64_t { entry_key = 1, entry_value = 2 };
enum : uint64_t { wire_varint = 0, wire_64_bits = 1, wire_delimited = 2, wire_32_bits = 5 };

struct WireField {
  uint64_t number;
  uint64_t wire_type;
  uint64_t varint;
  std::string_view payload;
  std::string_view encoded;
};

[[noreturn]] void cut_short() { invalid("it is cut short, or is no ONNX model"); }

uint64_t take_varint(std::string_view& rest) {
  uint64_t number = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    if (rest.empty()) cut_short();
    const uint64_t byte = static_cast<unsigned char>(rest[0]);
    rest.remove_prefix(1);
    number |= (byte & 0x7F) << shift;
    if (byte < 0x80) return number;
  }
  invalid("it is damaged, or is no ONNX model");
}

WireField take_field(std::string_view& rest) {
  const std::string_view start = rest;
  const uint64_t tag = take_varint(rest);
  WireField field{tag >> 3, tag & 7};
  uint64_t size = 0;
  switch (field.number == 0 ? ~uint64_t{0} : field.wire_type) {
    case wire_varint: field.varint = take_varint(rest); break;
    case wire_64_bits: size = 8; break;
    case wire_delimited: size = take_varint(rest); break;
    case wire_32_bits: size = 4; break;
    default: invalid("it is damaged, or is no ONNX model");
  }
  if (size > rest.size()) cut_short();
  field.payload = rest.substr(0, size);
  rest.remove_prefix(size);
  field.encoded = start.substr(0, start.size() - rest.size());
  return field;
}

std::string delimited(uint64_t number, std::string_view payload) {
  std::string bytes;
  for (uint64_t varint : {number << 3 | wire_delimited, uint64_t{payload.size()}}) {
    for (; varint >= 0x80; varint >>= 7) bytes += static_cast<char>(varint | 0x80);
    bytes += static_cast<char>(varint);
  }
  return bytes.append(payload);
}

std::string external_entry(std::string_view key, uint64_t number) {
  return delimited(tensor_external_data,
                   delimited(entry_key, key) + delimited(entry_value, std::to_string(number)));
}

std::string strip_tensor(std::string_view tensor, std::string_view file) {
  std::string kept;
  sw_dtype dtype = 0;
  std::optional<WireField> data;
  for (std::string_view rest = tensor; !rest.empty();) {
    const WireField field = take_field(rest);
    if (field.number == tensor_data_type) dtype = dtype_of_element_type(field.varint);
    if (field.number != tensor_raw_data && field.number != tensor_float_data &&
        field.number != tensor_double_data) {
      kept += field.encoded;
    } else if (data || field.payload.size() < least_mapped_bytes) {
      return std::string(tensor);  // The elements are few, or come in several pieces.
    } else {
      data = field;
    }
  }
  // Packed floats and doubles lie in the file exactly as raw data does.
  const bool is_dense = data && (data->number == tensor_raw_data ||
                                 dtype == (data->number == tensor_float_data ? SW_F32 : SW_F64));
  if (!is_dense) return std::string(tensor);
  return kept + external_entry(own_offset_key, data->payload.begin() - file.begin()) +
         external_entry(own_length_key, data->payload.size());
}

// Those after `tensor` are on the way to the type inside a sequence or an optional.
enum class Message { model, function, graph, node, attribute, tensor, port, type, container };

// The kind of message in a field, by its number in onnx.proto.
std::optional<Message> child_of(Message parent, uint64_t field) {
  using enum Message;
  static constexpr std::tuple<Message, uint64_t, Message> children[] = {
      {model, 7, graph},    {model, 25, function}, {function, 7, node},    {graph, 1, node},
      {graph, 5, tensor},   {node, 5, attribute},  {attribute, 5, tensor}, {attribute, 6, graph},
      {graph, 11, port},    {graph, 12, port},     {graph, 13, port},      {port, 2, type},
      {type, 4, container}, {type, 9, container},  {container, 1, type}};
  for (const auto& [owner, number, child] : children) {
    if (owner == parent && number == field) return child;
  }
  return {};
}

size_t count_nodes(Message kind, std::string_view rest, int depth, int subgraphs) {
  if (subgraphs > deepest_subgraph) {
    unsupported("its subgraphs nest at least {} deep; the limit is {}", subgraphs,
                deepest_subgraph);
  }
  if (depth > deepest_message) {
    unsupported("its messages nest at least {} deep; the limit is {}", depth, deepest_message);
  }
  size_t nodes = kind == Message::node ? 1 : 0;
  while (!rest.empty()) {
    const WireField field = take_field(rest);
    const std::optional<Message> child = child_of(kind, field.number);
    if (!child || child == Message::tensor || field.wire_type != wire_delimited) continue;
    nodes += count_nodes(*child, field.payload, depth + 1,
                         subgraphs + (kind == Message::attribute ? 1 : 0));
  }
  return nodes;
}

std::string strip(Message kind, std::string_view rest, std::string_view file) {
  if (kind == Message::tensor) return strip_tensor(rest, file);
  std::string kept;
  while (!rest.empty()) {
    const WireField field = take_field(rest);
    const std::optional<Message> child = child_of(kind, field.number);
    if (child && *child <= Message::tensor && field.payload.size() >= least_mapped_bytes) {
      kept += delimited(field.number, strip(*child, field.payload, file));
    } else {
      kept += field.encoded;
    }
  }
  return kept;
}

}  // namespace

bool has_complete_fields(std::string_view message) {
  try {
    while (!message.empty()) take_field(message);
  } catch (const Error&) {
    return false;
  }
  return true;
}

void check_model_limits(std::string_view content) {
  if (const size_t nodes = count_nodes(Message::model, content, 0, 0); nodes > most_model_nodes) {
    unsupported("it has {} nodes; the limit is {}", nodes, most_model_nodes);
  }
}

std::string without_weights(std::string_view content) {
  check_model_limits(content);
  return strip(Message::model, content, content);
}

}  // namespace samewise::onnx
