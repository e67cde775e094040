// The ops that are no part of any graph: control flow, sequences, and those whose result has a
// shape that depends on data. Each is written once, for the tracer and for the driver of a run.
#pragma once

#include "trace/plan.hpp"

namespace samewise::onnx {

// The tracer does these by adding to its graph, and the driver on tensors in host memory.
class Machine {
 public:
  virtual ~Machine() = default;

  virtual Items call(const Plan& body, Items arguments, Frame& outer) = 0;
  // A plain tensor.
  virtual Tensor elements_of(Item& item) = 0;
  // Nobody may change the tensor afterwards.
  virtual Item adopt(const Tensor& tensor) = 0;
  // `size` elements along an axis. With `drops_axis` that is 1, and the result lacks the axis.
  virtual Item part(Item& item, int64_t axis, int64_t start, int64_t size, bool drops_axis) = 0;
  // The parts are at least one, and fit together.
  virtual Item join(std::span<Item> parts, int64_t axis, bool adds_axis) = 0;
  // A loop is about to run its body that often, or has.
  virtual void expect_trips(int64_t count) = 0;

  // Each throws unless the item has one element, of a fitting type.
  int64_t integer_of(Item& item, std::string_view role);
  bool truth_of(Item& item);
  // `join`, after checking the parts and resolving the axis.
  Item checked_join(std::span<Item> parts, int64_t axis, bool adds_axis);
};

// One node, with its operands.
class Site : public NodeReader {
 public:
  Site(const Step& at, Frame& in) : NodeReader(*at.node, *at.schema), step(at), frame(in) {}

  Item& operator[](size_t operand) const;
  Items operands(size_t first = 0, size_t end = no_index) const;
  const Plan& body(size_t index = 0) const { return *step.bodies.at(index); }
  // Before each call of a loop's body, for the random ops in it.
  void begin_trip(Machine& machine, int64_t trip) const;
  void begin_trip(const Value& trip) const;

  const Step& step;
  Frame& frame;
};

struct Routine {
  enum class Kind {
    rearranges,  // Reads at most a few numbers.
    selects,     // Reads all the elements of its operands.
    calls,       // Runs a body in a way that only the tracer's unrolling can follow.
    branches,
    loops,
    scans
  };

  std::string_view op_type;
  Items (*run)(Machine&, Site&);
  Kind kind = Kind::rearranges;
};

// Null if the op is none of them.
const Routine* find_routine(const Node& node);
Names routine_names();

std::vector<Routine> control_routines();
std::vector<Routine> selection_routines();
std::vector<Routine> sequence_routines();
// For an op that has no lowering, but which ONNX defines by a function.
extern const Routine function_routine;

Tensor zeros(sw_dtype dtype, const Shape& shape);

// How a Scan goes along one of its inputs or outputs.
struct ScanAxis {
  int64_t axis = 0;
  bool is_reversed = false;
};

struct ScanLayout {
  size_t carried = 0;
  int64_t length = 0;
  std::vector<ScanAxis> inputs = {};  // Their axes are resolved.
  std::vector<ScanAxis> outputs = {};
};

// From opset 9 on. Throws if the node, its operands and its body do not fit together.
ScanLayout scan_layout(Site& site, const Items& operands);
// How many values a Loop carries. Throws likewise.
size_t loop_carried(const Site& site);
// The plan of the branch of an If. Throws likewise.
const Plan& branch_of(const Site& site, bool condition);

}  // namespace samewise::onnx
