// samewise ops
#include <samewise/cpp/executable.hpp>

#include "commands.hpp"
#include "op_reference.hpp"
#include "terminal.hpp"

namespace samewise::cli {

int ops_command(const Options& options) {
  if (options.markdown) return print_line(op_reference_markdown()), exit_success;
  if (options.op.empty()) {
    std::vector<Row> rows = {{"OP", "GROUP", "ACCURACY"}};
    for (const sw_op_info* op : ops_by_group())
      rows.push_back({op->name, op->group, accuracy_name(*op)});
    print_table(rows);
    return exit_success;
  }
  const sw_op_info* op = sw_op_by_name(options.op.c_str());
  if (op == nullptr) {
    throw Error(SW_INVALID_ARGUMENT,
                "there is no op \"" + options.op + "\"; `samewise ops` lists them");
  }
  print_line(describe_op(*op));
  return exit_success;
}

}  // namespace samewise::cli
