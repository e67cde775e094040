// The arguments of the array library's functions, and how a wrapper passes them on.
#pragma once

#include <samewise/array.h>

#include <optional>
#include <samewise/cpp/graph.hpp>
#include <utility>

namespace samewise {

// A value, or a number that takes the other operands' type. It notes the caller's source line,
// which an operator cannot do by itself.
class Operand {
 public:
  // Stands for an operand that is left out, as an empty Value does.
  Operand() = default;
  Operand(Value value, const Where& where = Where::current())
      : value_(std::move(value)), where_(where) {}
  Operand(double number, const Where& where = Where::current())
      : number_{.kind = SW_ARGUMENT_FLOAT, .float_value = number}, where_(where) {}
  template <std::integral T>
  Operand(T number, const Where& where = Where::current())
      : number_{.kind = std::is_same_v<T, bool>                ? SW_ARGUMENT_BOOL
                        : std::cmp_greater(+number, INT64_MAX) ? SW_ARGUMENT_UINT
                                                               : SW_ARGUMENT_INT,
                .int_value = static_cast<int64_t>(number)},
        where_(where) {}

  // Null for a number.
  const Value* value() const { return value_ ? &value_ : nullptr; }
  const sw_argument& number() const { return number_; }
  const Where& where() const { return where_; }

 private:
  Value value_;
  sw_argument number_{};
  Where where_;
};

// Sizes or axes: a list, one number, or std::nullopt where Python has None.
struct IntList : Ints {
  using Ints::Ints;
  IntList() = default;
  IntList(Ints list) : Ints(std::move(list)) {}
  template <std::integral T>
  IntList(T number) : Ints(1, static_cast<int64_t>(number)), kind(SW_ARGUMENT_INT) {}
  IntList(std::nullopt_t /*none*/) : kind(SW_ARGUMENT_NONE) {}

  // The counts before and after, for each axis. An empty list means zeros.
  static IntList pairs(Ints low, Ints high, const Where& where = Where::current()) {
    if (low.empty()) low.resize(high.size());
    if (high.empty()) high.resize(low.size());
    if (low.size() != high.size()) {
      throw Error(SW_INVALID_ARGUMENT, "the low and the high padding differ in length", where);
    }
    IntList list = std::move(low);
    for (const int64_t count : high) list.push_back(count);
    list.kind = SW_ARGUMENT_PAIRS;
    return list;
  }

  sw_argument_kind kind = SW_ARGUMENT_INTS;
};

namespace detail {

// One call of sw_graph_call. It points into its arguments.
class ArrayCall {
 public:
  ArrayCall(const char* function, const Where& where, const Graph* graph = nullptr)
      : args{sizeof args, function}, where_(where), graph_(graph) {
    arguments_.reserve(4);
  }

  ArrayCall& add(const sw_argument& argument) {
    arguments_.emplace_back(argument).struct_size = sizeof argument;
    return *this;
  }
  ArrayCall& add(int64_t n) { return add(sw_argument{.kind = SW_ARGUMENT_INT, .int_value = n}); }
  ArrayCall& add(double x) { return add(sw_argument{.kind = SW_ARGUMENT_FLOAT, .float_value = x}); }
  ArrayCall& add(bool b) {
    return add(sw_argument{.kind = SW_ARGUMENT_BOOL, .int_value = b ? 1 : 0});
  }
  ArrayCall& add(const std::string& text) {
    return add(sw_argument{.kind = SW_ARGUMENT_STRING, .string = text.c_str()});
  }
  ArrayCall& add(const IntList& list) {
    if (list.kind == SW_ARGUMENT_INT) return add(list[0]);
    return add(sw_argument{.kind = list.kind, .count = uint32_t(list.size()), .ints = list.data()});
  }
  ArrayCall& add(const std::vector<double>& list) {
    return add(sw_argument{
        .kind = SW_ARGUMENT_FLOATS, .count = uint32_t(list.size()), .floats = list.data()});
  }
  ArrayCall& add(const Value& x) {
    if (x && graph_ == nullptr) graph_ = &x.graph();
    return add(sw_argument{.kind = x ? SW_ARGUMENT_VALUE : SW_ARGUMENT_NONE, .value = x.get()});
  }
  ArrayCall& add(const Operand& x) {
    return x.value() != nullptr ? add(*x.value()) : add(x.number());
  }
  template <class T>
  ArrayCall& add(const std::optional<T>& given) {
    return given ? add(*given) : add(sw_argument{});
  }
  template <class T>
    requires std::convertible_to<T, Operand>
  ArrayCall& add(const std::vector<T>& operands) {
    for (const T& x : operands) add(x);
    return *this;
  }

  Value result() {
    const sw_value* value = call()[0];
    return {*graph_, value};
  }
  Values results() {
    Values values;
    for (const sw_value* value : call()) values.emplace_back(*graph_, value);
    return values;
  }
  template <size_t Count>
  std::array<Value, Count> results() {
    std::array<Value, Count> values;
    std::ranges::move(results(), values.begin());
    return values;
  }

  sw_call_args args;

 private:
  std::span<const sw_value* const> call() {
    if (graph_ == nullptr) {
      throw Error(SW_INVALID_ARGUMENT, args.function + std::string(": no operand is a value"),
                  where_);
    }
    SmallArray<const sw_argument*> list(arguments_.size());
    for (size_t i = 0; i < arguments_.size(); ++i) list.data()[i] = &arguments_[i];
    sw_call_args all = args;
    all.name = graph_->node_name().c_str();
    all.arguments = list.data();
    all.argument_count = arguments_.size();
    const sw_value* const* values = nullptr;
    uint64_t count = 0;
    check(sw_graph_call(graph_->get(), &all, &values, &count), where_);
    return {values, count};
  }

  Where where_;
  const Graph* graph_;
  std::vector<sw_argument> arguments_;
};

}  // namespace detail
}  // namespace samewise
