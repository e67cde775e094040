#include "conformance/causes/onnx_isolation.hpp"

#include <samewise/onnx/cut.hpp>

#include "conformance/causes/fault_key.hpp"
#include "conformance/causes/onnx_program.hpp"
#include "conformance/latitude/latitude.hpp"

namespace samewise::conformance {
namespace {

using Places = std::vector<size_t>;
using NamedValues = std::map<std::string, Tensor>;

// Cuts any nodes out of a small model, as a case on the reference's values.
class ModelParts {
 public:
  ModelParts(const Judge& judge, const Case& c, onnx::Model model)
      : whole_(c),
        model_(std::move(model)),
        trace_(model_.trace(c.inputs(), as_one_case({}))),
        cutter_(model_, trace_) {
    onnx::Definition exposed = model_.definition();
    exposed.outputs.clear();
    for (size_t place = 0; place < model_.nodes().size(); ++place) {
      const onnx::Node& node = model_.nodes()[place];
      const size_t before = exposed.outputs.size();
      for (const std::string& name : node.outputs) {
        if (trace_.values.contains(name)) exposed.outputs.push_back({name});
      }
      if (exposed.outputs.size() > before) places_.push_back(place);
      for (const std::string& name : onnx::tensors_read_by(node)) read_.insert(name);
    }
    const Tensors inputs = c.inputs();
    const Tensors made = judge.compute(case_of(model_.with_definition(exposed), inputs));
    for (size_t i = 0; i < made.size(); ++i) values_[exposed.outputs[i].name] = made[i];
    for (size_t i = 0; i < inputs.size(); ++i) values_[model_.inputs()[i].name] = inputs[i];
  }
  ModelParts(const ModelParts&) = delete;
  ModelParts& operator=(const ModelParts&) = delete;

  // Of the nodes that give a tensor. The others come along with those that read them.
  const Places& places() const { return places_; }

  // A tensor that one of the nodes reads stays hidden, since an output would keep them from fusing.
  onnx::Names outputs_of(const Places& places) const {
    std::set<std::string> read_inside;
    for (const size_t place : places) {
      for (const std::string& name : onnx::tensors_read_by(model_.nodes()[place]))
        read_inside.insert(name);
    }
    onnx::Names names;
    for (const size_t place : places) {
      for (const std::string& name : model_.nodes()[place].outputs) {
        const bool is_output = std::ranges::count(model_.outputs(), name, &onnx::Port::name) != 0;
        const bool is_last = read_.contains(name) && !read_inside.contains(name);
        if (trace_.values.contains(name) && (is_output || is_last)) names.push_back(name);
      }
    }
    return names;
  }

  std::optional<Case> part(const Places& places, const NamedValues& replaced = {}) const {
    const onnx::Names outputs = outputs_of(places);
    if (outputs.empty()) return std::nullopt;
    OnnxProgram program{cutter_.cut(places, outputs), {}};
    for (const onnx::Port& port : program.definition.inputs)
      program.inputs.push_back((replaced.contains(port.name) ? replaced : values_).at(port.name));
    for (auto& [name, weight] : program.definition.weights) {
      if (replaced.contains(name)) weight = onnx::Weight::of(replaced.at(name));
    }
    return program.as_case(whole_);
  }

  // The model's outputs if this node gives these results, and the reference computes the others.
  std::optional<Tensors> outputs_after(const Judge& judge, size_t place,
                                       const Tensors& results) const {
    NamedValues known;
    const auto note = [&](const onnx::Names& names, const Tensors& tensors) {
      for (size_t i = 0; i < std::min(names.size(), tensors.size()); ++i)
        known[names[i]] = tensors[i];
    };
    note(outputs_of({place}), results);
    Places later = places_;
    std::erase_if(later, [&](size_t other) { return other <= place; });
    if (!outputs_of(later).empty()) {
      const std::optional<Case> rest = part(later, known);
      if (!rest) return std::nullopt;
      note(outputs_of(later), judge.compute(*rest));
    }
    Tensors outputs;
    for (const onnx::Port& port : model_.outputs()) {
      const NamedValues& from = known.contains(port.name) ? known : values_;
      if (!from.contains(port.name)) return std::nullopt;
      outputs.push_back(from.at(port.name));
    }
    return outputs;
  }

 private:
  const Case& whole_;
  onnx::Model model_;
  onnx::Trace trace_;
  onnx::Cutter cutter_;
  Places places_;
  std::set<std::string> read_;
  NamedValues values_;
};

// Whether the errors in `moved` are large enough to give those in `outputs`, or are those very
// ones.
bool has_errors_of(const Expectation& expectation, const Tensors& moved, const Tensors& outputs,
                   bool must_match) {
  if (!std::ranges::equal(moved, outputs, have_same_type_and_shape)) return false;
  if (compare(expectation, outputs).fault == Judgement::Fault::form) return true;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Numbers got = numbers_of(outputs[k]);
    const Numbers right = numbers_of(expectation.outputs[k].value);
    const Numbers predicted = numbers_of(moved[k]);
    double reach = 0;
    for (size_t i = 0; i < got.size(); ++i)
      reach = std::fmax(reach, std::abs(predicted[i] - right[i]));
    const std::vector<uint8_t> wrong = outside(expectation.outputs[k], outputs[k]);
    for (size_t i = 0; i < got.size(); ++i) {
      const double error = std::abs(got[i] - right[i]);
      const bool matches = got[i] == predicted[i] || (is_nan(got[i]) && is_nan(predicted[i])) ||
                           std::abs(got[i] - predicted[i]) < error / 8;
      if (wrong[i] != 0 && !matches && (must_match || !(error <= 4 * reach))) return false;
    }
  }
  return true;
}

struct NodeIsolation {
  const Judge& judge;
  Subject& subject;
  const ModelParts& parts;
  const Expectation& expectation;
  const Outcome& outcome;
  bool is_open;

  struct Attempt {
    FailedPart failed;
    bool is_open = false;
  };

  // Nothing unless the nodes fail in the way that the whole did.
  std::optional<Attempt> attempt(const Places& places) const {
    std::optional<Case> c = parts.part(places);
    if (!c) return std::nullopt;
    Outcome its = subject.run(*c);
    if (its.status != outcome.status || failure_key(its.cause) != failure_key(outcome.cause))
      return std::nullopt;
    bool allowed = false;
    if (its.ran()) {
      const Expectation own = expectation_for(judge, subject, *c);
      if (compare(own, its.outputs).passed()) return std::nullopt;
      allowed = subject.leaves_open(*c, own, its, {});
    }
    return Attempt{{std::move(*c), std::move(its)}, allowed};
  }

  // A runtime's functions are often a little off, which must not take the blame for a fusion.
  std::optional<FailedPart> single_node() const {
    std::optional<FailedPart> allowed;
    for (const size_t place : parts.places()) {
      std::optional<Attempt> alone = attempt({place});
      if (!alone) continue;
      if (!outcome.ran()) return std::move(alone->failed);
      const auto moved = parts.outputs_after(judge, place, alone->failed.outcome.outputs);
      const bool accounts =
          moved ? has_errors_of(expectation, *moved, outcome.outputs, alone->is_open && !is_open)
                : !alone->is_open;
      if (accounts && (!alone->is_open || is_open)) return std::move(alone->failed);
      if (accounts && !allowed) allowed = std::move(alone->failed);
    }
    if (allowed) allowed->excuses_the_whole = true;
    return allowed;
  }

  std::optional<FailedPart> fewest_nodes() const {
    // Each crash costs a new worker.
    int drops = outcome.status == Outcome::Status::crash ? 6 : 64;
    std::optional<FailedPart> fewest;
    Places places = parts.places();
    for (size_t before = 0; before != places.size();) {
      before = places.size();
      for (auto i = std::ssize(places); i-- > 0 && places.size() > 1 && drops > 0;) {
        Places fewer = places;
        fewer.erase(fewer.begin() + i);
        std::optional<Attempt> rest = attempt(fewer);
        if (!rest || (rest->is_open && !is_open)) continue;
        fewest = std::move(rest->failed);
        places = std::move(fewer);
        --drops;
      }
    }
    return fewest;
  }
};

}  // namespace

std::optional<FailedPart> failing_onnx_nodes(const Judge& judge, Subject& subject, const Case& c,
                                             const Expectation& expectation,
                                             const Outcome& outcome) {
  // Each trial of a hang would take the whole timeout.
  if (outcome.status == Outcome::Status::hang) return std::nullopt;
  try {
    std::optional<onnx::Model> model = parsed_model_of(c);
    if (!model || model->nodes().size() < 2) return std::nullopt;
    const ModelParts parts(judge, c, std::move(*model));
    if (parts.places().size() < 2) return std::nullopt;
    const bool is_open = subject.leaves_open(c, expectation, outcome, {});
    const NodeIsolation isolation{judge, subject, parts, expectation, outcome, is_open};
    if (std::optional<FailedPart> alone = isolation.single_node()) return alone;
    return isolation.fewest_nodes();
  } catch (const Error& error) {
    // An export need not be a model that we import, as when an index is out of range on purpose.
    if (error.status() != SW_INVALID_ARGUMENT && error.status() != SW_DECLINED) throw;
    return std::nullopt;
  }
}

}  // namespace samewise::conformance
