#include <samewise/onnx/model.hpp>

#include "errors.hpp"
#include "files.hpp"
#include "import/families.hpp"
#include "import/labels.hpp"
#include "order.hpp"
#include "proto/storage.hpp"
#include "trace/interpreter.hpp"

namespace samewise::onnx {
namespace {

bool fits(const Port& port, const Shape& shape) {
  return !port.shape ||
         std::ranges::equal(*port.shape, shape, [](const Dimension& d, int64_t size) {
           return d.size < 0 || d.size == size;
         });
}

std::string type_hint(sw_dtype wanted, sw_dtype given) {
  if (given == wanted) return "";
  if (wanted == SW_BF16 || wanted == SW_F8E4M3FN || wanted == SW_F8E5M2) {
    return "; NumPy lacks that type, so use ml_dtypes, or an ONNX .pb file";
  }
  const std::string name = dtype_name(wanted);
  const std::string kind = is_float(wanted) ? "float" : name[0] == 'u' ? "uint" : "int";
  const std::string advice = "convert it with .astype(" +
                             (wanted == SW_BOOL ? name : "numpy." + kind + name.substr(1)) + ")";
  if (given == SW_F64) return "; f64 is NumPy's default, so " + advice;
  if (given == SW_U8 && is_float(wanted)) {
    return "; " + advice + ", and if it is an image, scale it as the model expects";
  }
  return "; " + advice;
}

// Nothing if no order of an image's axes fits.
std::optional<std::string> channels_hint(const Port& port, const Shape& shape) {
  if (fits(port, shape)) return "";
  if (shape.size() == 4 && fits(port, {shape[0], shape[3], shape[1], shape[2]})) {
    return "; its channels come last, and the model wants them first: .transpose(0, 3, 1, 2)";
  }
  if (shape.size() == 4 && fits(port, {shape[0], shape[2], shape[3], shape[1]})) {
    return "; its channels come first, and the model wants them last: .transpose(0, 2, 3, 1)";
  }
  return {};
}

std::string shape_hint(const Port& port, Shape shape) {
  if (const auto hint = channels_hint(port, shape)) return *hint;
  if (!shape.empty() && shape[0] == 1 && fits(port, {shape.begin() + 1, shape.end()})) {
    return "; it has a batch axis, and the model wants none: [0]";
  }
  shape.insert(shape.begin(), 1);
  const auto hint = channels_hint(port, shape);
  return hint ? "; it lacks the batch axis: [None]" + *hint : "";
}

void check_named_sizes(const std::vector<Port>& ports, const Tensors& inputs) {
  std::map<std::string_view, std::pair<int64_t, const Port*>> first_seen;
  for (size_t i = 0; i < ports.size(); ++i) {
    for (size_t axis = 0; ports[i].shape && axis < ports[i].shape->size(); ++axis) {
      const std::string& name = (*ports[i].shape)[axis].name;
      if (name.empty()) continue;
      const int64_t size = inputs[i].view().shape[axis];
      const auto [earlier, port] = first_seen.try_emplace(name, size, &ports[i]).first->second;
      if (size != earlier) {
        invalid("the dimension \"{}\" is {} in the input \"{}\", but {} in \"{}\"", name, earlier,
                port->name, size, ports[i].name);
      }
    }
  }
}

}  // namespace

struct Model::State {
  std::string label;
  Definition definition;
  Block block;
  std::string unsupported_uses;
  ModelFiles files;
  std::vector<FileStamp> stamps;

  State(std::string name, Definition read)
      : label(std::move(name)),
        definition(in_order(std::move(read))),
        block(definition, definition.opset),
        unsupported_uses(unsupported_text(block)) {
    if (definition.outputs.empty()) invalid("the model has no outputs");
  }

  State(std::string name, Storage storage)
      : State(std::move(name), with_labels_as_numbers(read_model(storage))) {
    files = storage.files();
    stamps = storage.stamps();
  }
};

Model Model::load(const std::string& path) {
  return Model(within(path, [&] { return std::make_shared<State>(path, Storage(path)); }));
}

Model Model::parse(std::string_view bytes, const std::string& label) {
  within(label, [&] { refuse_known_kind(samewise::detail::identify_bytes(bytes), "ONNX model"); });
  return from_files({{"", Constant(tensor_from_bytes(SW_U8, {std::ssize(bytes)}, bytes))}}, label);
}

Model Model::from_files(ModelFiles files, const std::string& label) {
  if (!files.contains("")) invalid("{}: the model's own file is missing", label);
  return Model(
      within(label, [&] { return std::make_shared<State>(label, Storage(std::move(files))); }));
}

Model Model::with_definition(Definition other) const {
  return Model(within(label(), [&] { return std::make_shared<State>(label(), std::move(other)); }));
}

Model Model::with_inputs(const Names& weights) const {
  if (weights.empty()) return *this;
  Definition changed = definition();
  for (const std::string& name : weights) {
    const auto port = std::ranges::find(changed.replaceable, name, &Port::name);
    if (port == changed.replaceable.end()) {
      invalid("{}: \"{}\" is no weight that is also listed as an input", label(), name);
    }
    changed.inputs.push_back(*port);
    changed.replaceable.erase(port);
    changed.weights.erase(name);
  }
  return with_definition(std::move(changed));
}

const std::string& Model::label() const { return state_->label; }
const ModelFiles& Model::files() const { return state_->files; }
const Definition& Model::definition() const { return state_->definition; }
const Block& Model::block() const { return state_->block; }
bool Model::decides_shapes(size_t input) const { return block().decides_shapes.at(input); }

bool Model::is_file() const {
  return !state_->stamps.empty() && std::ranges::all_of(state_->stamps, &FileStamp::is_current);
}

void Model::require_supported() const {
  if (!state_->unsupported_uses.empty())
    unsupported("{}: these are not supported:{}", label(), state_->unsupported_uses);
}

void Model::require_supported_inputs() const {
  if (std::ranges::count(inputs(), sw_dtype{0}, &Port::dtype) > 0) require_supported();
}

void Model::check_inputs(const Tensors& given) const {
  within(label(), [&] {
    if (given.size() != inputs().size()) {
      invalid("the model has {} inputs, but got {}", inputs().size(), given.size());
    }
    for (size_t i = 0; i < given.size(); ++i) {
      const Port& port = inputs()[i];
      if (!given[i]) invalid("the input \"{}\" ({}) is missing", port.name, port.type_text());
      if (given[i].dtype() != port.dtype || !fits(port, given[i].shape())) {
        invalid("the input \"{}\" must be {}, but is {} {}{}", port.name, port.type_text(),
                dtype_name(given[i].dtype()), list_text(given[i].shape()),
                type_hint(port.dtype, given[i].dtype()) + shape_hint(port, given[i].shape()));
      }
    }
    check_named_sizes(inputs(), given);
  });
}

Names imported_ops() {
  Names names = lowered_ops();
  names.emplace_back("ai.onnx.ml.ZipMap");  // Loading rewrites it.
  for (const std::string& name : interpreted_op_names()) names.push_back(name);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::string describe(const Node& node) {
  return "node \"" + node.name + "\" (" + node.op_type + ")";
}

}  // namespace samewise::onnx
