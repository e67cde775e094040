#include "conformance/conversion/layouts.hpp"

#include "conformance/conversion/gap.hpp"
#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance::conversion {
namespace {

bool moves_any(const std::vector<Ints>& orders) {
  return std::ranges::any_of(orders, [](const Ints& order) { return !order.empty(); });
}

bool ends_in_transpose(const onnx::Model& model, std::string tensor) {
  for (auto node = model.nodes().rbegin(); node != model.nodes().rend(); ++node) {
    if (std::ranges::count(node->outputs, tensor) == 0) continue;
    if (!only_converts(*node)) return node->op_type == "Transpose";
    tensor = node->inputs[0];
  }
  return false;
}

class LayoutSearch {
 public:
  LayoutSearch(const Engine& engine, const onnx::Model& original, const onnx::Model& converted,
               const Sample& sample)
      : engine_(engine), original_(original), converted_(converted), sample_(sample) {}

  // Nothing if the converted model cannot run the sample.
  std::optional<Layouts> find() {
    const std::vector<std::vector<Ints>> choices = input_choices();
    if (choices.size() == 1 && !may_move_an_output()) return Layouts{choices[0]};
    expected_ = sample_.outputs.empty() ? engine_.run(original_, sample_.inputs) : sample_.outputs;
    std::optional<Trial> best;
    for (const std::vector<Ints>& inputs : choices) {
      const std::optional<Trial> own = trial(inputs);
      if (!own || (inputs != choices[0] && !moves_any(own->layouts.outputs))) continue;
      if (!best || is_far_nearer(own->gap, best->gap)) best = own;
      if (best->gap < plainly_right) break;
    }
    return best ? std::optional(best->layouts) : std::nullopt;
  }

 private:
  static constexpr double plainly_right = 0.05;

  struct Trial {
    Layouts layouts;
    double gap = 0;  // Summed over the outputs that have a layout.
  };

  static bool is_far_nearer(double gap, double other) { return gap < other / 2; }

  // First what the shapes suggest, and then each way in which the inputs could move together.
  std::vector<std::vector<Ints>> input_choices() const {
    std::vector<std::vector<Ints>> options;
    for (size_t i = 0; i < ports_.inputs().size(); ++i)
      options.push_back(ports_.input_orders(i, sample_.inputs[ports_.inputs()[i]].shape()));
    std::vector<std::vector<Ints>> choices;
    for (size_t place = 0; place < 3; ++place) {
      const std::vector<Ints> choice = list_of(options, [&](const std::vector<Ints>& orders) {
        return orders.empty() ? Ints() : orders[std::min(place, orders.size() - 1)];
      });
      if (std::ranges::count(choices, choice) == 0) choices.push_back(choice);
    }
    return choices;
  }

  bool may_move_an_output() const {
    for (size_t k = 0; k < ports_.outputs().size(); ++k) {
      const std::optional<size_t> place = ports_.outputs()[k];
      if (!place) continue;
      const onnx::Port& port = original_.outputs()[k];
      if (!port.shape ||
          moves_any(likeliest_orders(port, converted_.outputs()[*place], port.shape->size()))) {
        return true;
      }
    }
    return false;
  }

  std::optional<Trial> trial(const std::vector<Ints>& inputs) const {
    Trial found{{inputs, std::vector<Ints>(expected_.size())}};
    const PortPairs ports(original_, converted_, found.layouts);
    Tensors actual;
    try {
      actual = engine_.run(converted_, ports.converted_inputs(sample_.inputs));
    } catch (const Error& error) {
      if (error.status() != SW_INVALID_ARGUMENT) throw;
      return std::nullopt;
    }
    for (size_t k = 0; k < expected_.size(); ++k) {
      const std::optional<size_t> place = ports.outputs()[k];
      if (!place || expected_[k].rank() < least_image_rank) continue;
      const Tensor& own = actual[*place];
      const onnx::Port& port = original_.outputs()[k];
      const bool must_move =
          own.shape() != expected_[k].shape() && !ends_in_transpose(original_, port.name);
      double least = infinity;
      for (const Ints& order :
           likeliest_orders(port, converted_.outputs()[*place], expected_[k].rank())) {
        const std::optional<Match> match = ports.output_match(
            k, {expected_[k].dtype(), expected_[k].shape()}, {own.dtype(), own.shape()}, order);
        const auto moves_alike = [&](const Ints& other) {
          return !other.empty() && puts_channels_last(other) == puts_channels_last(order);
        };
        if (!match || (!order.empty() && !must_move && std::ranges::none_of(inputs, moves_alike)))
          continue;
        const double gap = Gap::between(expected_[k], match->as_original(own)).typical;
        if (!is_far_nearer(gap, least)) continue;
        least = gap;
        found.layouts.outputs[k] = order;
      }
      found.gap += std::min(least, 1.0);
    }
    return found;
  }

  const Engine& engine_;
  const onnx::Model& original_;
  const onnx::Model& converted_;
  const Sample& sample_;
  PortPairs ports_{original_, converted_};
  Tensors expected_;
};

}  // namespace

Layouts find_layouts(const Engine& engine, const onnx::Model& original,
                     const onnx::Model& converted, std::span<const Sample> samples) {
  for (const Sample& sample : samples) {
    const onnx::Model own = sample.own_export.value_or(original);
    if (auto layouts = LayoutSearch(engine, own, converted, sample).find()) return *layouts;
  }
  return {};
}

}  // namespace samewise::conformance::conversion
