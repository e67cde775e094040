#include "conformance/causes/nearby/index_map.hpp"

#include <set>

#include "conformance/causes/nearby/places.hpp"

namespace samewise::conformance::nearby {
namespace {

constexpr int64_t no_element = -1;
constexpr int64_t many_elements = -2;

// One wrong element, and the row-major places in the input of its value and of the true one.
struct Misread {
  int64_t at;
  int64_t actual;
  int64_t right;
};
using Misreads = std::vector<Misread>;

Misreads misreads_of(const Observation& observation, size_t output, const Tensor& input) {
  std::map<int64_t, int64_t> places;
  for (int64_t i = 0; const int64_t word : words_of(input)) {
    if (!places.emplace(word, i++).second) places[word] = many_elements;
  }
  const auto place_of = [&](int64_t word) {
    return places.contains(word) ? places[word] : no_element;
  };
  const Ints actual = words_of(observation.outputs()[output]);
  const Ints truth = words_of(observation.truth()[output]);
  std::set<int64_t> fills;
  Misreads misreads;
  for (int64_t i = 0; i < std::ssize(actual); ++i) {
    const Misread m{i, place_of(actual[i]), place_of(truth[i])};
    if (m.right == no_element) fills.insert(truth[i]);
    if (fills.size() > 1) return {};
    if (actual[i] == truth[i]) continue;
    if (m.actual < 0 || m.right == many_elements) return {};
    misreads.push_back(m);
  }
  return misreads;
}

// Whether it is what memory holds one step outside the input, along some axes at whose edge the
// right element is.
bool steps_outside(const Misread& m, const Shape& shape, int64_t side) {
  const Ints right = coordinates(shape, m.right);
  const Ints strides = dense_strides(shape);
  const int64_t count = element_count(shape);
  Ints reached = {m.right};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || right[axis] != (side < 0 ? 0 : shape[axis] - 1)) continue;
    for (const int64_t place : Ints(reached))
      reached.push_back((place + side * strides[axis] + count) % count);
  }
  return std::ranges::count(reached, m.actual) != 0;
}

// The kind of difference, and its words.
std::pair<std::string, std::string> difference_of(const Misreads& misreads, const Shape& shape) {
  if (std::ranges::count(misreads, no_element, &Misread::right) != 0)
    return {"fill", "it copies elements where the fill value belongs"};
  std::set<int64_t> axes;
  std::set<int64_t> shifts;
  std::set<int64_t> targets;  // Counted from the end if they are the last.
  std::set<std::pair<int64_t, int64_t>> pairs;
  bool mirrors = true;
  for (const Misread& m : misreads) {
    const Ints actual = coordinates(shape, m.actual);
    const Ints right = coordinates(shape, m.right);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (actual[axis] == right[axis]) continue;
      axes.insert(axis);
      shifts.insert(actual[axis] - right[axis]);
      targets.insert(actual[axis] + 1 == shape[axis] ? -1 : actual[axis]);
      pairs.emplace(actual[axis], right[axis]);
      mirrors = mirrors && actual[axis] + right[axis] + 1 == shape[axis];
    }
  }
  for (const int64_t side : {-1, 1}) {
    const auto is_outside = [&](const Misread& m) { return steps_outside(m, shape, side); };
    if (!std::ranges::all_of(misreads, is_outside)) continue;
    return {"outside", side < 0 ? "it does not clamp the index -1, and reads what lies before in "
                                  "memory, such as the end of the row before"
                                : "it does not clamp an index past the end, and reads what follows "
                                  "in memory, such as the start of the next row"};
  }
  const std::string along =
      fmt::format("along {} {}", axes.size() > 1 ? "axes" : "axis", fmt::join(axes, " and "));
  if (const int64_t by = *shifts.begin(); shifts.size() == 1) {
    return {"shift", fmt::format("{} it reads an index that is {} too {}", along, std::abs(by),
                                 by < 0 ? "low" : "high")};
  }
  if (const int64_t index = *targets.begin(); targets.size() == 1 && index <= 0)
    return {"edge", fmt::format("{} it reads the {} index", along, index == 0 ? "first" : "last")};
  if (mirrors) return {"mirror", along + " it counts from the other end"};
  if (axes.size() == 1) {
    onnx::Names examples;
    for (const auto& [actual, right] : pairs) {
      if (examples.size() < 4) examples.push_back(fmt::format("{} for {}", actual, right));
    }
    return {"other", fmt::format("{} it reads index {}{}", along, fmt::join(examples, ", "),
                                 pairs.size() > 4 ? " and so on" : "")};
  }
  return {"other",
          fmt::format("it reads {} for {}, for example", coordinates(shape, misreads[0].actual),
                      coordinates(shape, misreads[0].right))};
}

}  // namespace

std::optional<Edit> index_map_of(const Observation& observation) {
  if (!observation.has_true_shapes()) return std::nullopt;
  const Program& program = observation.program();
  for (size_t k = 0; k < observation.outputs().size(); ++k) {
    for (const onnx::Port& port : program.definition().inputs) {
      const Tensor input = program.value(port.name);
      if (input.dtype() != observation.outputs()[k].dtype()) continue;
      const Misreads misreads = misreads_of(observation, k, input);
      if (misreads.empty()) continue;
      const auto [kind, how] = difference_of(misreads, input.shape());
      const std::string where = wrong_part_text(observation, k);
      const auto gather = [misreads, k, name = port.name](Program& p) {
        const Tensor y = p.value(p.definition().outputs[k].name);
        const Ints x = words_of(p.value(name));
        Ints words = words_of(y);
        for (const Misread& m : misreads) {
          if (m.at >= std::ssize(words) || m.actual >= std::ssize(x)) does_not_apply();
          words[m.at] = x[m.actual];
        }
        p.replace_output(k, tensor_of_words(y.dtype(), y.shape(), words));
      };
      return Edit{.key = std::string(index_map_mark) + kind,
                  .cause = "wrong-elements-read",
                  .arguments = {Catalogue(program).tensor_text(port.name),
                                where.empty() ? "" : ", only " + where, how},
                  .apply = gather,
                  .stage = Stage::far};
    }
  }
  return std::nullopt;
}

}  // namespace samewise::conformance::nearby
