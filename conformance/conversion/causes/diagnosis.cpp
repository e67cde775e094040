#include "conformance/conversion/causes/diagnosis.hpp"

#include "conformance/conversion/causes/loss.hpp"
#include "conformance/conversion/causes/neighbours.hpp"
#include "conformance/conversion/causes/relation.hpp"
#include "conformance/conversion/causes/search.hpp"

namespace samewise::conformance::conversion {
namespace causes {
namespace {

// Two plain forms of one function are no farther apart, unless it amplifies f32's rounding.
constexpr double plain_rounding = 1e-5;

class RegionDiagnosis {
 public:
  RegionDiagnosis(Alignment& alignment, const MatchedRegion& region, Tensors actual)
      : alignment_(alignment),
        region_(region),
        principal_(alignment.converted().model().nodes()[region.principal]),
        expected_(alignment.expected(region)),
        actual_(std::move(actual)) {}

  Diagnosis find() const {
    if (std::optional<Diagnosis> found = if_valid([&] { return confirmed(); })) return *found;
    return described();
  }

 private:
  std::optional<Diagnosis> confirmed() const {
    const Part part = converted_part(alignment_, region_);
    if (std::optional<Diagnosis> found = find_wrapping(part, expected_, actual_)) return found;
    const TensorsByName inputs = plain_inputs(alignment_, region_, part);
    const PlainForm original = plain_original(alignment_, region_);
    const PlainPair pair(plain_form(part, inputs, alignment_.matches()), original, expected_);
    const double total = distance(pair.ideal, actual_);
    // A change that the region's rounding dwarfs is not why it differs.
    if (pair.apart <= std::max(plain_rounding, std::min(total / 10, 0.02))) return lost(pair, part);
    if (!pair.converted.misreadings.empty()) {
      const PlainPair mended(plain_form(part, inputs, alignment_.matches(), true), original,
                             expected_);
      if (mended.apart <= std::max(pair.apart / 50, std::min(mended.noise, pair.apart / 3)))
        return name_misreading(pair.converted);
    }
    if (std::optional<Diagnosis> change = find_change(alignment_, pair)) return change;
    return pair.apart <= std::max(pair.noise, total / 3) ? lost(pair, part) : std::nullopt;
  }

  std::optional<Diagnosis> lost(const PlainPair& pair, const Part& part) const {
    const PlainForm& form = pair.converted;
    const auto product = std::ranges::find_if(form.part.nodes, is_product);
    const std::string& layer = product != form.part.nodes.end() ? product->name : principal_.name;
    const std::string place = part.describe(layer);
    const auto honest = [&](std::string_view cause, std::array<std::string, 4> arguments) {
      Diagnosis found = named(cause, std::move(arguments), {layer});
      found.is_honest_loss = true;
      return std::optional(found);
    };
    if (!form.is_lossy()) {
      return distance(expected_, actual_) <= 10 * plain_rounding
                 ? honest("narrow-rounding/order", {place})
                 : std::nullopt;
    }
    const Loss loss(pair, actual_);
    if (std::optional<Diagnosis> found =
            region_.only_rounds() ? std::nullopt : find_range_fault(loss, part))
      return found;
    const bool is_large = loss.by_activations > 0.1 && !form.quantisers.empty();
    if (is_large && !quantisers_account_for(loss)) return std::nullopt;
    if (std::optional<Diagnosis> found = find_quantiser_fault(loss)) return found;
    if (loss.total > 0.5) return std::nullopt;
    const std::string side = loss.by_weights > loss.by_activations ? "weights" : "activations";
    sw_dtype narrowest = form.narrow_results.empty() ? 0 : form.narrow_results[0].dtype;
    bool is_quantised = region_.is_quantised;
    for (const auto& [name, storage] : form.storage) {
      is_quantised = is_quantised || storage.bits > 0;
      if (is_narrow(storage.dtype)) narrowest = storage.dtype;
    }
    if (is_quantised || narrowest == 0) return honest("quantisation-noise", {place, side});
    return honest("narrow-rounding", {place, dtype_name(narrowest), side});
  }

  Diagnosis described() const {
    const std::string place = onnx::describe(principal_);
    std::string description;
    for (size_t i = 0; i < expected_.size() && description.empty(); ++i) {
      if (distance({expected_[i]}, {actual_[i]}) <= plain_rounding) continue;
      const Storage storage{.dtype = region_.roundoff > 1e-6 ? SW_F16 : SW_F32};
      description = ": its result " +
                    relation_of(floats_of(expected_[i]), floats_of(actual_[i]), storage).text;
    }
    return named("unknown/conversion", {place, description}, {});
  }

  const Alignment& alignment_;
  const MatchedRegion& region_;
  const onnx::Node& principal_;
  Tensors expected_;
  Tensors actual_;
};

// Nothing unless the wider region has more nodes, and a known cause.
std::optional<Diagnosis> diagnosis_of_wider(Alignment& alignment, const MatchedRegion& region,
                                            MatchedRegion wider) {
  if (wider.nodes.size() <= region.nodes.size()) return std::nullopt;
  return if_valid([&]() -> std::optional<Diagnosis> {
    // The alignment has only run its regions one at a time.
    Part part = converted_part(alignment, wider);
    for (size_t i = 0; i < part.forms.size(); ++i)
      part.forms[i] = alignment.matches().at(part.outputs[i]);
    Tensors actual = part.run();
    wider.gap = Gap::between(alignment.expected(wider), actual);
    Diagnosis found = RegionDiagnosis(alignment, wider, std::move(actual)).find();
    return found.cause.id() == "unknown" ? std::nullopt : std::optional(std::move(found));
  });
}

Diagnosis with_neighbours_in_view(Alignment& alignment, const MatchedRegion& region) {
  Diagnosis alone = RegionDiagnosis(alignment, region, alignment.actual(region)).find();
  const std::string_view id = alone.cause.id();
  if (is_among(id, "dropped-node added-node")) {
    const auto joint =
        diagnosis_of_wider(alignment, region, with_balancing_neighbour(alignment, region));
    if (joint && joint->cause.id() != id) return *joint;
  }
  if (is_among(id, "dropped-node added-node changed-op unknown")) {
    const auto joint =
        diagnosis_of_wider(alignment, region, with_inserted_neighbours(alignment, region));
    const std::string_view other = joint ? joint->cause.id() : "";
    if (other.starts_with("changed-") || other == "dropped-node" ||
        (other == "added-node" && id != other))
      return *joint;
  }
  if (id == "unknown" || alone.cause.entry->key == "changed-operand/tensor") {
    const auto joint =
        diagnosis_of_wider(alignment, region, with_makers_of_inputs(alignment, region));
    if (joint && joint->cause.key.starts_with(exchanged_weights_key)) return *joint;
  }
  if (alone.is_honest_loss && region.only_rounds()) {
    const auto joint = diagnosis_of_wider(alignment, region, with_readers(alignment, region));
    const onnx::Names own = alignment.converted().split().names(region.nodes);
    if (joint && !joint->is_honest_loss && !joint->nodes.empty() &&
        std::ranges::count(own, joint->nodes[0]) > 0)
      return *joint;
  }
  return alone;
}

// Appends the region's other nodes, and keeps each of the model's once.
void complete(onnx::Names& names, const SteppedModel& model, const NodeSet& nodes) {
  onnx::Names all = std::exchange(names, {});
  std::ranges::copy(model.split().names(nodes), std::back_inserter(all));
  for (std::string& name : all) {
    const bool is_node = std::ranges::count(model.model().nodes(), name, &onnx::Node::name) > 0;
    if (is_node && std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
}

}  // namespace
}  // namespace causes

Diagnosis diagnose(Alignment& alignment, const MatchedRegion& region) {
  Diagnosis diagnosis = causes::with_neighbours_in_view(alignment, region);
  causes::complete(diagnosis.nodes, alignment.converted(), region.nodes);
  causes::complete(diagnosis.original_nodes, alignment.original(), region.original_nodes);
  return diagnosis;
}

}  // namespace samewise::conformance::conversion
