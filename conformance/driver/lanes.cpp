#include "conformance/driver/lanes.hpp"

#include <future>

#include "conformance/driver/interruption.hpp"
#include "conformance/driver/shards.hpp"
#include "conformance/subjects/runners/runner.hpp"

namespace samewise::conformance {

uint32_t lane_count(const Request& request, const Recipes& recipes) {
  constexpr size_t least_cases = 1000;  // Fewer do not pay for the start of another worker.
  constexpr uint32_t most_lanes = 4;
  const auto can_be_copied = [](const std::string& entry) {
    if (!names_runner(entry)) return false;
    const RunnerName name = RunnerName::parse(entry);
    return !name.runner.ends_with(".py") &&
           std::ranges::none_of(name.options, [](const auto& option) {
             return option.first == "provider" || option.first == "library" ||
                    option.first == "device";
           });
  };
  // Several copies of the largest cases may not fit in memory.
  const auto is_huge = [](const Recipe& recipe) { return recipe.level == Level::exhaustive; };
  if (request.backends.empty() || !std::ranges::all_of(request.backends, can_be_copied) ||
      recipes.size() < least_cases || std::ranges::any_of(recipes, is_huge)) {
    return 1;
  }
  uint32_t threads = request.options.threads;
  if (threads == 0) check(sw_default_threads(&threads));
  return std::min(threads, most_lanes);
}

void run_in_lanes(const Context& context, const Request& request, const Judge& judge,
                  Subjects& subjects, const Recipes& recipes, Report& report, const SuiteRun& run) {
  const uint32_t count = lane_count(request, recipes);
  if (count == 1) return run(judge, subjects, recipes, report, request.progress);
  std::stop_source stop;
  const auto run_lane = [&](uint32_t index, Report own) {
    const InterruptionWatch watch([&] {
      return stop.stop_requested() || (request.is_interrupted && request.is_interrupted());
    });
    try {
      Subjects copies = open_subjects(context, request);
      run(judge.on_one_thread(), copies, shard_of(recipes, {index, count}), own, {});
    } catch (const Interrupted&) {
      own.interrupted = true;
    }
    return own;
  };
  std::vector<std::future<Report>> lanes;
  try {
    for (uint32_t index = 2; index <= count; ++index)
      lanes.push_back(std::async(std::launch::async, run_lane, index, report));
    run(judge.on_one_thread(), subjects, shard_of(recipes, {1, count}), report, request.progress);
    for (std::future<Report>& lane : lanes) {
      // Python sees a signal on this thread alone.
      while (lane.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
        if (is_interrupted()) stop.request_stop();
      }
      add_shard(report, lane.get(), recipes);
    }
  } catch (...) {
    stop.request_stop();  // The futures wait for their lanes.
    throw;
  }
}

}  // namespace samewise::conformance
