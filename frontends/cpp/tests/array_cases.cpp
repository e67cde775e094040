// Prints what each call of the array library gives in C++, for test_array_library.py, which makes
// the same calls in Python. A line has the call, its ops or its error, and its results.
#include <iostream>
#include <samewise/samewise.hpp>
#include <sstream>

using namespace samewise;

namespace {

struct Inputs {
  Graph g;
  Tensors tensors;

  Value make(const char* name, sw_dtype dtype, const Shape& shape) {
    std::vector<double> numbers(element_count(shape));
    for (size_t n = 0; n < numbers.size(); ++n) {
      numbers[n] = static_cast<double>((n * 7 + 1) % 11) / (is_float(dtype) ? 16 : 1);
    }
    tensors.push_back(Tensor::from_doubles(dtype, shape, numbers));
    return g.input(name, dtype, shape);
  }
};

std::string text_of(const Tensor& tensor) {
  std::ostringstream text;
  text.precision(17);
  text << dtype_name(tensor.dtype()) << " " << shape_text(tensor.shape());
  for (const double number : tensor.to_doubles()) text << " " << number;
  return text.str();
}

Values listed(const Value& value) { return {value}; }
template <class List>
Values listed(const List& values) {
  return {values.begin(), values.end()};
}

struct Cases : Inputs {
  Context context;
  Value x = make("x", SW_F32, {2, 3, 4});
  Value m = make("m", SW_F32, {4, 4});
  Value v = make("v", SW_F32, {4});
  Value c = make("c", SW_F32, {3});
  Value i = make("i", SW_I32, {2, 3});
  Value k = make("k", SW_I64, {3});
  Value q = make("q", SW_I8, {2, 2, 2});
  Value u = make("u", SW_U32, {4});

  void print(const std::string& call, const Values& results) const {
    for (const Value& result : results) g.output("", result);
    const Executable executable(context, g, {.devices = {context.open("reference")}});
    const Placement placement = executable.placement();
    std::cout << call << "\t";
    for (const sw_place* place : placement.entries()) std::cout << place->op_name << " ";
    for (const Tensor& y : executable.run(Stream(), tensors)) std::cout << "\t" << text_of(y);
    std::cout << "\n";
  }

  void print_inputs() const {
    for (size_t n = 0; n < tensors.size(); ++n) {
      std::cout << g.info().input_names[n] << "\tinput\t" << text_of(tensors[n]) << "\n";
    }
  }

  void print_all();
};

// Each case has a graph of its own.
#define CASE(...)                                                                     \
  try {                                                                               \
    *this = Cases{{}, context};                                                       \
    print(#__VA_ARGS__, listed(__VA_ARGS__));                                         \
  } catch (const Error& error) {                                                      \
    const std::string_view text = error.message();                                    \
    std::cout << #__VA_ARGS__ "\terror\t" << text.substr(0, text.find('\n')) << "\n"; \
  }

// clang-format off
void Cases::print_all() {
  CASE(abs(x)) CASE(acos(x)) CASE(acosh(x)) CASE(asin(x)) CASE(asinh(x)) CASE(atan(x))
  CASE(atanh(x)) CASE(cos(x)) CASE(cosh(x)) CASE(erf(x)) CASE(exp(x)) CASE(expm1(x)) CASE(log(x))
  CASE(log1p(x)) CASE(neg(x)) CASE(relu(x)) CASE(rsqrt(x)) CASE(sigmoid(x)) CASE(sign(x))
  CASE(silu(x)) CASE(sin(x)) CASE(sinh(x)) CASE(softplus(x)) CASE(sqrt(x)) CASE(tan(x))
  CASE(tanh(x)) CASE(stop_gradient(x)) CASE(bitwise_not(i)) CASE(isnan(x))
  CASE(x + v) CASE(2 - x) CASE(x * 0.1) CASE(x / v) CASE(-x) CASE(~i) CASE(i & 3) CASE(i | 4)
  CASE(i ^ i) CASE(x < v) CASE(x <= 0.25) CASE(x > v) CASE(i >= 7)
  CASE(add(k, 9007199254740993)) CASE(sub(1, x)) CASE(mul(x, true)) CASE(atan2(x, v))
  CASE(div(i, -2, SW_DIVISION_TRUNCATE)) CASE(rem(i, -3, SW_DIVISION_TRUNCATE)) CASE(divide(1, v))
  CASE(floor_divide(x, -0.2)) CASE(floor_divide(i, -2)) CASE(remainder(i, -3)) CASE(pow(x, 2))
  CASE(pow(x, 2.5)) CASE(pow(i, 5)) CASE(minimum(x, v)) CASE(maximum(0.3, x))
  CASE(bitwise_and(i, 1)) CASE(bitwise_or(i, 1)) CASE(bitwise_xor(i, 1)) CASE(shift_left(i, 2))
  CASE(shift_right(i, 1)) CASE(compare(x, SW_COMPARE_GE, v)) CASE(equal(i, 1)) CASE(not_equal(i, 1))
  CASE(less(x, v)) CASE(less_equal(x, v)) CASE(greater(x, v)) CASE(greater_equal(x, v))
  CASE(where(x > 0.2, 1, 0.5)) CASE(where(x > 0.2, 1, 0)) CASE(select(x > 0.2, v, 0))
  CASE(clip(x, 0.1, v)) CASE(clip(x, 0.1)) CASE(round(x * 8)) CASE(round(x * 8, SW_ROUND_HALF_UP))
  CASE(floor(x * 5)) CASE(ceil(x * 5)) CASE(trunc(x * -5)) CASE(cast(x * 999, SW_I8))
  CASE(cast(i * 99, SW_I8)) CASE(cast(x * 9, SW_I32, SW_ROUND_CEIL)) CASE(bitcast(x, SW_U32))
  CASE(quantize(x, 0.01, cast(i * 0, SW_I8), SW_ROUND_FLOOR)) CASE(dequantize(q, 0.5, 1))
  CASE(quantize(c, 0.01, cast(k, SW_I8), SW_ROUND_FLOOR))

  CASE(reshape(x, {-1, 6})) CASE(broadcast(v, {2, 4})) CASE(broadcast_to(v, {2, 4}))
  CASE(broadcast_arrays({x, v})) CASE(transpose(x)) CASE(transpose(x, {1, -1, 0}))
  CASE(swapaxes(x, 0, -1)) CASE(moveaxis(x, 0, -1)) CASE(expand_dims(x, {0, -1}))
  CASE(squeeze(expand_dims(x, 1))) CASE(flip(x, -1)) CASE(slice(x, -1, 1, 2, 2))
  CASE(concat({x, x}, -1)) CASE(concatenate({v, c})) CASE(stack({v, v}, -1)) CASE(split(x, 2, -1))
  CASE(split(x, {1, -1}, 1)) CASE(pad(m, 1, 0.5)) CASE(tile(m, {2, 1, 2})) CASE(repeat(m, 2, 0))
  CASE(tril(x)) CASE(triu(m, 1)) CASE(zeros(g, {2, 1})) CASE(ones(g, 2, SW_I32))
  CASE(zeros_like(i)) CASE(ones_like(x)) CASE(arange(g, 9, 0, -4)) CASE(iota(g, SW_I32, {2, 3}, 1))

  CASE(gather(x, k, -1)) CASE(scatter(v, k, c, 0, SW_REDUCE_SUM)) CASE(take(x, -2, 1))
  CASE(take(x, k, -1, SW_INDEX_FILL)) CASE(take_along_axis(x, argsort(x, 1), 1, SW_INDEX_CLAMP))
  CASE(update_slice(x, slice(x, 2, 1, 2), k, SW_INDEX_CLAMP)) CASE(index(x, "..., None, ::-2"))
  CASE(index(x, "1, :, ?", {k}, SW_INDEX_CLAMP)) CASE(index_update(x, "0, 1:", v))

  CASE(reduce(i, SW_REDUCE_SUM, {0})) CASE(sum(x)) CASE(sum(i, {0, -1}, true)) CASE(sum(x > 0.2, 1))
  CASE(prod(u)) CASE(max(x, -1)) CASE(min(x, 0, true)) CASE(any(i, 0)) CASE(all(x)) CASE(mean(x, 1))
  CASE(var(x, 1)) CASE(logsumexp(x, -1)) CASE(arg_reduce(x, SW_REDUCE_MIN, -1)) CASE(argmax(x))
  CASE(argmin(x, 1, SW_TIE_LAST)) CASE(cumsum(i, 1)) CASE(cumprod(v)) CASE(sort(x))
  CASE(cumulative(x, SW_REDUCE_MAX, -1, true, false, SW_F32)) CASE(argsort(x, 0, true))
  CASE(top_k(x, 2))

  CASE(matmul(x, m)) CASE(matmul(v, transpose(x, {0, 2, 1}))) CASE(matmul(q, q)) CASE(matmul(k, k))
  CASE(matmul_integer(q, q, max(q), min(q))) CASE(einsum("abc,cc->ba", {x, m})) CASE(fft(x))
  CASE(fft(x, v, 67, 1, true))

  CASE(leaky_relu(-x)) CASE(gelu(x)) CASE(softmax(x)) CASE(log_softmax(x, 0))
  CASE(conv(x, x, 1, 1)) CASE(conv(q, q)) CASE(conv_transpose(x, moveaxis(x, 0, 1), 7))
  CASE(conv_weight_grad(x, x, "NCW", "OIW", {1}, {1}, {0}, {0}, 1, false, {1}, SW_F32))
  CASE(max_pool(x, 2)) CASE(avg_pool(x, 2, 1, 1)) CASE(layer_norm(x, v, v)) CASE(rms_norm(x, v))
  CASE(max_pool_grad(x, x, "NCW", {1}, {1}, {1}, {0}, {0}, {0}))
  CASE(avg_pool_grad(x, "NCW", {1}, {1}, {1}, {0}, {0}, {0}, false, {4}))
  CASE(resize(v, {8}, {2.0}, SW_INTERPOLATE_NEAREST, SW_MAP_HALF_PIXEL, SW_ROUND_FLOOR, false))
  CASE(group_norm(x, c, c, 3)) CASE(batch_norm(x, c, c, c, c)) CASE(batch_norm_training(x, c, c))
  CASE(batch_norm_grad(x, c, c, c, x, "NCW", 0.001)) CASE(attention(x, m, m))
  CASE(attention(x, m, m, v, 0.5, SW_CAUSAL_TOP_LEFT))
  CASE(lstm(x, max(x, 0), min(x, 0), tile(m, {4, 1}), tile(m, {4, 1}), tile(v, 4)))
  CASE(gru(x, max(x, 0), tile(m, {3, 1}), tile(m, {3, 1}), tile(v, 3), tile(v, 3), true))
  CASE(uniform(max(k), 2, {5})) CASE(normal(1, max(k), 5, SW_F64)) CASE(dropout(x, 0.5, 1, 2))
  CASE(random_bits(slice(u, 0, 0, 2), u, {3}, 0))

  CASE(square(x)) CASE(reciprocal(c)) CASE(logical_and(i, 0.5)) CASE(logical_or(x, v))
  CASE(logical_xor(i, k)) CASE(logical_not(i)) CASE(isinf(1 / x)) CASE(isfinite(i)) CASE(signbit(-x))
  CASE(copysign(x, -v)) CASE(exp2(x)) CASE(log2(c)) CASE(log10(c)) CASE(logaddexp(x, v))
  CASE(erfinv(x)) CASE(nan_to_num(x / v, 1)) CASE(linspace(g, 0, 1, 5)) CASE(eye(g, 2, 3, 1))
  CASE(one_hot(i, 4, 1)) CASE(roll(x, {1, -1}, {0, 2})) CASE(diagonal(x, 1, 2, 1))
  CASE(sliding_windows(x, 2, 1)) CASE(stddev(x, 1, false, 1)) CASE(searchsorted(sort(v), x))
  CASE(tensordot(x, m, 2, 0))

  CASE(x + c) CASE(c + k) CASE(i * 0.5) CASE(q + 128) CASE(u + -1) CASE(divide(i, 2))
  CASE(pow(i, -1)) CASE(sum(x, 3)) CASE(sum(x, {0, -3})) CASE(mean(i)) CASE(reshape(x, {5, -1}))
  CASE(squeeze(x, 0)) CASE(split(x, 2, 1)) CASE(matmul(x, x)) CASE(einsum("ab,bc", {m, i}))
  CASE(take(x, 4, -1)) CASE(take(x, v)) CASE(index(x, "2")) CASE(index(x, "0, 0, 0, 0"))
  CASE(index(x, "one")) CASE(index(x, "?")) CASE(tril(v)) CASE(attention(v, m, m)) CASE(fft(i))
}
// clang-format on

}  // namespace

int main() {
  Cases cases;
  cases.print_inputs();
  cases.print_all();
}
