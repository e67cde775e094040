#include "trace/tracer.hpp"

namespace samewise::onnx {
namespace {

// Sizes and axes are few. More indices than this are checked after the run, like any data.
constexpr int64_t most_known_elements = 1 << 20;

template <class T>
bool both_hold_equal(const AttributeValue& a, const AttributeValue& b) {
  return std::holds_alternative<T>(a) && std::holds_alternative<T>(b) &&
         std::get<T>(a) == std::get<T>(b);
}

[[noreturn]] void refuse_value_of(std::string_view name) {
  unsupported("this value of the attribute \"{}\" is not supported", name);
}

Tensor single(Tensor tensor, size_t operand) {
  if (tensor.count() != 1) {
    invalid("operand {} must hold one number, but has the shape {}", operand,
            list_text(tensor.shape()));
  }
  return tensor;
}

}  // namespace

const Graph& Call::graph() const { return tracer_.graph(); }

OnnxValue& Call::item(size_t index) const {
  if (index >= operands_.size() || operands_[index] == nullptr) {
    invalid("operand {} is missing", index);
  }
  return *operands_[index];
}

Value Call::operand(size_t index) const { return tracer_.value_of(item(index)); }

Values Call::operands() const {
  Values values;
  for (size_t i = 0; i < node().inputs.size(); ++i) values.push_back(operand(i));
  return values;
}

const Weight* Call::packed(size_t index) const { return has(index) ? item(index).packed : nullptr; }

std::any& Call::shared(const std::string& name, const Values& values) const {
  return tracer_.shared(name, values);
}

Value Call::random_key() const { return tracer_.random_key(); }

bool Call::is_known(size_t index) const { return tracer_.is_known(item(index)); }

bool Call::is_donated(size_t index) const { return has(index) && item(index).is_donated; }

Tensor Call::known(size_t index) const {
  if (const int64_t count = element_count(item(index).shape()); count > most_known_elements) {
    unsupported("operand {} must be known while tracing, and has {} elements; the limit is {}",
                index, count, most_known_elements);
  }
  return tracer_.elements_of(item(index));
}

int64_t Call::known_integer(size_t index) const {
  return integers_of(single(known(index), index))[0];
}

double Call::known_real(size_t index) const { return single(known(index), index).to_doubles()[0]; }

bool Call::check_range(const Value& indices, int64_t size, bool counts_from_end) const {
  if (element_count(indices.shape()) > most_known_elements || !tracer_.folder().is_known(indices)) {
    tracer_.guard(node(), indices, size, counts_from_end);
    return true;
  }
  const Ints numbers = integers_of(tracer_.folder().evaluate(indices));
  for (const int64_t index : numbers) check_index(index, size, counts_from_end);
  return std::ranges::any_of(numbers, [](int64_t index) { return index < 0; });
}

Value Call::checked_indices(const Value& indices, int64_t size) const {
  if (!check_range(indices, size, true)) return indices;
  const Value wide = size > INT32_MAX ? cast(indices, SW_I64) : indices;
  return select(wide < 0, wide + size, wide);
}

Value Call::checked_positions(const Value& indices, int64_t size) const {
  if (!is_integer(indices.dtype())) invalid("indices cannot be {}", dtype_name(indices.dtype()));
  Value wide = cast(indices, SW_I64);
  if (!check_range(wide, size, false)) return wide;
  // One past the end is dropped by a scatter, which may write into a cache before the check.
  return select(wide < 0, size, wide);
}

Shape Call::known_shape(size_t operand) const {
  Shape shape = integers_of(known(operand));
  checked_bytes(SW_U8, shape);
  return shape;
}

const AttributeValue* NodeReader::find(std::string_view name) const {
  for (const AttributeMap* attributes : {&node_.attributes, &schema_.defaults}) {
    if (const auto found = attributes->find(name); found != attributes->end())
      return &found->second;
  }
  return nullptr;
}

const AttributeValue& NodeReader::attribute(std::string_view name) {
  const AttributeValue* value = find(name);
  if (value == nullptr) invalid("the attribute \"{}\" is missing", name);
  read_.push_back(value);
  return *value;
}

sw_dtype NodeReader::dtype(std::string_view name) {
  const sw_dtype dtype = dtype_of_element_type(integer(name));
  if (dtype == 0) {
    unsupported("\"{}\" is ONNX's type {}, which is not supported", name, integer(name));
  }
  return dtype;
}

int64_t NodeReader::positive_integer(std::string_view name, std::optional<int64_t> absent) {
  const int64_t count = absent ? integer(name, *absent) : integer(name);
  if (count < 1 || count > INT32_MAX) invalid("\"{}\" is {}, not 1 to 2^31 - 1", name, count);
  return count;
}

int64_t NodeReader::choice(std::string_view name, Choices choices, std::optional<int64_t> absent) {
  if (absent && !has(name)) return *absent;
  const std::string given = text(name);
  std::string supported;
  for (const auto& [spelling, value] : choices) {
    if (spelling == given) return value;
    (supported += supported.empty() ? "" : ", ") += spelling;
  }
  unsupported("\"{}\" is \"{}\", which is not supported; these are: {}", name, given, supported);
}

std::optional<Ints> Call::list(std::string_view name, size_t index) {
  if (has(index) && item(index).literal) return item(index).literal->numbers;
  if (has(index)) return integers_of(known(index));
  if (has(name)) return ints(name);
  return {};
}

Progression Call::progression(std::string_view name, size_t index) {
  if (has(index)) {
    if (auto found = tracer_.progression_of(item(index))) return *found;
  }
  const Ints fixed = list(name, index).value_or(Ints());
  return {fixed, fixed};
}

void NodeReader::ignore_starting_with(std::initializer_list<std::string_view> prefixes) {
  for (const auto& [name, value] : node_.attributes) {
    for (const std::string_view prefix : prefixes) {
      if (name.starts_with(prefix)) ignore(name);
    }
  }
}

void NodeReader::require_integer(std::string_view name, int64_t usual) {
  if (integer(name, usual) != usual) refuse_value_of(name);
}

void NodeReader::refuse_unread_attributes() const {
  for (const auto& [name, value] : node_.attributes) {
    if (std::ranges::count(read_, &value) > 0) continue;
    const auto usual = schema_.defaults.find(name);
    if (usual == schema_.defaults.end() || !(both_hold_equal<int64_t>(value, usual->second) ||
                                             both_hold_equal<double>(value, usual->second) ||
                                             both_hold_equal<std::string>(value, usual->second))) {
      refuse_value_of(name);
    }
  }
}

}  // namespace samewise::onnx
