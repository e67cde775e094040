// samewise causes
#include "commands.hpp"
#include "conformance/reports/writers.hpp"
#include "terminal.hpp"

namespace samewise::cli {

int causes_command(const Options& options) {
  if (options.markdown) {
    const std::string page = conformance::causes_markdown();
    print_line(std::string_view(page).substr(0, page.size() - 1));
    return exit_success;
  }
  std::vector<Row> rows;
  for (const auto& [family, id, meaning] : conformance::listed_causes()) {
    if (options.cause.empty() ? !id.empty() : id == options.cause)
      rows.push_back({std::string(id), meaning});
  }
  if (rows.empty()) {
    throw Error(SW_INVALID_ARGUMENT,
                "there is no cause \"" + options.cause + "\"; `samewise causes` lists them");
  }
  print_table(rows);
  return exit_success;
}

}  // namespace samewise::cli
