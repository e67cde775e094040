// samewise conform
#include "conformance/driver/shards.hpp"
#include "reporting.hpp"

namespace samewise::cli {

int conform_command(const Options& options) {
  const conformance::Selection selection{conformance::level_named(options.level), options.ops,
                                         options.case_id};
  std::optional<conformance::Shard> shard;
  if (!options.shard.empty()) shard = conformance::shard_named(options.shard);
  if (options.list) {
    for (const conformance::Recipe& recipe :
         shard_of(select_recipes(selection), shard.value_or(conformance::Shard()))) {
      print_line(recipe.id);
    }
    return exit_success;
  }

  ProgressBar bar("conform");
  const auto report = conform(Context(), start_request(options, bar), selection, shard);
  bar.clear();
  return write_reports(report, options);
}

}  // namespace samewise::cli
