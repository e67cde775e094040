// Turning the steps of a plan into a graph, one after the other.
#pragma once

#include <samewise/onnx/model.hpp>

#include "trace/folder.hpp"
#include "trace/routine.hpp"

namespace samewise::onnx {

// Thrown by a step that cannot be traced until the graph so far has run. It is no std::exception,
// since it is no failure.
struct NeedsData {};

// Something that the trace read from outside: an input of the model, or what an earlier stage left.
struct Source {
  Item item;
  Value input = {};      // Once a node has read it.
  Tensor elements = {};  // A copy, once the trace depends on them.
};

struct Guard {
  IndexGuard index;
  Value least;
  Value greatest;
};

class Tracer final : public Machine {
 public:
  // With `options`, the sources' elements are the run's for certain, so whatever depends on data
  // is computed on the spot. Without, such a step throws NeedsData.
  explicit Tracer(const Calculator& calculator, const TraceOptions* options = nullptr);

  // Makes a source of the item, and of each element if it is a sequence.
  Item take(const Item& item);
  // Makes the graph's input for an item that `take` gave.
  const Value& input_for(const Item& item, const std::string& name = "");
  // After NeedsData, the frame and the guards are as they were.
  void trace(const Step& step, Frame& frame);

  const Graph& graph() const { return graph_; }
  Folder& folder() { return folder_; }
  const std::vector<Source>& sources() const { return sources_; }
  // The source of each input of the graph. For `no_index`, each run feeds `fresh_random_key()`.
  const std::vector<size_t>& fed_sources() const { return fed_; }
  // Adds their extremes to the graph's outputs.
  std::vector<IndexGuard> finish_guards();
  // How often it has computed with data.
  size_t measurements() const { return measurements_; }
  // Which way the latest outermost step went, if it was an If whose condition was read.
  std::optional<bool> branch_taken() const { return branch_taken_; }

  const Value& value_of(Item& item);
  bool is_known(const Item& item);
  void guard(const Node& node, const Value& indices, int64_t size);
  // For a random op without a seed: another at each call of this, and in each run of a stage.
  Value random_key();

  Items call(const Plan& body, Items arguments, Frame& outer) override;
  Tensor elements_of(Item& item) override;
  Item adopt(const Tensor& tensor) override;
  Item part(Item& item, int64_t axis, int64_t start, int64_t size, bool drops_axis) override;
  Item join(std::span<Item> parts, int64_t axis, bool adds_axis) override;
  void expect_trips(int64_t count) override;

 private:
  // Of all bodies in one trace. Past the first, nothing more is unrolled by choice.
  static constexpr size_t most_chosen_inner_steps = 1 << 16;
  static constexpr size_t most_inner_steps = 1 << 20;

  bool may_measure() const { return options_ != nullptr && attempts_ == 0; }
  // Throws if that many more trips would pass the limit.
  void check_unrolling(int64_t trips, size_t steps_each) const;
  bool take_shortcut(const Step& step, Frame& frame);
  Items lower(const Step& step, Frame& frame);
  Items follow(Site& site);
  Items select(Site& site);

  // In bodies.cpp.
  std::optional<Items> attempt(const std::function<Items()>& way);
  Items branch(Site& site);
  Items repeat(Site& site);
  int64_t certain_trips(Site& site);
  Values traced_body(const Plan& body, Items arguments, Site& site);
  Items if_on_core(Site& site);
  Items loop_on_core(Site& site);
  Items while_on_core(Site& site, const Values& initial, const Item& proceeds);
  Items scan_on_core(Site& site);
  Values scan_with_guards(const Values& initial, const Values& sequences, int64_t length,
                          const std::function<Values(const Values&)>& step);

  const TraceOptions* options_;
  Graph graph_;
  Folder folder_;
  std::vector<Source> sources_;
  std::vector<size_t> fed_;
  std::vector<Guard> guards_;
  Value run_key_;
  uint32_t keys_given_ = 0;
  std::vector<const Node*> nodes_;  // Those that are being traced, the innermost last.
  std::vector<const Literal*> literals_;
  size_t attempts_ = 0;  // How many ways are being tried, one inside the other.
  size_t inner_steps_ = 0;
  size_t measurements_ = 0;
  bool adopts_data_ = false;
  std::optional<bool> branch_taken_;
};

// Throws unless ONNX allows the index on an axis of that size.
void check_index(int64_t index, int64_t size);

// Throws unless the output's declaration allows that type.
void check_output(const Port& port, sw_dtype dtype);

}  // namespace samewise::onnx
