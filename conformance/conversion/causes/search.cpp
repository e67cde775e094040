#include "conformance/conversion/causes/search.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

// What the graphs show comes before what is guessed. An added LeakyRelu, for one, would also fit as
// an `alpha` that should be 1.
constexpr Search::Stage all_stages[] = {
    try_original_settings, try_swapped_operands, try_foreign_tensors,   try_unpaired_weights,
    try_added_nodes,       try_original_ops,     try_optional_operands, try_guessed_attributes,
    try_dropped_nodes,     try_activations,      try_own_tensors,       try_remaining_settings,
    try_remaining_weights};
constexpr Search::Stage weight_stages[] = {try_unpaired_weights};

// About half a second's worth.
int64_t affordable_runs(const Part& part, const Shapes& shapes) {
  constexpr int64_t elements_per_node = 100'000;
  int64_t cost = elements_per_node * (std::ssize(part.nodes) + 1);
  for (const auto& [name, shape] : shapes) cost += element_count(shape);
  return std::clamp<int64_t>(600'000'000 / cost, 24, 240);
}

std::optional<PlainForm> making_of(const SteppedModel& model, const onnx::Node& reader,
                                   const std::string& constant) {
  const std::vector<onnx::Node>& all = model.model().nodes();
  NodeSet nodes = model.constant_nodes(
      {static_cast<size_t>(std::ranges::find(all, reader.name, &onnx::Node::name) - all.begin())});
  std::erase_if(nodes, [&](size_t i) { return is_among(all[i].op_type, "Constant Shape Size"); });
  Part part = Part::cut(model, nodes);
  if (part.maker(constant) == nullptr) return std::nullopt;
  part.outputs = {constant};
  part.prune();
  return part.inputs.empty() ? std::optional(plain_form(part, {}, {})) : std::nullopt;
}

}  // namespace

Search::Search(const Alignment& aligned, const PlainPair& plain)
    : alignment(aligned),
      pair(plain),
      original(plain.original),
      converted(plain.restored.without_identities()),
      original_shapes(original.shapes()),
      converted_shapes(converted.shapes()),
      exact_(std::clamp(plain.apart / 100, 2e-6, 3e-5)),
      close_(std::min(plain.apart / 3,
                      std::max({plain.noise, exact_, std::min(plain.apart / 50, 2e-3)}))) {}

std::optional<Diagnosis> Search::run(std::span<const Stage> stages) {
  for (const Stage stage : stages) {
    runs_left_ = affordable_runs(converted, converted_shapes);
    if (is_open()) stage(*this);
  }
  return best_;
}

Search::Trial Search::trial(const Part& part, const Edit& edit, const Tensors& target) {
  if (!is_open()) return {};
  --runs_left_;
  return if_valid([&] {
    Part edited = part;
    edit(edited);
    Tensors results = edited.run();
    return Trial{distance(target, results), std::move(results)};
  });
}

void Search::offer(const Trial& trial, const Namer& name) {
  if (!fits(trial)) return;
  best_distance_ = trial.distance;
  best_ = name();
}

std::optional<Diagnosis> find_change(const Alignment& alignment, const PlainPair& pair) {
  Search search(alignment, pair);
  return pair.apart > pair.noise ? search.run(all_stages) : search.run(weight_stages);
}

std::optional<Diagnosis> explain_constant(const Search& s, const onnx::Node& reader,
                                          const std::string& constant,
                                          const onnx::Node& original_reader,
                                          const std::string& original_constant) {
  // Only a part that makes constants has no inputs, and it has all their nodes already.
  if (s.converted.inputs.empty()) return std::nullopt;
  return if_valid([&]() -> std::optional<Diagnosis> {
    std::optional<PlainForm> own = making_of(*s.converted.source, reader, constant);
    const std::optional<PlainForm> right =
        making_of(*s.original.source, original_reader, original_constant);
    if (!own || !right || own->part.without_identities().nodes.empty()) return std::nullopt;
    std::optional<Diagnosis> found = find_change(s.alignment, PlainPair(std::move(*own), *right));
    if (found) found->nodes.push_back(reader.name);
    return found;
  });
}

}  // namespace samewise::conformance::conversion::causes
