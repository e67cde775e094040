#include "conformance/driver/case_queue.hpp"

#include "conformance/causes/edits.hpp"

namespace samewise::conformance {
namespace {

constexpr size_t most_waiting_cases = 2048;
constexpr int64_t most_waiting_elements = 2 << 20;
// The bounds of a larger case are worked out on every core, and only if a subject takes it.
constexpr int64_t most_judged_elements = 1 << 16;

int64_t elements_of(const std::optional<PreparedCase>& prepared) {
  return prepared && prepared->c ? size_of(*prepared->c) : 0;
}

std::optional<PreparedCase> prepare(const Judge& judge, const Recipe& recipe, uint64_t seed) {
  if (recipe.parts != 1 || recipe.level == Level::exhaustive) return std::nullopt;
  try {
    PreparedCase prepared{recipe.build_if_valid(seed)};
    if (prepared.c && size_of(*prepared.c) <= most_judged_elements)
      prepared.expectation = judge.expect(*prepared.c);
    return prepared;
  } catch (const std::exception&) {
    return std::nullopt;  // The caller meets it again, on a thread that can report it.
  }
}

}  // namespace

CaseQueue::CaseQueue(const Judge& judge, const Recipes& recipes, uint64_t seed) {
  if (judge.threads() == 1) return;
  thread_ =
      std::jthread([this, own = judge.on_one_thread(), &recipes,
                    seed](const std::stop_token& stop) { prepare_all(own, recipes, seed, stop); });
}

void CaseQueue::prepare_all(const Judge& judge, const Recipes& recipes, uint64_t seed,
                            const std::stop_token& stop) {
  const auto has_room = [&] {
    return ready_.size() < most_waiting_cases && elements_ < most_waiting_elements;
  };
  for (const Recipe& recipe : recipes) {
    std::optional<PreparedCase> prepared = prepare(judge, recipe, seed);
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, has_room);
    if (stop.stop_requested()) return;
    elements_ += elements_of(prepared);
    ready_.push_back(std::move(prepared));
    changed_.notify_all();
  }
}

std::optional<PreparedCase> CaseQueue::next() {
  if (!thread_.joinable()) return std::nullopt;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !ready_.empty(); });
  std::optional<PreparedCase> prepared = std::move(ready_.front());
  ready_.pop_front();
  elements_ -= elements_of(prepared);
  changed_.notify_all();
  return prepared;
}

}  // namespace samewise::conformance
