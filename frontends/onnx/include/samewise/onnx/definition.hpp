// What an ONNX file holds, as plain values. Protobuf is met only when one is read or written.
#pragma once

#include <map>
#include <optional>
#include <samewise/cpp/tensor.hpp>
#include <variant>

namespace samewise::onnx {

using Names = std::vector<std::string>;

struct Dimension {
  int64_t size = -1;      // Negative if it is only known at the call.
  std::string name = {};  // Such as "batch"; may be empty.
};

// An input or output of a model.
struct Port {
  std::string name;
  sw_dtype dtype = 0;
  std::optional<std::vector<Dimension>> shape = {};  // Absent if even the rank is open.
  std::string foreign_type = {};   // ONNX's name for a type that Samewise lacks; `dtype` is then 0.
  std::string foreign_proto = {};  // Such a type as the file has it, to be written out again.
  // For strings, which are given as i64 indices into this sorted list. All ports have the same one.
  // An input's index past its end stands for a string that the model does not know.
  Names strings = {};
  // For a sequence of maps, which is given as a matrix: a row for each map, a column for each key.
  std::variant<std::monostate, Ints, Names> keys = {};

  // Of tensors.
  bool is_sequence() const { return foreign_type == "SEQUENCE"; }
  static Port fixed(std::string name, sw_dtype dtype, const Shape& shape);
  // "f32 [batch, 3, 224, 224]".
  std::string type_text() const;
};

// An initializer, or a tensor attribute.
struct Weight {
  sw_dtype dtype = 0;
  Shape shape = {};
  Constant constant = {};
  std::string foreign_type = {};   // As in Port.
  std::string foreign_proto = {};  // Likewise. `constant` then has any bytes that were outside it.

  static Weight of(const Tensor& tensor) {
    return {tensor.dtype(), tensor.shape(), Constant(tensor.plain())};
  }
};

// The body of a node such as Loop. It may read the tensors of the graphs around it.
struct Definition;
using Subgraph = std::shared_ptr<const Definition>;

// An attribute of a kind that no imported op reads, as the file has it.
struct ForeignAttribute {
  std::string proto;
};

using AttributeValue = std::variant<ForeignAttribute, int64_t, double, std::string, Ints,
                                    std::vector<double>, Weight, Names, Subgraph>;
using AttributeMap = std::map<std::string, AttributeValue, std::less<>>;

using Metadata = std::map<std::string, std::string>;

struct Node {
  std::string op_type;
  Names inputs = {};  // An empty name is an optional operand or result that is left out.
  Names outputs = {};
  AttributeMap attributes = {};
  std::string name = {};
  std::string domain = {};  // Empty for ONNX's own ops.
  Metadata metadata = {};   // Such as the module and the line that an exporter made it from.
};

struct Definition {
  int64_t opset = 0;
  std::vector<Port> inputs = {};  // Without those that are `replaceable`.
  std::vector<Port> outputs = {};
  std::map<std::string, Weight> weights = {};
  std::vector<Node> nodes = {};
  std::map<std::string, int64_t> domains = {};  // The opset of each domain but ONNX's own.
  std::vector<Port> replaceable = {};           // The weights that the file also lists as inputs.
  Metadata metadata = {};                       // The model's `metadata_props`.
};

// The bytes of a model's file under "", and those of its external data by location, as u8.
using ModelFiles = std::map<std::string, Constant>;

// The bytes of an ONNX file, with the weights inside and the oldest IR version that fits.
std::string serialize(const Definition& definition);

// The number of a type in ONNX's TensorProto, and back. A type that the other side lacks gives 0.
int64_t element_type_of(sw_dtype dtype);
sw_dtype dtype_of_element_type(int64_t element_type);

}  // namespace samewise::onnx
