// Reading tensors, dense and sparse.
#include <cstring>
#include <limits>

#include "errors.hpp"
#include "files.hpp"
#include "proto/messages.hpp"
#include "proto/wire.hpp"

namespace samewise::onnx {
namespace {

// A typed field holds each element in the low bytes of a number that may be wider.
template <class Numbers>
std::string low_bytes(const Numbers& numbers, sw_dtype dtype) {
  std::string bytes;
  for (const auto& number : numbers) {
    bytes.append(reinterpret_cast<const char*>(&number), element_size(dtype));
  }
  return bytes;
}

std::string typed_bytes(const pb::TensorProto& proto, sw_dtype dtype) {
  switch (dtype) {
    case SW_F32: return low_bytes(proto.float_data(), dtype);
    case SW_F64: return low_bytes(proto.double_data(), dtype);
    case SW_I64: return low_bytes(proto.int64_data(), dtype);
    case SW_U32:
    case SW_U64: return low_bytes(proto.uint64_data(), dtype);
    default: return low_bytes(proto.int32_data(), dtype);
  }
}

// How many elements a byte holds. 0 unless the type is a packed integer.
int64_t packed_per_byte(int32_t type) {
  if (type == pb::TensorProto::INT4 || type == pb::TensorProto::UINT4) return 2;
  return type == pb::TensorProto::INT2 || type == pb::TensorProto::UINT2 ? 4 : 0;
}

Weight stored_weight(const pb::TensorProto& proto, const DataEntries& entries, sw_dtype dtype,
                     const Shape& shape, Storage& storage) {
  if (!entries.empty()) return {dtype, shape, storage.constant(entries, dtype, shape)};
  if (proto.has_raw_data()) return Weight::of(tensor_from_bytes(dtype, shape, proto.raw_data()));
  return Weight::of(tensor_from_bytes(dtype, shape, typed_bytes(proto, dtype)));
}

// Elements of a type that Samewise lacks stay as they are, to be written out again for a runner.
Weight foreign_weight(pb::TensorProto proto, const DataEntries& entries, Storage& storage) {
  Weight weight{.shape = {proto.dims().begin(), proto.dims().end()},
                .foreign_type = element_type_name(proto.data_type())};
  if (const int64_t each = packed_per_byte(proto.data_type())) {
    const int64_t bytes = checked_add(checked_bytes(SW_U8, weight.shape), each - 1) / each;
    weight.constant = stored_weight(proto, entries, SW_U8, {bytes}, storage).constant;
    proto.clear_raw_data();
    proto.clear_int32_data();
  } else if (!entries.empty()) {
    weight.constant = storage.bytes(entries);
    if (!weight.constant) return weight;
  }
  proto.clear_external_data();
  proto.clear_data_location();
  weight.foreign_proto = proto.SerializeAsString();
  return weight;
}

// Indices are either places in the flattened tensor, or rows of coordinates.
Ints sparse_places(const Weight& indices, int64_t count, const Shape& shape) {
  const bool is_flat = indices.shape == Shape{count};
  if (indices.dtype != SW_I64 || (!is_flat && indices.shape != Shape{count, std::ssize(shape)})) {
    invalid("its {} sparse elements have indices of shape {}", count, list_text(indices.shape));
  }
  const Ints numbers = indices.constant.read().to_vector<int64_t>();
  const Shape sizes = is_flat ? Shape{element_count(shape)} : shape;
  Ints places(count, 0);
  for (size_t i = 0; i < numbers.size(); ++i) {
    const int64_t size = sizes[i % sizes.size()];
    if (numbers[i] < 0 || numbers[i] >= size) {
      invalid("the sparse index {} is out of range for {}", numbers[i], list_text(shape));
    }
    int64_t& place = places[i / sizes.size()];
    place = place * size + numbers[i];
  }
  return places;
}

}  // namespace

bool parse_into(google::protobuf::MessageLite& message, std::string_view content) {
  if (content.size() > std::numeric_limits<int>::max()) {
    unsupported("it has {} bytes to parse; protobuf's limit is 2 GiB", content.size());
  }
  return has_complete_fields(content) &&
         message.ParseFromArray(content.data(), static_cast<int>(content.size()));
}

std::string element_type_name(int32_t type) {
  return pb::TensorProto::DataType_IsValid(type) ? std::string(pb::TensorProto::DataType_Name(type))
                                                 : "number " + std::to_string(type);
}

Weight read_weight(const pb::TensorProto& proto, Storage& storage) {
  DataEntries entries;
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  const bool is_outside =
      proto.data_location() == pb::TensorProto::EXTERNAL || entries.contains(own_offset_key);
  if (!is_outside) entries.clear();
  if (is_outside && entries.empty()) invalid("its external data has no location");
  const sw_dtype dtype = dtype_of_element_type(proto.data_type());
  if (dtype == 0) return foreign_weight(proto, entries, storage);
  return stored_weight(proto, entries, dtype, {proto.dims().begin(), proto.dims().end()}, storage);
}

Weight read_weight(const pb::SparseTensorProto& proto, Storage& storage) {
  const Weight listed = read_weight(proto.values(), storage);
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (listed.dtype == 0) return {.shape = shape, .foreign_type = listed.foreign_type};
  const int64_t bytes = checked_bytes(listed.dtype, shape);
  storage.count_sparse_bytes(bytes);
  const int64_t count = element_count(listed.shape);
  const Ints places =
      count > 0 ? sparse_places(read_weight(proto.indices(), storage), count, shape) : Ints();
  const Tensor values = listed.constant.read();
  const Tensor dense = Tensor::empty(listed.dtype, shape);
  std::memset(dense.data(), 0, bytes);
  const int64_t size = element_size(listed.dtype);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(static_cast<char*>(dense.data()) + places[i] * size,
                static_cast<const char*>(values.data()) + i * size, size);
  }
  return Weight::of(dense);
}

NamedTensor parse_tensor_proto(std::string_view content) {
  pb::TensorProto proto;
  if (!parse_into(proto, content) || !proto.has_data_type()) {
    invalid("it is no .npy, .npz or ONNX .pb tensor, or it is cut short");
  }
  Storage storage;
  const Weight weight = read_weight(proto, storage);
  if (weight.dtype == 0) unsupported("the type {} is not supported", weight.foreign_type);
  return {proto.name(), weight.constant.read()};
}

}  // namespace samewise::onnx
