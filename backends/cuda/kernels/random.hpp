// Philox 4x32-10.
#pragma once

#include "kernels/arguments.hpp"

namespace samewise::cuda {

SW_KERNEL_CODE void run_item(const RandomArguments& task, int64_t item) {
  const auto* key = reinterpret_cast<const uint32_t*>(task.launch.operands[0]);
  const auto* counter = reinterpret_cast<const uint32_t*>(task.launch.operands[1]);
  uint32_t x[4];
  auto carry = static_cast<uint64_t>(task.offset / 4 + item);
  for (int i = 0; i < 4; ++i) {
    carry += counter[i];
    x[i] = static_cast<uint32_t>(carry);
    carry >>= 32U;
  }
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
    x[0] = static_cast<uint32_t>(second >> 32U) ^ x[1] ^ (key[0] + round * 0x9E3779B9U);
    x[1] = static_cast<uint32_t>(second);
    x[2] = static_cast<uint32_t>(first >> 32U) ^ x[3] ^ (key[1] + round * 0xBB67AE85U);
    x[3] = static_cast<uint32_t>(first);
  }
  for (int i = 0; i < 4; ++i) {
    const int64_t at = item * 4 + i - task.offset % 4;
    if (at >= 0 && at < task.count) reinterpret_cast<uint32_t*>(task.launch.operands[2])[at] = x[i];
  }
}

}  // namespace samewise::cuda
