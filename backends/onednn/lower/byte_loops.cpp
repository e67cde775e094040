// The steps of quantised.hpp that are not products.
#include <emmintrin.h>

#include "lower/quantised.hpp"

namespace samewise::onednn {
namespace {

// A step that calls loop(a, b, y, count) on runs of two tensors of bytes and their result.
template <class Loop>
View add_byte_loop(Plan& plan, const std::string& name, const View& a, const View& b,
                   const Loop& loop) {
  // As for a chain, a layout that an earlier step chose beats that of an input.
  const auto weight = [](const View& x) { return std::pair(x.distinct_count(), !x.is_dense()); };
  const Ints order = (weight(a) >= weight(b) ? a : b).order();
  const View left = plan.dense(a, order);
  const View right = plan.dense(b, order);
  View y = plan.allocate(SW_U8, a.shape, order);
  const auto run = [=](const RunContext& ctx) {
    constexpr int64_t line = SW_ALIGNMENT;
    const auto run_lines = [&](int64_t begin, int64_t end, uint32_t) {
      const int64_t first = begin * line;
      loop(ctx.at<uint8_t>(left) + first, ctx.at<uint8_t>(right) + first,
           ctx.at<uint8_t>(y) + first, std::min(end * line, y.count()) - first);
    };
    parallel_ranges(ctx.threads, divide_up(y.count(), line), line / 2, run_lines);
  };
  const Views reads = left == right ? Views{left} : Views{left, right};
  plan.add({.name = name, .reads = reads, .writes = {y}, .run = run, .overwritable = reads.size()});
  return y;
}

View with_sign_flipped(Plan& plan, const std::string& name, const View& x, sw_dtype to) {
  const auto loop = [](const uint8_t* from, const uint8_t*, uint8_t* out, int64_t count) {
    byte_kernels().flip_signs(from, out, count);
  };
  View y = add_byte_loop(plan, name, x, x, loop);
  y.dtype = to;
  return y;
}

// Dividing takes most of the time, and mostly no pair of bytes can tell.
bool reciprocal_is_exact(ByteArithmetic arithmetic) {
  constexpr int64_t pairs = int64_t{256} * 256;
  std::vector<uint8_t> a(pairs), b(pairs), divided(pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    a[i] = static_cast<uint8_t>(i);
    b[i] = static_cast<uint8_t>(i / 256);
  }
  byte_kernels().combine(arithmetic, a.data(), b.data(), divided.data(), pairs);
  arithmetic.uses_reciprocal = true;
  byte_kernels().combine(arithmetic, a.data(), b.data(), a.data(), pairs);
  return a == divided;
}

uint32_t sum_of_run(const uint8_t* x, int64_t count, uint8_t sign_bit) {
  const __m128i signs = _mm_set1_epi8(static_cast<char>(sign_bit));
  __m128i sums = _mm_setzero_si128();
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(x + i));
    sums = _mm_add_epi64(sums, _mm_sad_epu8(_mm_xor_si128(bytes, signs), _mm_setzero_si128()));
  }
  auto sum = static_cast<uint32_t>(sums[0] + sums[1]);
  for (; i < count; ++i) sum += x[i] ^ sign_bit;
  return sum;
}

constexpr int64_t summed_columns = 256;

// Adds up to `summed_columns` of each row to `sums`. 256 rows at a time fit in 16 bits.
void add_rows(const uint8_t* x, int64_t rows, int64_t stride, int64_t count, uint8_t sign_bit,
              uint32_t* sums) {
  for (int64_t first = 0; first < rows; first += 256) {
    uint16_t part[summed_columns] = {};
    for (int64_t row = first; row < std::min(first + 256, rows); ++row) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        part[i] += static_cast<uint8_t>(x[row * stride + i] ^ sign_bit);
      }
    }
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) sums[i] += part[i];
  }
}

}  // namespace

View as_unsigned(Plan& plan, const View& x) {
  if (x.dtype == SW_U8) return x;
  return plan.cached_copy(x, SW_U8, x.order(),
                          [&] { return with_sign_flipped(plan, "make unsigned", x, SW_U8); });
}

View from_unsigned(Plan& plan, const View& bytes, sw_dtype dtype) {
  if (dtype == SW_U8) return bytes;
  View y = with_sign_flipped(plan, "make signed", bytes, dtype);
  plan.cached_copy(y, SW_U8, y.order(), [&] { return plan.dense(bytes, y.order()); });
  return y;
}

View lower_byte_arithmetic(Plan& plan, ByteArithmetic arithmetic, const View& a, const View& b) {
  arithmetic.uses_reciprocal = a.count() >= 16384 && reciprocal_is_exact(arithmetic);
  return add_byte_loop(plan, "", a, b, std::bind_front(byte_kernels().combine, arithmetic));
}

View centred_byte_sums(Plan& plan, const View& given, int zero, const Ints& axes) {
  // The summed axes move inward, until they are neighbours.
  const Ints kept = without(given.order(), axes);
  Ints inner;
  for (const int64_t axis : given.order()) {
    if (kept.contains(axis)) inner.push_back(axis);
    if (!kept.contains(axis) && given.shape[axis] > 1) inner = {};
  }
  const Ints order = joined(joined(without(kept, inner), without(given.order(), kept)), inner);
  const Lines lines(given.shape, order, axes);
  const View x = plan.dense(given, order);
  View y = plan.allocate(SW_I32, picked(x.shape, without(row_major(x.rank()), axes)),
                         order_without(order, axes));
  const auto start = static_cast<uint32_t>(-zero * lines.length);
  const uint8_t sign_bit = is_signed(x.dtype) ? 128 : 0;
  const auto run = [=](const RunContext& ctx) {
    const int64_t across = divide_up(lines.inner, summed_columns);
    const int64_t cost = lines.length * std::min(lines.inner, summed_columns) / 4;
    ctx.for_each(lines.outer * across, cost, [&](int64_t item, uint32_t) {
      const int64_t column = item % across * summed_columns;
      const int64_t line = item / across * lines.inner + column;
      const uint8_t* first = ctx.at<uint8_t>(x) + lines.start(line);
      uint32_t* sums = ctx.at<uint32_t>(y) + line;
      if (lines.inner == 1) {
        *sums = start + sum_of_run(first, lines.length, sign_bit);
        return;
      }
      const int64_t count = std::min(summed_columns, lines.inner - column);
      std::fill_n(sums, count, start);
      add_rows(first, lines.length, lines.inner, count, sign_bit, sums);
    });
  };
  plan.add({.name = "sum of bytes", .reads = {x}, .writes = {y}, .run = run});
  return y;
}

}  // namespace samewise::onednn
