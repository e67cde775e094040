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

template <class T>
const T& of_kind(const AttributeValue& value, std::string_view name, std::string_view kind) {
  if (!std::holds_alternative<T>(value)) invalid("the attribute \"{}\" must be {}", name, kind);
  return std::get<T>(value);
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

Value Call::random_key() const { return tracer_.random_key(); }

bool Call::is_known(size_t index) const { return tracer_.is_known(item(index)); }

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

Value Call::checked_indices(const Value& indices, int64_t size) const {
  if (element_count(indices.shape()) <= most_known_elements && tracer_.folder().is_known(indices)) {
    const Ints numbers = integers_of(tracer_.folder().evaluate(indices));
    for (const int64_t index : numbers) check_index(index, size);
    if (std::ranges::none_of(numbers, [](int64_t index) { return index < 0; })) return indices;
  } else {
    tracer_.guard(node(), indices, size);
  }
  const Value wide = size > INT32_MAX ? cast(indices, SW_I64) : indices;
  return select(wide < 0, wide + size, wide);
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

int64_t NodeReader::integer(std::string_view name) {
  return of_kind<int64_t>(attribute(name), name, "an integer");
}

double NodeReader::real(std::string_view name) {
  return of_kind<double>(attribute(name), name, "a float");
}

std::string NodeReader::text(std::string_view name) {
  return of_kind<std::string>(attribute(name), name, "a string");
}

Ints NodeReader::ints(std::string_view name) {
  return of_kind<Ints>(attribute(name), name, "a list of integers");
}

std::vector<double> NodeReader::reals(std::string_view name) {
  return of_kind<std::vector<double>>(attribute(name), name, "a list of floats");
}

Names NodeReader::texts(std::string_view name) {
  return of_kind<Names>(attribute(name), name, "a list of strings");
}

sw_dtype NodeReader::dtype(std::string_view name) {
  const sw_dtype dtype = dtype_of_element_type(integer(name));
  if (dtype == 0) {
    unsupported("\"{}\" is ONNX's type {}, which is not supported", name, integer(name));
  }
  return dtype;
}

int64_t NodeReader::choice(std::string_view name,
                           std::initializer_list<std::pair<std::string_view, int64_t>> choices) {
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

void NodeReader::refuse_unread_attributes() const {
  for (const auto& [name, value] : node_.attributes) {
    if (std::ranges::count(read_, &value) > 0) continue;
    const auto usual = schema_.defaults.find(name);
    if (usual == schema_.defaults.end() || !(both_hold_equal<int64_t>(value, usual->second) ||
                                             both_hold_equal<double>(value, usual->second) ||
                                             both_hold_equal<std::string>(value, usual->second))) {
      unsupported("this value of the attribute \"{}\" is not supported", name);
    }
  }
}

Ints integers_of(const Tensor& tensor) {
  if (tensor.dtype() == SW_I64) return tensor.to_vector<int64_t>();
  if (is_float(tensor.dtype()) || tensor.dtype() == SW_U64) {
    invalid("sizes, axes and indices must be i32 or i64, not {}", dtype_name(tensor.dtype()));
  }
  const std::vector<double> numbers = tensor.to_doubles();
  return {numbers.begin(), numbers.end()};
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) invalid("the axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints resolve_axes(Ints axes, int64_t rank) {
  std::set<int64_t> seen;
  for (int64_t& axis : axes) {
    axis = resolve_axis(axis, rank);
    if (!seen.insert(axis).second) invalid("the axis {} is listed twice", axis);
  }
  return axes;
}

Ints axis_range(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

int64_t count_steps(int64_t start, int64_t end, int64_t step) {
  if (step > 0 ? start >= end : start <= end) return 0;
  const int64_t span = checked_add(end, checked_mul(start, -1));
  return checked_add(checked_add(span, step > 0 ? -1 : 1) / step, 1);
}

int64_t extent(const Shape& shape, int64_t first, int64_t end) {
  return std::accumulate(shape.begin() + first, shape.begin() + end, int64_t{1}, checked_mul);
}

void require_rank(const Value& x, int64_t least, std::string_view role) {
  if (x.rank() < least) {
    invalid("{} has the shape {}, but needs at least {} axes", role, list_text(x.shape()), least);
  }
}

Value as_matrix(const Value& x, int64_t axis) {
  return reshape(x, {extent(x.shape(), 0, axis), extent(x.shape(), axis, x.rank())});
}

Value along_axis(const Value& vector, int64_t axis, const Shape& shape) {
  if (vector.shape() != Shape{shape[axis]}) {
    invalid("axis {} of {} needs a vector of {}, but got the shape {}", axis, list_text(shape),
            shape[axis], list_text(vector.shape()));
  }
  Shape aligned(shape.size() - axis, 1);
  aligned[0] = shape[axis];
  return broadcast(reshape(vector, aligned), shape);
}

Value widened(const Value& x) {
  return x.dtype() == SW_F16 || x.dtype() == SW_BF16 ? cast(x, SW_F32) : x;
}

}  // namespace samewise::onnx
