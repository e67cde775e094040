#include "trace/tracer.hpp"

#include <unistd.h>

#include "import/early_opsets.hpp"
#include "trace/trips.hpp"

namespace samewise::onnx {
namespace {

// A longer loop is left to core or to the driver, which compile its body once.
constexpr int64_t most_unrolled_trips = 64;

// Token ids, say, would make a new trace at each call.
bool looks_like_a_shape(const Item& item) {
  return item.data.rank() <= 1 && item.data.count() <= 2 * SW_MAX_RANK &&
         Literal::can_hold(item.data.dtype(), item.data.shape());
}

// Zero outside any loop. The odd factor keeps the trips of nested ones apart.
Item mixed_trips(Tracer& tracer, std::span<Item* const> trips) {
  if (trips.empty()) return Item::of(Literal::of(Tensor::of({}, Ints{0})));
  Value mixed = reshape(tracer.value_of(*trips[0]), {});
  for (Item* trip : trips.subspan(1)) {
    const Value factor = tracer.graph().constant(Tensor::of({}, Ints{0x2545f4914f6cdd1d}));
    mixed = mixed * factor + reshape(tracer.value_of(*trip), {});
  }
  return Item::of(mixed);
}

}  // namespace

Tensor fresh_random_key() {
  Tensor key = Tensor::empty(SW_U32, {2});
  if (getentropy(key.data(), key.bytes()) != 0) {
    throw Error(SW_IO_ERROR, "the operating system gave no random seed");
  }
  return key;
}

void check_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    invalid("the index {} is out of range for an axis of size {}", index, size);
  }
}

void check_output(const Port& port, sw_dtype dtype) {
  if (port.dtype != 0 && port.dtype != dtype) {
    invalid("the output \"{}\" is declared as {}, but its node gives {}", port.name,
            dtype_name(port.dtype), dtype_name(dtype));
  }
}

Tracer::Tracer(const Calculator& calculator, const TraceOptions* options)
    : options_(options), folder_(graph_, calculator) {}

Item Tracer::take(const Item& item) {
  sources_.push_back({item});
  Item taken = item;
  if (item.data) taken.source = sources_.size() - 1;
  if (item.kind != Item::Kind::sequence) return taken;
  Items elements;
  for (const Item& element : item.elements()) elements.push_back(take(element));
  return Item::sequence_of(std::move(elements));
}

const Value& Tracer::input_for(const Item& item, const std::string& name) {
  Source& source = sources_[item.source];
  if (!source.input) {
    source.input = graph_.input(name, item.dtype(), item.shape());
    fed_.push_back(item.source);
    if (options_ != nullptr) folder_.bind(source.input, item.data.plain());
  }
  return source.input;
}

const Value& Tracer::value_of(Item& item) {
  if (item.value) return item.value;
  item.require_tensor();
  if (item.weight != nullptr) return item.value = graph_.constant(item.weight->constant);
  return item.value = item.literal ? graph_.constant(item.literal->tensor()) : input_for(item);
}

// A trace for one run is there to be compared, so all who run it must draw the same numbers.
Value Tracer::random_key() {
  Value own = graph_.constant(Tensor::of({2}, std::vector<uint32_t>{++keys_given_, 1}));
  if (options_ != nullptr) return own;
  if (!run_key_) {
    run_key_ = graph_.input("", SW_U32, {2});
    fed_.push_back(no_index);
  }
  return run_key_ ^ own;
}

bool Tracer::is_known(const Item& item) {
  item.require_tensor();
  return item.literal || item.weight != nullptr || (item.value && folder_.is_known(item.value));
}

Tensor Tracer::elements_of(Item& item) {
  item.require_tensor();
  if (item.weight != nullptr) return item.weight->constant.read();
  if (item.literal) return item.literal->tensor();
  if (item.source != no_index) {
    Tensor& elements = sources_[item.source].elements;
    if (!elements) elements = item.data.copy();
    return elements;
  }
  if (!folder_.is_known(item.value)) {
    if (!may_measure()) throw NeedsData();
    ++measurements_;
  }
  return folder_.evaluate(item.value);
}

Item Tracer::adopt(const Tensor& tensor) {
  if (adopts_data_) return take(Item::of(tensor));
  auto literal = Literal::of(tensor);
  return literal ? Item::of(std::move(literal)) : Item::of(graph_.constant(tensor));
}

Item Tracer::part(Item& item, int64_t axis, int64_t start, int64_t size, bool drops_axis) {
  const Value cut = slice(value_of(item), axis, start, size);
  Shape shape = cut.shape();
  if (drops_axis) shape.erase(shape.begin() + axis);
  return Item::of(reshape(cut, shape));
}

Item Tracer::join(std::span<Item> parts, int64_t axis, bool adds_axis) {
  Values values;
  for (Item& item : parts) {
    Shape shape = item.shape();
    if (adds_axis) shape.insert(shape.begin() + axis, 1);
    values.push_back(reshape(value_of(item), shape));
  }
  return Item::of(values.size() == 1 ? values[0] : concat(values, axis));
}

void Tracer::expect_trips(int64_t count) {
  if (!may_measure()) {
    if (count > most_unrolled_trips || inner_steps_ > most_chosen_inner_steps) throw NeedsData();
  } else {
    check_unrolling(0, 0);
  }
}

void Tracer::check_unrolling(int64_t trips, size_t steps_each) const {
  const double total = static_cast<double>(inner_steps_) +
                       static_cast<double>(trips) * static_cast<double>(steps_each);
  if (total > most_inner_steps) {
    unsupported("its loops unroll to at least {:.0f} nodes; the limit for one graph is {}", total,
                most_inner_steps);
  }
}

Items Tracer::call(const Plan& body, Items arguments, Frame& outer) {
  inner_steps_ += body.steps.size() + 1;
  Frame frame(body, std::move(arguments), &outer);
  for (const Step& step : body.steps) trace(step, frame);
  graph_.name_nodes(nodes_.back()->name);
  return frame.outputs();
}

bool Tracer::take_shortcut(const Step& step, Frame& frame) {
  Literal type;
  literals_.clear();
  for (const size_t slot : step.operands) {
    if (slot == no_index) {
      literals_.push_back(nullptr);
      continue;
    }
    // Most such operands are constants, and reading the plan's own saves a copy.
    if (const auto& fixed = frame.plan().fixed[slot].literal) {
      literals_.push_back(fixed.get());
      continue;
    }
    Item& item = frame[slot];
    if (item.packed != nullptr) return false;
    if (literals_.size() >= step.lowering->first_unread) {
      type = {item.dtype(), item.shape()};
      literals_.push_back(&type);
      continue;
    }
    if (!item.literal && step.decides_shapes && item.data && looks_like_a_shape(item)) {
      item.literal = Literal::of(elements_of(item));
    }
    if (!item.literal) return false;
    literals_.push_back(item.literal.get());
  }
  NodeReader reader(*step.node, *step.schema);
  std::optional<Literal> result = step.shortcut(reader, literals_);
  if (!result || std::ssize(result->numbers) > Literal::most_elements) return false;
  if (step.results[0] != no_index) {
    frame.set(step.results[0], Item::of(std::make_shared<const Literal>(std::move(*result))));
  }
  return true;
}

Items Tracer::lower(const Step& step, Frame& frame) {
  std::vector<Item*> operands;
  operands.reserve(step.operands.size());
  for (const size_t slot : step.operands)
    operands.push_back(slot != no_index ? &frame[slot] : nullptr);
  Item trip;
  if (draws_random_numbers(*step.node)) {
    trip = mixed_trips(*this, std::span(operands).subspan(step.node->inputs.size()));
    operands.resize(step.node->inputs.size());
    operands.push_back(&trip);
  }
  std::optional<Upgraded> upgraded;
  if (step.schema->is_obsolete) {
    upgraded = upgrade(Call(*this, *step.node, *step.schema, operands));
    if (upgraded->second_operand.value) {
      operands.resize(2);
      operands[1] = &upgraded->second_operand;
    }
  }
  Call node(*this, upgraded ? upgraded->node : *step.node, *step.schema, operands, step.memo.get());
  Values values = step.lowering->lower(node);
  node.refuse_unread_attributes();
  Items results;
  for (Value& value : values) results.push_back(value ? Item::of(std::move(value)) : Item());
  return results;
}

// Keying a trace by all the elements of a source would make a new one at each call.
Items Tracer::select(Site& site) {
  bool reads_data = false;
  for (size_t i = 0; i < site.step.operands.size(); ++i) {
    reads_data = reads_data || (site.has(i) && !is_known(site[i]));
  }
  if (reads_data && !may_measure()) throw NeedsData();
  if (reads_data) ++measurements_;
  adopts_data_ = reads_data;
  Items results = site.step.routine->run(*this, site);
  adopts_data_ = false;
  return results;
}

Items Tracer::follow(Site& site) {
  using Kind = Routine::Kind;
  const Routine* routine = site.step.routine;
  if (routine == nullptr) unsupported("the op is not supported");
  if (routine->kind == Kind::selects) return select(site);
  if (routine->kind == Kind::branches) return branch(site);
  if (routine->kind == Kind::loops || routine->kind == Kind::scans) return repeat(site);
  return routine->run(*this, site);
}

void Tracer::trace(const Step& step, Frame& frame) {
  if (nodes_.empty()) branch_taken_.reset();
  if (step.is_fixed) return;
  const size_t guard_count = guards_.size();
  const auto undo = [&] {
    nodes_.pop_back();
    guards_.resize(guard_count);
    adopts_data_ = false;
  };
  nodes_.push_back(step.node);
  try {
    if (step.shortcut == nullptr || !take_shortcut(step, frame)) {
      graph_.name_nodes(step.node->name);
      Site site(step, frame);
      frame.store(step, step.lowering != nullptr ? lower(step, frame) : follow(site));
    }
  } catch (const NeedsData&) {
    undo();
    throw;
  } catch (const Error& error) {
    undo();
    throw Error(error.status(), describe(*step.node) + ": " + std::string(error.message()));
  }
  nodes_.pop_back();
}

void Tracer::guard(const Node& node, const Value& indices, int64_t size) {
  if (element_count(indices.shape()) == 0) return;
  if (may_measure() && options_->check_indices_now) {
    for (const int64_t index : integers_of(folder_.evaluate(indices))) check_index(index, size);
  }
  if (options_ != nullptr && !options_->guard_indices) return;
  const auto extreme = [&](int64_t which) {
    const bool is_single = element_count(indices.shape()) == 1;
    return cast(is_single ? reshape(indices, {}) : reduce(indices, which, all_axes(indices)),
                SW_I64);
  };
  guards_.push_back({{describe(node), size}, extreme(SW_REDUCE_MIN), extreme(SW_REDUCE_MAX)});
}

std::vector<IndexGuard> Tracer::finish_guards() {
  std::vector<IndexGuard> list;
  for (const Guard& guard : guards_) {
    graph_.output("", guard.least);
    graph_.output("", guard.greatest);
    list.push_back(guard.index);
  }
  return list;
}

}  // namespace samewise::onnx
