// Random numbers, as a pure function of a key, a counter and an index.
#include <array>
#include <cmath>
#include <numbers>

#include "call.hpp"

namespace samewise::reference {
namespace {

using Block = std::array<uint32_t, 4>;

Block philox_4x32_10(Block x, std::array<uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const uint64_t p = uint64_t{0xD2511F53} * x[0];
    const uint64_t q = uint64_t{0xCD9E8D57} * x[2];
    x = {static_cast<uint32_t>(q >> 32) ^ x[1] ^ key[0], static_cast<uint32_t>(q),
         static_cast<uint32_t>(p >> 32) ^ x[3] ^ key[1], static_cast<uint32_t>(p)};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return x;
}

// The sequence of a node whose last two operands are the key and the counter. For one thread.
class Sequence {
 public:
  explicit Sequence(const Call& call)
      : key_(sdk::origin<const uint32_t>(call.in(call.inputs().size() - 2))),
        counter_(sdk::origin<const uint32_t>(call.in(call.inputs().size() - 1))) {}

  uint32_t word(int64_t j) {
    if (j / 4 != held_index_) {
      held_index_ = j / 4;
      Block counter{};
      uint64_t carry = held_index_;
      for (int i = 0; i < 4; ++i) {
        carry += counter_[i];
        counter[i] = static_cast<uint32_t>(carry);
        carry >>= 32;
      }
      held_ = philox_4x32_10(counter, {key_[0], key_[1]});
    }
    return held_[j % 4];
  }

  double uniform(sw_dtype dtype, int64_t j) {
    switch (dtype) {
      case SW_BF16: return (word(j) >> 24) * 0x1p-8;
      case SW_F16: return (word(j) >> 21) * 0x1p-11;
      case SW_F32: return (word(j) >> 8) * 0x1p-24;
      default: return word(2 * j) * 0x1p-32 + (word(2 * j + 1) >> 11) * 0x1p-53;
    }
  }

 private:
  const uint32_t* key_;
  const uint32_t* counter_;
  int64_t held_index_ = -1;
  Block held_{};
};

// y[i] = draw(sequence, j, i), where j is the element's place in the sequence.
template <class Real, class Draw>
void draw_each(const Call& call, const Draw& draw) {
  const int64_t offset = call.integer("offset");
  const Elements<Real> y(call.out());
  call.split(sdk::element_count(call.out()), 4, [&](int64_t begin, int64_t end, int64_t) {
    Sequence sequence(call);
    for (int64_t i = begin; i < end; ++i) y.store(i, draw(sequence, offset + i, i));
  });
}

void random_bits(const Call& call) {
  draw_each<double>(call, [](Sequence& sequence, int64_t j, int64_t) { return sequence.word(j); });
}

void uniform(const Call& call) {
  const sw_dtype dtype = call.out().dtype;
  draw_each<double>(
      call, [=](Sequence& sequence, int64_t j, int64_t) { return sequence.uniform(dtype, j); });
}

void normal(const Call& call) {
  const sw_dtype source = call.out().dtype == SW_F64 ? SW_F64 : SW_F32;
  with_wider_float(source, [&]<class Real>(Real) {
    draw_each<Real>(call, [=](Sequence& sequence, int64_t j, int64_t) {
      const Real u = sequence.uniform(source, 2 * j);
      const Real v = sequence.uniform(source, 2 * j + 1);
      return std::sqrt(-2 * std::log(1 - u)) * std::cos(2 * std::numbers::pi_v<Real> * v);
    });
  });
}

void dropout(const Call& call) {
  const double threshold = rounded_to(SW_F32, call.real("rate"));
  const double scale = rounded_to(call.in().dtype, 1 / (1 - call.real("rate")));
  const Elements<double> x(call.in());
  auto* kept = sdk::origin<bool>(call.out(1));
  draw_each<double>(call, [&](Sequence& sequence, int64_t j, int64_t i) {
    kept[i] = sequence.uniform(SW_F32, j) >= threshold;
    return kept[i] ? x[i] * scale : 0;
  });
}

}  // namespace

Kernels random_kernels() {
  return {{SW_OP_RANDOM_BITS, random_bits},
          {SW_OP_UNIFORM, uniform},
          {SW_OP_NORMAL, normal},
          {SW_OP_DROPOUT, dropout}};
}

}  // namespace samewise::reference
