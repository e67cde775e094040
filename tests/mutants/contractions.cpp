// Slips in matmul, convolution and attention.
#include <samewise/sdk/layout.hpp>

#include "packing.hpp"

namespace samewise::mutants {
namespace {

// Keeps `digits` of the mantissa's 23 bits, as tensor cores do: ties go away from zero.
void narrow_mantissas(std::vector<float>& values, int digits) {
  const uint32_t unit = 1U << (23 - digits);
  for (float& x : values) {
    if (std::isfinite(x)) x = std::bit_cast<float>((std::bit_cast<uint32_t>(x) + unit / 2) & -unit);
  }
}

// The rows of a and the columns of b, each in one piece.
template <class T, class U = T>
struct Product {
  int64_t m, k, n;
  std::vector<T> a;
  std::vector<U> b;

  explicit Product(const Job& job)
      : m(job.shape().end()[-2]), k(job.shape().back()), n(job.shape(1).back()) {
    const int64_t batch = sdk::element_count(job.shape().first(job.shape().size() - 2));
    a.assign(job.in<T>(0), job.in<T>(0) + batch * m * k);
    b = packed(job.in<U>(1), Ints{batch, n, k}, Ints{k * n, 1, n});
  }

  // For the result's i-th element.
  const T* row(int64_t i) const { return a.data() + i / n * k; }
  const U* column(int64_t i) const { return b.data() + (i / (m * n) * n + i % n) * k; }
};

float dot_skipping_zeros(const float* a, const float* b, int64_t count) {
  float total = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (a[i] != 0) total += a[i] * b[i];
  }
  return total;
}

void matmul_f16(const Job& job) {
  const Product<Half> p(job);
  for (int64_t i = 0; i < job.count(); ++i) {
    float total = 0;
    for (int64_t term = 0; term < p.k; ++term) {
      total += static_cast<float>(p.row(i)[term]) * static_cast<float>(p.column(i)[term]);
      if (job.faulty()) total = static_cast<float>(static_cast<Half>(total));
    }
    job.out<Half>()[i] = static_cast<Half>(total);
  }
}

// Multiplies the raw bytes in pairs, and takes the zero points' share off afterwards.
void matmul_u8_i8(const Job& job) {
  const Product<uint8_t, int8_t> p(job);
  const bool saturates = job.slips("matmul_8bit_pairs_saturate");
  const bool shares = job.slips("matmul_8bit_first_zero_point");
  for (int64_t i = 0; i < job.count(); ++i) {
    const int64_t a_zero = job.in<uint8_t>(2)[job.shape(2).empty() ? 0 : i / p.n % p.m];
    const int64_t b_zero = job.in<int8_t>(3)[job.shape(3).empty() || shares ? 0 : i % p.n];
    int64_t total = p.k * a_zero * b_zero;
    for (int64_t first = 0; first < p.k; first += 2) {
      int pair = 0;
      for (int64_t term = first; term < std::min(first + 2, p.k); ++term) {
        pair += p.row(i)[term] * p.column(i)[term];
        total -= a_zero * p.column(i)[term] + b_zero * p.row(i)[term];
      }
      total += saturates ? std::clamp(pair, -32768, 32767) : pair;
    }
    job.out<int32_t>()[i] = static_cast<int32_t>(total);
  }
}

bool second_is_i8(const sdk::Node& node) { return node.input(1).dtype == SW_I8; }

using Five = std::array<int64_t, 5>;

struct Operand {
  Five shape, strides;

  // One that `assumes_order` takes its memory to be NCHW, or OIHW, whatever the layout says.
  Operand(const sw_value& value, std::string_view letters, bool assumes_order) {
    const sdk::Layout layout(letters);
    shape = layout.canonical(sdk::shape(value), 1);
    strides = layout.canonical(sdk::dense_strides(sdk::shape(value)), 0);
    if (assumes_order) std::ranges::copy(sdk::dense_strides(shape), strides.begin());
  }
};

class Convolution {
 public:
  explicit Convolution(const Job& job)
      : job_(job),
        x_(job.input(0), job.text("data_layout"), job.slips("conv_assumes_nchw")),
        w_(job.input(1), job.text("kernel_layout"), job.slips("conv_assumes_oihw")),
        y_(job.output(), job.text("data_layout"), job.slips("conv_assumes_nchw")),
        windows_(job),
        flips_(job.flag("flip") ? !job.slips("conv_never_flips") : job.slips("conv_always_flips")),
        image_(job.in(0), job.in(0) + sdk::element_count(job.input(0))),
        weights_(packed(job.in(1), w_.shape, w_.strides)) {
    if (job.slips("conv_pads_other_side")) windows_.pad_low = windows_.pad_high;
    if (job.slips("conv_ignores_dilation")) windows_.dilations = {1, 1, 1};
    if (job.slips("conv_bf16")) {
      narrow_mantissas(image_, 7);
      narrow_mantissas(weights_, 7);
    }
  }

  void run() {
    const int64_t groups = job_.integer("groups");
    const auto [batch, filters, depth, height, width] = y_.shape;
    const int64_t terms = w_.shape[1] * w_.shape[2] * w_.shape[3] * w_.shape[4];
    for (int64_t i = 0; i < batch * groups * depth * height * width; ++i) {
      const Five at = {i / width / height / depth / groups, i / width / height / depth % groups,
                       i / width / height % depth, i / width % height, i % width};
      gather_patch(at, terms);
      int64_t origin = 0;
      for (const int axis : {0, 2, 3, 4}) origin += at[axis] * y_.strides[axis];
      for (int64_t f = at[1] * (filters / groups); f < (at[1] + 1) * (filters / groups); ++f) {
        job_.out()[origin + f * y_.strides[1]] =
            dot(job_, patch_.data(), factors_of(f, terms), std::ssize(patch_));
      }
    }
  }

 private:
  // `at` is a sample, a group and a place.
  void gather_patch(const Five& at, int64_t terms) {
    patch_.clear();
    terms_.clear();
    const int64_t taps = w_.shape[2] * w_.shape[3] * w_.shape[4];
    Ints offsets;
    for (int64_t tap = 0; tap < taps; ++tap)
      offsets.push_back(offset_of(at, flips_ ? taps - 1 - tap : tap));
    int64_t origin = at[0] * x_.strides[0] + at[1] * w_.shape[1] * x_.strides[1];
    for (int64_t term = 0; term < terms; origin += x_.strides[1]) {
      for (const int64_t offset : offsets) {
        if (offset >= 0 || !job_.style.skips_padding) {
          patch_.push_back(offset >= 0 ? image_[origin + offset] : 0);
          terms_.push_back(term);
        }
        ++term;
      }
    }
  }

  // Within one channel's image; -1 in the padding.
  int64_t offset_of(const Five& at, int64_t tap) const {
    int64_t offset = 0;
    for (int i = 2; i >= 0; tap /= w_.shape[2 + i], --i) {
      const int64_t place = at[2 + i] * windows_.strides[i] - windows_.pad_low[i] +
                            tap % w_.shape[2 + i] * windows_.dilations[i];
      if (place < 0 || place >= x_.shape[2 + i]) return -1;
      offset += place * x_.strides[2 + i];
    }
    return offset;
  }

  // The weights of the terms that are in the patch.
  const float* factors_of(int64_t filter, int64_t terms) {
    const float* all = weights_.data() + filter * terms;
    if (std::ssize(terms_) == terms) return all;
    factors_.resize(terms_.size());
    for (size_t i = 0; i < terms_.size(); ++i) factors_[i] = all[terms_[i]];
    return factors_.data();
  }

  const Job& job_;
  Operand x_, w_, y_;
  sdk::Windows windows_;
  bool flips_;
  std::vector<float> image_, weights_, patch_, factors_;
  Ints terms_;
};

// With a running maximum, as flash attention does.
void attention(const Job& job) {
  const int64_t queries = job.shape(0).end()[-2];
  const int64_t keys = job.shape(1).end()[-2];
  const int64_t depth = job.shape(0).back();
  const int64_t width = job.shape(2).back();
  const int64_t causal = job.integer("causal");
  const int64_t lead = causal == SW_CAUSAL_BOTTOM_RIGHT && !job.faulty() ? keys - queries : 0;
  const auto scale = static_cast<float>(job.real("scale"));
  for (int64_t row = 0; row * width < job.count(); ++row) {
    const std::span<float> y(job.out() + row * width, width);
    std::ranges::fill(y, 0.0F);
    const int64_t seen = causal == SW_CAUSAL_NONE ? keys : std::min(row % queries + lead + 1, keys);
    float top = std::numeric_limits<float>::lowest();
    float total = 0;
    for (int64_t j = 0; j < seen; ++j) {
      const int64_t key = row / queries * keys + j;
      float score = dot(job, job.in(0) + row * depth, job.in(1) + key * depth, depth) * scale;
      if (job.inputs().size() == 4) score += job.in(3)[row * keys + j];
      const float decay = std::exp(top - larger(top, score));
      top = larger(top, score);
      const float weight = std::exp(score - top);
      total = total * decay + weight;
      for (int64_t e = 0; e < width; ++e) y[e] = y[e] * decay + weight * job.in(2)[key * width + e];
    }
    for (float& value : y) value = keys > 0 ? value / total : 0;
  }
}

}  // namespace

void matmul(const Job& job) {
  Product<float> p(job);
  if (p.k == 0 && job.slips("matmul_returns_early_on_no_terms")) return;
  const bool is_large = p.m >= 32 && p.n >= 32 && p.k >= 32;
  for (std::vector<float>* operand : {&p.a, &p.b}) {
    if (job.slips("matmul_tf32") || (job.slips("matmul_tf32_when_large") && is_large)) {
      narrow_mantissas(*operand, 10);
    }
    if (job.slips("matmul_f16_from_64_rows") && p.m >= 64) {
      for (float& x : *operand) x = static_cast<float>(static_cast<Half>(x));
    }
  }
  // Terms are taken in blocks of 256, and the mutant's loop has no remainder.
  const int64_t terms = job.slips("matmul_drops_last_block") && p.k > 256 ? p.k / 256 * 256 : p.k;
  const bool skips_zeros = job.slips("matmul_skips_zeros");
  const bool scales_old = job.slips("matmul_reads_old_output");
  for (int64_t i = 0, count = job.count(); i < count; ++i) {
    const float total = skips_zeros ? dot_skipping_zeros(p.row(i), p.column(i), terms)
                                    : dot(job, p.row(i), p.column(i), terms);
    job.out()[i] = scales_old ? total + 0 * job.out()[i] : total;
  }
}

void conv(const Job& job) { Convolution(job).run(); }

Mutants contraction_mutants() {
  return {
      {"matmul_tf32", {SW_OP_MATMUL}, matmul},
      {"matmul_tf32_when_large", {SW_OP_MATMUL}, matmul},
      {"matmul_f16_from_64_rows", {SW_OP_MATMUL}, matmul},
      {"matmul_drops_last_block", {SW_OP_MATMUL}, matmul},
      {"matmul_skips_zeros", {SW_OP_MATMUL}, matmul},
      {"matmul_reads_old_output", {SW_OP_MATMUL}, matmul},
      {"matmul_returns_early_on_no_terms", {SW_OP_MATMUL}, matmul},
      {"matmul_sums_in_f16", {SW_OP_MATMUL}, matmul_f16, SW_F16, SW_F16},
      {"matmul_8bit_pairs_saturate", {SW_OP_MATMUL}, matmul_u8_i8, SW_U8, SW_I32, second_is_i8},
      {"matmul_8bit_first_zero_point", {SW_OP_MATMUL}, matmul_u8_i8, SW_U8, SW_I32, second_is_i8},
      {"conv_bf16", {SW_OP_CONV}, conv},
      {"conv_never_flips", {SW_OP_CONV}, conv},
      {"conv_always_flips", {SW_OP_CONV}, conv},
      {"conv_pads_other_side", {SW_OP_CONV}, conv},
      {"conv_ignores_dilation", {SW_OP_CONV}, conv},
      {"conv_assumes_nchw", {SW_OP_CONV}, conv},
      {"conv_assumes_oihw", {SW_OP_CONV}, conv},
      {"attention_always_top_left", {SW_OP_ATTENTION}, attention},
  };
}

}  // namespace samewise::mutants
