// samewise conform
#include "conformance/suite.hpp"
#include "judging.hpp"
#include "terminal.hpp"

namespace samewise::cli {

int conform_command(const Options& options) {
  using conformance::Level;
  const Level level = options.level == "quick"  ? Level::quick
                      : options.level == "full" ? Level::full
                                                : Level::exhaustive;
  const conformance::Recipes recipes =
      conformance::select_recipes({level, options.ops, options.case_id});
  if (options.list) {
    for (const conformance::Recipe& recipe : recipes) print_line(recipe.id);
    return exit_success;
  }

  Reporter reporter(options);
  reporter.report.level = level;
  const Context context;
  const Subjects subjects = open_subjects(context, options);
  const conformance::Judge judge(context, options.allow, options.threads);
  ProgressBar bar("conform");
  conformance::run_suite(judge, subjects, recipes, reporter.report, bar.callback());
  bar.clear();
  return reporter.finish();
}

}  // namespace samewise::cli
