#include "array.hpp"

#include <charconv>
#include <cmath>
#include <cstring>
#include <random>
#include <sstream>

namespace samewise::reference_tests {
namespace {

void parse_element(const std::string& word, sw_dtype dtype, void* element) {
  if (is_integer(dtype)) {
    const uint64_t bits = std::stoull(word);  // It reads a minus sign, modulo 2^64.
    std::memcpy(element, &bits, element_size(dtype));
  } else {
    const double number = std::strtod(word.c_str(), nullptr);
    check(sw_dtype_encode(dtype, &number, 1, element));
  }
}

}  // namespace

Array::Array(const char* literal) {
  const std::string whole = literal;
  std::istringstream head(whole.substr(0, whole.find(':')));
  std::istringstream body(whole.substr(whole.find(':') + 1));
  std::vector<std::string> words;
  for (std::string word; body >> word;) words.push_back(word);
  std::string type_name;
  head >> type_name >> std::ws;
  Shape shape;
  if (head.eof()) shape = {std::ssize(words)};
  for (int64_t size = 0; head >> size; head.ignore()) shape.push_back(size);
  tensor = Tensor::empty(sw_dtype_by_name(type_name.c_str()), shape);
  const int64_t size = element_size(tensor.dtype());
  const int64_t count = tensor.count();
  if (words.size() != 1 && std::ssize(words) != count) throw std::invalid_argument(whole);
  auto* data = static_cast<char*>(tensor.data());
  for (int64_t i = 0; i < count && i < std::ssize(words); ++i) {
    parse_element(words[i], tensor.dtype(), data + i * size);
  }
  for (int64_t filled = std::ssize(words); filled < count; filled *= 2) {
    std::memcpy(data + filled * size, data, std::min(filled, count - filled) * size);
  }
}

std::string Array::text() const {
  std::string text = dtype_name(tensor.dtype()) + " " + shape_text(tensor.shape()) + ":";
  const std::vector<double> numbers = tensor.to_doubles();
  for (size_t i = 0; i < numbers.size(); ++i) {
    char digits[32] = "nan";
    if (tensor.dtype() == SW_I64) {
      *std::to_chars(digits, digits + 31, tensor.elements<int64_t>()[i]).ptr = 0;
    } else if (tensor.dtype() == SW_U64) {
      *std::to_chars(digits, digits + 31, tensor.elements<uint64_t>()[i]).ptr = 0;
    } else if (!std::isnan(numbers[i])) {
      *std::to_chars(digits, digits + 31, numbers[i]).ptr = 0;
    }
    text.append(" ").append(digits);
  }
  return text;
}

Arrays run_graph(const Graph& graph, const Arrays& inputs, uint32_t flags, int threads) {
  static const Context context;
  const Executable executable(
      context, graph,
      {.devices = {context.open("reference")}, .flags = flags | SW_COMPILE_VERBATIM});
  Tensors given;
  for (const Array& input : inputs) given.push_back(input.tensor);
  // Poison shows a result that is left unwritten, or that is read before it is written.
  Tensors results;
  for (uint64_t i = 0; i < graph.info().output_count; ++i) {
    const sw_value& value = *graph.info().outputs[i];
    results.push_back(Tensor::empty(value.dtype, shape_of(value)));
    std::fill_n(static_cast<char*>(results[i].data()), results[i].bytes(), -1);
  }
  executable.run(Stream(threads), given, results);
  return {results.begin(), results.end()};
}

Arrays run_all(sw_op op, const Arrays& inputs, const Attributes& attributes, uint32_t flags,
               int threads) {
  const Graph graph;
  Values operands;
  for (const Array& x : inputs) {
    operands.push_back(graph.input("", x.tensor.dtype(), x.tensor.shape()));
  }
  for (const Value& result : graph.add(op, operands, attributes)) graph.output("", result);
  return run_graph(graph, inputs, flags, threads);
}

Array run(sw_op op, const Arrays& inputs, const Attributes& attributes) {
  return run_all(op, inputs, attributes)[0];
}

double distance(const Array& a, const Array& b) {
  if (a.tensor.dtype() != b.tensor.dtype() || a.tensor.shape() != b.tensor.shape()) return INFINITY;
  const std::vector<double> x = a.tensor.to_doubles();
  const std::vector<double> y = b.tensor.to_doubles();
  double largest = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    if (std::isnan(x[i]) != std::isnan(y[i])) return INFINITY;
    if (x[i] != y[i] && !std::isnan(x[i])) largest = std::max(largest, std::abs(x[i] - y[i]));
  }
  return largest;
}

Array small_numbers(sw_dtype dtype, const Shape& shape, uint32_t seed, double scale) {
  std::mt19937 random(seed);
  std::vector<double> numbers(element_count(shape));
  for (double& number : numbers) number = (static_cast<double>(random() % 9) - 4) * scale;
  return Tensor::from_doubles(dtype, shape, numbers);
}

Attributes with(Attributes base, const Attributes& changes) {
  for (const Attribute& change : changes) {
    std::erase_if(base, [&](const Attribute& old) { return old.name == change.name; });
    base.push_back(change);
  }
  return base;
}

}  // namespace samewise::reference_tests
