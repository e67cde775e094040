// Builds and judges cases ahead of the subjects, which mostly leave a core idle.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "conformance/cases/recipe.hpp"
#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

struct PreparedCase {
  std::optional<Case> c;  // None for a variant that is no valid model.
  std::optional<Expectation> expectation = {};
};

class CaseQueue {
 public:
  // With a judge on one thread it starts no other, and prepares nothing.
  CaseQueue(const Judge& judge, const Recipes& recipes, uint64_t seed);

  // For each recipe in turn. Nothing if it is left to the caller, as a sweep or a huge case is.
  std::optional<PreparedCase> next();

 private:
  void prepare_all(const Judge& judge, const Recipes& recipes, uint64_t seed,
                   const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::optional<PreparedCase>> ready_;
  int64_t elements_ = 0;  // In the sources of `ready_`.
  std::jthread thread_;
};

}  // namespace samewise::conformance
