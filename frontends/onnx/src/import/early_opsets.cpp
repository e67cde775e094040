// The forms that ops had before opset 7.
#include <cmath>

#include "import/lowering.hpp"

namespace samewise::onnx {
namespace {

void set_second_operand(Upgraded& upgraded, Value value) {
  upgraded.node.inputs.resize(2);
  upgraded.node.inputs[1] = "upgraded";
  upgraded.second_operand = std::move(value);
}

// The second operand's axes start at that axis of the first, whereas later opsets align the
// trailing axes.
void align_second_operand(const Call& call, Upgraded& upgraded, int64_t axis) {
  const Value a = call.operand(0);
  const Value b = call.operand(1);
  if (element_count(b.shape()) == 1) return;
  const int64_t after = a.rank() - resolve_axis(axis, a.rank()) - b.rank();
  if (after < 0) {
    invalid("{} does not fit {} from axis {} on", list_text(b.shape()), list_text(a.shape()), axis);
  }
  set_second_operand(upgraded, reshape(b, joined(b.shape(), Shape(after, 1))));
}

// Opset 1 holds some counts in floats.
int64_t whole_number(double number, std::string_view role) {
  if (!(std::abs(number) < 0x1p53) || number != std::floor(number)) {
    unsupported("{} is {}, and only a whole number is supported", role, number);
  }
  return static_cast<int64_t>(number);
}

void upgrade_first_form(Call& call, Upgraded& upgraded) {
  const std::string& op = call.node().op_type;
  AttributeMap& attributes = upgraded.node.attributes;
  if (op == "Cast") {
    attributes["to"] = element_type_named(call.text("to"));
  } else if (op == "Concat") {
    attributes["axis"] = call.integer("axis", 1);
  } else if (op == "GRU") {
    attributes.try_emplace("direction", "forward");  // The schema misspells its default.
  } else if (op == "LpPool" || op == "GlobalLpPool") {
    attributes["p"] = whole_number(call.real("p"), "\"p\"");
  } else if (op == "Pad") {
    attributes["pads"] = call.ints("paddings");
    attributes.erase("paddings");
  } else if (op == "Reshape") {
    set_second_operand(upgraded, integer_list(call.graph(), call.ints("shape")));
    attributes.erase("shape");
  } else if (op == "Split") {
    attributes["axis"] = call.integer("axis", 0);
    if (!call.has(1)) return;
    Ints sizes;
    for (const double size : call.known(1).to_doubles()) {
      sizes.push_back(whole_number(size, "a size"));
    }
    set_second_operand(upgraded, integer_list(call.graph(), sizes));
  } else if (op == "Tile") {
    Ints repeats(call.operand(0).rank(), 1);
    const int64_t axis = whole_number(call.known_real(2), "the axis");
    repeats[resolve_axis(axis, std::ssize(repeats))] = whole_number(call.known_real(1), "tiles");
    set_second_operand(upgraded, integer_list(call.graph(), repeats));
  } else if (op == "Upsample") {
    attributes["scales"] =
        std::vector{1.0, 1.0, call.real("height_scale"), call.real("width_scale")};
    attributes.erase("height_scale");
    attributes.erase("width_scale");
  }
}

}  // namespace

// BatchNormalization and Dropout read "is_test" themselves.
Upgraded upgrade(Call call) {
  Upgraded upgraded{call.node()};
  const std::string& op = call.node().op_type;
  AttributeMap& attributes = upgraded.node.attributes;
  if (call.has("broadcast")) {
    if (call.flag("broadcast") && call.has("axis")) {
      align_second_operand(call, upgraded, call.integer("axis"));
    }
    attributes.erase("axis");
  }
  // One slope for each channel.
  if (op == "PRelu" && call.operand(1).rank() == 1 && call.operand(0).rank() > 1) {
    align_second_operand(call, upgraded, 1);
  }
  // These say nothing more about the results.
  for (const char* name : {"broadcast", "consumed_inputs", "output_sequence"}) {
    attributes.erase(name);
  }
  if (call.version() == 1) upgrade_first_form(call, upgraded);
  return upgraded;
}

}  // namespace samewise::onnx
