#include "conformance/causes/nearby/places.hpp"

#include <set>

namespace samewise::conformance::nearby {
namespace {

bool has_some(const std::vector<Follows>& marks, Follows which) {
  return std::ranges::find(marks, which) != marks.end();
}

// Where along one axis the subject follows the edit. Empty if no axis parts the two kinds.
std::string range_text(const std::vector<Follows>& marks, const Shape& shape,
                       int64_t direction_axis) {
  const Ints steps = dense_strides(shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    std::set<int64_t> edited;
    std::set<int64_t> right;
    for (int64_t i = 0; i < std::ssize(marks); ++i) {
      if (marks[i] == Follows::either) continue;
      (marks[i] == Follows::edit ? edited : right).insert(i / steps[axis] % shape[axis]);
    }
    const bool is_late = *right.rbegin() < *edited.begin();
    if (!is_late && *edited.rbegin() >= *right.begin()) continue;
    if (axis == direction_axis)
      return is_late ? "in the reverse direction" : "in the forward direction";
    return is_late
               ? fmt::format("from index {} on along axis {} of the result", *edited.begin(), axis)
               : fmt::format("up to index {} along axis {} of the result", *edited.rbegin(), axis);
  }
  return "";
}

std::string places_text(const Places& places, const Observation& observation) {
  const Catalogue c(observation.program());
  onnx::Names whole;
  for (size_t k = 0; k < places.size(); ++k) {
    if (!has_some(places[k], Follows::edit)) continue;
    const std::string& name = c.program.definition().outputs[k].name;
    const NodeFacts* maker = c.maker_of(name);
    if (maker == nullptr) return "";
    const size_t result =
        std::ranges::find(maker->node.outputs, name) - maker->node.outputs.begin();
    if (has_some(places[k], Follows::truth)) {
      const int64_t direction_axis =
          maker->is("RNN GRU LSTM") ? maker->integer("layout", 0) + (result == 0 ? 1 : 0) : -1;
      return range_text(places[k], observation.outputs()[k].shape(), direction_axis);
    }
    whole.push_back(maker->result_text(result));
  }
  return fmt::format("for {}", fmt::join(whole, " and "));
}

}  // namespace

std::optional<Edit> confined(const Edit& edit, const Observation& observation) {
  const std::vector<Tensors> ways = observation.predict(edit);
  if (ways.empty() || !observation.has_true_shapes() || !observation.match(ways[0]).is_comparable)
    return std::nullopt;
  Places places = observation.places_of(ways[0]);
  // One value in all wrong places, such as 0, is what many edits give somewhere.
  std::set<double> values;
  for (size_t k = 0; k < places.size(); ++k) {
    const Numbers y = numbers_of(observation.outputs()[k]);
    for (size_t i = 0; i < y.size() && values.size() < 4; ++i) {
      if (places[k][i] == Follows::edit && std::isfinite(y[i])) values.insert(y[i]);
    }
  }
  if (values.size() < 4) return std::nullopt;
  std::string where = places_text(places, observation);
  if (where.empty() && edit.simplicity > Simplicity::ignored) return std::nullopt;
  return Edit{.key = std::string(confined_mark) + edit.key,
              .cause = "partly-wrong",
              .arguments = {edit.sentence(), where.empty() ? "in a part of the result" : where},
              .apply = edit.apply,
              .stage = Stage::confined,
              .places = std::make_shared<const Places>(std::move(places))};
}

}  // namespace samewise::conformance::nearby
