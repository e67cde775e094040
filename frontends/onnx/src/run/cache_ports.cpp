#include "run/cache_ports.hpp"

#include <cctype>

#include "errors.hpp"

namespace samewise::onnx {
namespace {

Names lowercase_words(const std::string& name) {
  Names words(1);
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) == 0 ||
        (!words.back().empty() && (std::isdigit(letter) != 0) != (words.back().back() <= '9'))) {
      words.emplace_back();
    }
    if (std::isalnum(letter) != 0) words.back() += static_cast<char>(std::tolower(letter));
  }
  std::erase(words, "");
  return words;
}

bool has_word(const Names& words, std::initializer_list<std::string_view> wanted) {
  return std::ranges::find_first_of(words, wanted) != words.end();
}

// What is left without the words that tell the old cache from the new.
Names cache_stem(Names words) {
  const Names both = {"key", "values"};
  const auto found = std::ranges::search(words, both);
  words.erase(found.begin(), found.end());
  std::erase_if(words, [](const std::string& word) {
    return has_word({word}, {"past", "in", "input", "old", "prev", "present", "out", "output",
                             "new", "next", "updated"});
  });
  return words;
}

std::string port_names(const std::vector<Port>& ports) {
  constexpr size_t most_shown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(ports.size(), most_shown); ++i) {
    text += (i > 0 ? ", \"" : "\"") + ports[i].name + '"';
  }
  return ports.empty() ? "none" : text + (ports.size() > most_shown ? ", ..." : "");
}

size_t port_named(const std::vector<Port>& ports, const std::string& name, std::string_view role) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) {
    invalid("there is no {} \"{}\"; the {}s are {}", role, name, role, port_names(ports));
  }
  return found - ports.begin();
}

bool can_feed(const Port& output, const Port& input) {
  return (output.dtype == 0 ? !output.is_sequence() : output.dtype == input.dtype) &&
         (!output.shape || !input.shape || output.shape->size() == input.shape->size());
}

// An axis of that name, on an input that is no cache.
std::optional<CacheShape::Size> size_named(const Model& model,
                                           const std::vector<CachePorts>& caches,
                                           const std::string& name) {
  for (size_t i = 0; i < model.inputs().size() && !name.empty(); ++i) {
    const auto& shape = model.inputs()[i].shape;
    if (!shape || std::ranges::count(caches, i, &CachePorts::input) > 0) continue;
    if (const auto found = std::ranges::find(*shape, name, &Dimension::name);
        found != shape->end()) {
      return CacheShape::Size{0, static_cast<int64_t>(i), found - shape->begin()};
    }
  }
  return {};
}

// The first axis of the first input that is no cache, and may have one.
CacheShape::Size batch_size(const Model& model, const std::vector<CachePorts>& caches) {
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    const auto& shape = model.inputs()[i].shape;
    if (std::ranges::count(caches, i, &CachePorts::input) == 0 && (!shape || !shape->empty())) {
      return {1, static_cast<int64_t>(i), 0};
    }
  }
  return {1};
}

const Node* reader_of(const Model& model, const Port& input, std::string_view op_type,
                      size_t operand) {
  const auto found = std::ranges::find_if(model.nodes(), [&](const Node& node) {
    return node.op_type == op_type && operand < node.inputs.size() &&
           node.inputs[operand] == input.name;
  });
  return found != model.nodes().end() ? &*found : nullptr;
}

}  // namespace

std::vector<CachePorts> caches_by_usual_names(const Model& model) {
  std::multimap<Names, size_t> outputs;
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    const Names words = lowercase_words(model.outputs()[i].name);
    if (has_word(words, {"present", "past", "cache", "kv"})) outputs.emplace(cache_stem(words), i);
  }
  std::vector<CachePorts> caches;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    const Names words = lowercase_words(model.inputs()[i].name);
    const Names stem = cache_stem(words);
    if (!has_word(words, {"past", "cache", "kv"}) || outputs.count(stem) != 1) continue;
    const auto found = outputs.find(stem);
    if (!can_feed(model.outputs()[found->second], model.inputs()[i])) continue;
    caches.push_back({i, found->second});
    outputs.erase(found);
  }
  return caches;
}

std::vector<CachePorts> chosen_caches(const Model& model, const StatefulOptions& options) {
  std::vector<CachePorts> caches;
  for (const auto& [from, to] : options.caches) {
    const CachePorts cache{port_named(model.inputs(), from, "input"),
                           port_named(model.outputs(), to, "output")};
    if (std::ranges::count(caches, cache.output, &CachePorts::output) > 0) {
      invalid("the output \"{}\" is given for two caches", to);
    }
    const Port& input = model.inputs()[cache.input];
    const Port& output = model.outputs()[cache.output];
    if (!can_feed(output, input)) {
      invalid("the output \"{}\" is {}, so it cannot become the input \"{}\", which is {}", to,
              output.type_text(), from, input.type_text());
    }
    caches.push_back(cache);
  }
  std::ranges::sort(caches, {}, &CachePorts::input);
  if (caches.empty()) caches = caches_by_usual_names(model);
  if (caches.empty()) {
    invalid(
        "no input and output are named like a cache, as \"past.0.key\" and \"present.0.key\" are; "
        "give the output for each cache input\n  inputs   {}\n  outputs  {}",
        port_names(model.inputs()), port_names(model.outputs()));
  }
  return caches;
}

CacheShape::CacheShape(const Model& model, const std::vector<CachePorts>& all,
                       const CachePorts& own, const std::map<std::string, int64_t>& given) {
  const Port& port = model.inputs()[own.input];
  if (!port.shape) invalid("the cache \"{}\" declares no shape to start from", port.name);
  const auto& declared = model.outputs()[own.output].shape;
  const int64_t rank = std::ssize(*port.shape);
  const auto keeps_name = [&](int64_t axis) {
    const std::string& name = (*port.shape)[axis].name;
    return declared && !name.empty() && (*declared)[axis].name == name;
  };
  Ints open;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dimension& dimension = (*port.shape)[axis];
    const auto chosen = given.find(dimension.name);
    if (dimension.size >= 0 || (chosen != given.end() && chosen->second > 0)) {
      sizes.push_back({dimension.size >= 0 ? dimension.size : chosen->second});
    } else if (const auto shared = size_named(model, all, dimension.name)) {
      sizes.push_back(*shared);
    } else if (has_word(lowercase_words(dimension.name), {"batch"}) ||
               (axis == 0 && (dimension.name.empty() || keeps_name(0)))) {
      sizes.push_back(batch_size(model, all));
    } else {
      sizes.emplace_back();
      open.push_back(axis);
    }
  }
  if (open.empty()) return;
  if (reader_of(model, port, "TensorScatter", 0) != nullptr) {
    invalid("the cache \"{}\" is {}, and does not grow; give the size of \"{}\"", port.name,
            port.type_text(), (*port.shape)[open[0]].name);
  }
  growing_axis = std::ranges::max(open, {}, [&](int64_t axis) {
    return std::tuple(!keeps_name(axis), axis == rank - 2, axis);
  });
  if (open[0] == 0 && growing_axis != 0) sizes[0] = batch_size(model, all);
  grouped_attention = reader_of(model, port, "GroupQueryAttention", 3);
}

Shape CacheShape::for_inputs(const Tensors& inputs) const {
  Shape shape;
  for (const Size& size : sizes) {
    const bool is_given =
        size.input >= 0 && inputs[size.input] && size.axis < inputs[size.input].rank();
    shape.push_back(is_given ? inputs[size.input].shape()[size.axis] : size.fixed);
  }
  return shape;
}

bool CacheShape::allows(const Shape& next) const {
  return std::ranges::equal(sizes, next, [](const Size& size, int64_t found) {
    return size.input >= 0 || size.fixed == 0 || size.fixed == found;
  });
}

bool CacheShape::is_placeholder(const Shape& next, const Shape& last) const {
  for (int64_t axis = 0; axis < std::min(std::ssize(next), std::ssize(last)); ++axis) {
    if (axis != growing_axis && next[axis] == 0 && last[axis] > 0) return true;
  }
  return false;
}

}  // namespace samewise::onnx
