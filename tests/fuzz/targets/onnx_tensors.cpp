#include "targets/onnx_tensors.hpp"

#include <cstring>
#include <samewise/onnx/definition.hpp>

namespace samewise::fuzz {
namespace {

// Any more and the target would not run the model, or the model would be too long.
constexpr double most_stored_elements = 600;

double count_of(const Ints& sizes) {
  double count = 1;
  for (const int64_t size : sizes) count *= size < 0 ? 1e30 : static_cast<double>(size);
  return count;
}

size_t width_of(const pb::TensorProto& tensor) {
  return element_size(onnx::dtype_of_element_type(tensor.data_type()));
}

// Makes the elements raw data of the right length. Those that it has are repeated.
void refill(pb::TensorProto& tensor) {
  const double count = count_of({tensor.dims().begin(), tensor.dims().end()});
  if (!(count <= most_stored_elements) || width_of(tensor) == 0) return;
  std::string old = tensor.raw_data();
  const auto take = [&](auto& numbers) {
    for (const auto& number : numbers) {
      old.append(reinterpret_cast<const char*>(&number), std::min(width_of(tensor), sizeof number));
    }
    numbers.Clear();
  };
  take(*tensor.mutable_float_data());
  take(*tensor.mutable_int32_data());
  take(*tensor.mutable_int64_data());
  std::string bytes(static_cast<size_t>(count) * width_of(tensor), '\0');
  for (size_t i = 0; i < bytes.size() && !old.empty(); ++i) bytes[i] = old[i % old.size()];
  tensor.set_raw_data(bytes);
}

pb::TensorProto& add_weight(pb::GraphProto& graph, const std::string& name, int type,
                            const Ints& sizes) {
  pb::TensorProto& weight = *graph.add_initializer();
  weight.set_name(name);
  weight.set_data_type(type);
  for (const int64_t size : sizes) weight.add_dims(size);
  refill(weight);
  return weight;
}

// A tensor of any size in a few bytes.
void add_filled(pb::GraphProto& graph, const std::string& name, int type, const Ints& sizes) {
  pb::NodeProto& node = *graph.add_node();
  node.set_op_type("Expand");
  node.add_input(add_weight(graph, name + "e", type, {}).name());
  pb::TensorProto& shape =
      add_weight(graph, name + "s", pb::TensorProto::INT64, {std::ssize(sizes)});
  std::ranges::copy(std::as_bytes(std::span(sizes.data(), shape.raw_data().size() / 8)),
                    reinterpret_cast<std::byte*>(shape.mutable_raw_data()->data()));
  node.add_input(shape.name());
  node.add_output(name);
}

// The sizes and type of an input or a weight.
struct Source {
  std::string name;
  int type;
  Ints sizes = {};
  bool operator==(const Source&) const = default;
};

std::vector<Source> sources_of(const pb::GraphProto& graph) {
  std::vector<Source> sources;
  for (const auto& input : graph.input()) {
    const auto& type = input.type().tensor_type();
    sources.push_back({input.name(), type.elem_type()});
    for (const auto& size : type.shape().dim()) sources.back().sizes.push_back(size.dim_value());
  }
  for (const auto& weight : graph.initializer()) {
    sources.push_back(
        {weight.name(), weight.data_type(), {weight.dims().begin(), weight.dims().end()}});
  }
  return sources;
}

template <class List>
void remove_named(List& list, const std::string& name) {
  for (int i = list.size() - 1; i >= 0; --i) {
    if (list[i].name() == name) list.DeleteSubrange(i, 1);
  }
}

void remove_source(pb::GraphProto& graph, const std::string& name) {
  remove_named(*graph.mutable_input(), name);
  remove_named(*graph.mutable_initializer(), name);
}

void store(pb::GraphProto& graph, const Source& source, Choices& choices) {
  if (count_of(source.sizes) > most_stored_elements && !choices.one_in(16)) {
    remove_source(graph, source.name);
    return add_filled(graph, source.name, source.type, source.sizes);
  }
  for (auto& input : *graph.mutable_input()) {
    if (input.name() != source.name) continue;
    auto& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(source.type);
    type.mutable_shape()->clear_dim();
    for (const int64_t size : source.sizes) type.mutable_shape()->add_dim()->set_dim_value(size);
  }
  for (auto& weight : *graph.mutable_initializer()) {
    if (weight.name() != source.name) continue;
    weight.set_data_type(source.type);
    weight.mutable_dims()->Assign(source.sizes.begin(), source.sizes.end());
    refill(weight);
  }
}

// Operands must fit each other, so mostly all that have a size or a type get the new one.
void change_types(pb::GraphProto& graph, Choices& choices) {
  const std::vector<Source> sources = sources_of(graph);
  if (sources.empty()) return;
  const Source& chosen = choices.among(sources);
  const size_t way = choices.below(8);
  const int type = static_cast<int>(choices.between(1, 24));
  const size_t axis = choices.below(chosen.sizes.size());
  const int64_t size = choices.one_in(3) ? choices.wild_integer() : choices.of({0, 0, 1, 2, 3, 7});
  const bool is_alone = choices.one_in(3);
  for (const Source& old : sources) {
    if (is_alone && &old != &chosen) continue;
    Source changed = old;
    Ints& sizes = changed.sizes;
    if (way < 2) {
      if (old.type == chosen.type) changed.type = type;
    } else if (way == 2 || chosen.sizes.empty()) {
      if (sizes.size() == chosen.sizes.size()) sizes.insert(sizes.begin() + axis, size);
    } else if (way == 3) {
      if (sizes.size() == chosen.sizes.size()) sizes.erase(sizes.begin() + axis);
    } else if (way < 6) {
      if (axis < sizes.size() && sizes[axis] == chosen.sizes[axis]) sizes[axis] = size;
    } else {
      std::ranges::replace(sizes, chosen.sizes[axis], size);
    }
    if (changed != old) store(graph, changed, choices);
  }
}

void make_sparse(pb::GraphProto& graph, const Source& source, Choices& choices) {
  pb::GraphProto parts;
  const Ints places = choices.one_in(2) ? Ints{2} : Ints{2, std::ssize(source.sizes)};
  pb::SparseTensorProto& sparse = *graph.add_sparse_initializer();
  *sparse.mutable_values() = add_weight(parts, source.name, source.type, {2});
  *sparse.mutable_indices() = add_weight(parts, "", pb::TensorProto::INT64, places);
  change_element(*sparse.mutable_indices(), choices);
  for (const int64_t size : source.sizes) {
    sparse.add_dims(choices.one_in(8) ? some_integer(choices) : size);
  }
}

void make_external(pb::TensorProto& weight, Choices& choices) {
  weight.set_data_location(pb::TensorProto::EXTERNAL);
  const auto add = [&](const char* key, const std::string& value) {
    auto& entry = *weight.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  };
  add("location", choices.of({"weights", "weights", "./weights", "model.onnx", ".", "", "none"}));
  for (size_t count = choices.below(3); count > 0; --count) {
    add(choices.of({"offset", "length", "samewise.offset", "samewise.length"}),
        std::to_string(some_integer(choices)));
  }
}

void change_origin(pb::GraphProto& graph, Choices& choices) {
  const std::vector<Source> sources = sources_of(graph);
  if (sources.empty()) return;
  const Source& source = choices.among(sources);
  remove_source(graph, source.name);
  switch (choices.below(6)) {
    case 0: return make_sparse(graph, source, choices);
    case 1:
      return make_external(add_weight(graph, source.name, source.type, source.sizes), choices);
    case 2: return add_filled(graph, source.name, source.type, source.sizes);
    case 3: graph.add_input()->set_name(source.name); return store(graph, source, choices);
    default: change_element(add_weight(graph, source.name, source.type, source.sizes), choices);
  }
}

}  // namespace

int64_t some_integer(Choices& choices) {
  return choices.one_in(3) ? choices.wild_integer() : choices.between(-3, 8);
}

float some_float(Choices& choices) {
  return static_cast<float>(choices.one_in(2) ? choices.wild_real()
                                              : static_cast<double>(choices.between(-4, 12)) / 4);
}

void change_element(pb::TensorProto& tensor, Choices& choices) {
  refill(tensor);
  const size_t width = width_of(tensor);
  if (width == 0 || tensor.raw_data().size() < width) return;
  char* const element =
      tensor.mutable_raw_data()->data() + choices.below(tensor.raw_data().size() / width) * width;
  const sw_dtype dtype = onnx::dtype_of_element_type(tensor.data_type());
  const int64_t integer = some_integer(choices);
  const double real = some_float(choices);
  std::memcpy(element, &integer, width);
  if (is_float(dtype)) sw_dtype_encode(dtype, &real, 1, element);
}

void change_tensors(pb::GraphProto& graph, Choices& choices) {
  const size_t way = choices.below(8);
  if (way == 0) return change_origin(graph, choices);
  if (way < 4 || graph.initializer_size() == 0) return change_types(graph, choices);
  change_element(choices.among(*graph.mutable_initializer()), choices);
}

void add_small_weight(pb::GraphProto& graph, const std::string& name, Choices& choices) {
  const int type = choices.of({pb::TensorProto::INT64, pb::TensorProto::FLOAT,
                               pb::TensorProto::INT32, pb::TensorProto::BOOL});
  const Ints sizes = choices.one_in(2) ? Ints() : Ints{choices.between(0, 4)};
  change_element(add_weight(graph, name, type, sizes), choices);
}

void add_scalar(pb::GraphProto& graph, const std::string& name, int type, Choices& choices) {
  if (choices.one_in(2)) return change_element(add_weight(graph, name, type, {}), choices);
  graph.add_input()->set_name(name);
  store(graph, {name, type}, choices);
}

}  // namespace samewise::fuzz
