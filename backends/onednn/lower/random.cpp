// random_bits: Philox 4x32-10.
#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

constexpr int64_t blocks_at_once = 64;

// Writes the four words of each of `count` blocks, from `counter + first` on. Each word has an
// array of its own, so that the compiler vectorises the rounds.
void philox(const uint32_t* key, const uint32_t* counter, uint64_t first, int64_t count,
            uint32_t* out) {
  std::array<std::array<uint32_t, blocks_at_once>, 4> words;
  for (int64_t i = 0; i < count; ++i) {
    uint64_t carry = first + i;
    for (int word = 0; word < 4; ++word) {
      carry += counter[word];
      words[word][i] = static_cast<uint32_t>(carry);
      carry >>= 32;
    }
  }
  for (uint32_t round = 0; round < 10; ++round) {
    const uint32_t low_key = key[0] + round * 0x9E3779B9U;
    const uint32_t high_key = key[1] + round * 0xBB67AE85U;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t low = uint64_t{0xD2511F53U} * words[0][i];
      const uint64_t high = uint64_t{0xCD9E8D57U} * words[2][i];
      words[0][i] = static_cast<uint32_t>(high >> 32) ^ words[1][i] ^ low_key;
      words[1][i] = static_cast<uint32_t>(high);
      words[2][i] = static_cast<uint32_t>(low >> 32) ^ words[3][i] ^ high_key;
      words[3][i] = static_cast<uint32_t>(low);
    }
  }
  for (int64_t i = 0; i < 4 * count; ++i) out[i] = words[i % 4][i / 4];
}

}  // namespace

View lower_random_bits(Plan& plan, const Node& node, const Views& in) {
  const View key = plan.dense(in[0]);
  const View counter = plan.dense(in[1]);
  const int64_t offset = node.integer("offset");
  const int64_t count = sdk::element_count(node.output());
  const int64_t blocks = divide_up(offset % 4 + count, 4);
  const View words = plan.allocate(SW_U32, {4 * blocks});
  const auto run = [=](const RunContext& ctx) {
    ctx.for_each(
        divide_up(blocks, blocks_at_once), 32 * blocks_at_once, [&](int64_t item, uint32_t) {
          const int64_t first = item * blocks_at_once;
          philox(ctx.at<uint32_t>(key), ctx.at<uint32_t>(counter), offset / 4 + first,
                 std::min(blocks_at_once, blocks - first), ctx.at<uint32_t>(words) + 4 * first);
        });
  };
  plan.add({.name = "random_bits", .reads = {key, counter}, .writes = {words}, .run = run});
  return plan.reshape(words.narrowed(0, offset % 4, count), result_shape(node));
}

}  // namespace samewise::onednn
