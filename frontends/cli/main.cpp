// The command line. This is the one file that includes CLI11.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <samewise/cpp/error.hpp>

#include "commands.hpp"
#include "conformance/driver/samples.hpp"
#include "report_paths.hpp"
#include "signals.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

using Texts = std::vector<std::string>;

constexpr uint32_t most_threads = 4096;

// CLI11 alone would wrap a negative number around, and read a leading 0 as octal.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  return problem == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

template <class Number>
Number parse_integer(const std::string& flag, const std::string& text, Number least, Number most) {
  const std::optional<Number> number = parse_number<Number>(text);
  if (number && *number >= least && *number <= most) return *number;
  throw CLI::ValidationError(
      flag, fmt::format("\"{}\" is not a whole number from {} to {}", text, least, most));
}

template <class Number>
void add_integer(CLI::App& command, const std::string& flag, Number& target,
                 const std::string& help, Number least = 0,
                 Number most = std::numeric_limits<Number>::max()) {
  const auto store = [=, &target](const std::string& text) {
    target = parse_integer(flag, text, least, most);
  };
  command.add_option_function<std::string>(flag, store, help)->type_name("N");
}

// A flag that may be repeated, and takes one argument each time so that MODEL may follow it.
CLI::Option* add_repeated(CLI::App& command, const std::string& flag, const std::string& form,
                          const std::string& help,
                          const std::function<void(const std::string&)>& take) {
  const auto take_all = [take](const Texts& texts) { std::ranges::for_each(texts, take); };
  return command.add_option_function<Texts>(flag, take_all, help)
      ->option_text(form)
      ->allow_extra_args(false);
}

void add_list(CLI::App& command, const std::string& flag, Texts& target, const std::string& help) {
  add_repeated(command, flag, "A,B", help, [flag, &target](const std::string& name) {
    if (name.empty()) throw CLI::ValidationError(flag, "a name is empty");
    target.push_back(name);
  })->delimiter(',');
}

// A shell variable that is not set must not switch an argument off.
std::string refuse_empty(const std::string& text) { return text.empty() ? "it is empty" : ""; }

void add_file(CLI::App& command, const std::string& flag, std::string& target,
              const std::string& help) {
  command.add_option(flag, target, help)->type_name("FILE");
}

void add_execution_flags(CLI::App& command, Options& options) {
  add_integer(command, "--threads", options.threads,
              "Threads to use; by default one for each core, within a container's CPU quota", 1U,
              most_threads);
  const auto allow = [&options](const std::string& name) {
    try {
      options.allow |= conformance::allow_named(name);
    } catch (const Error& error) {
      throw CLI::ValidationError("--allow", std::string(error.message()));
    }
  };
  add_repeated(command, "--allow", "MODE,...",
               "Looser modes to permit: tf32, bf16, transforms, nondeterministic, int8", allow)
      ->delimiter(',');
  add_integer(command, "--seed", options.seed, "The seed of made-up inputs; by default 0");
}

void add_input_flags(CLI::App& command, Options& options) {
  add_repeated(command, "--input", "[NAME=]FILE",
               "An input as .npy or ONNX .pb, several by name as .npz, or a folder of such files",
               [&options](const std::string& text) { options.inputs.push_back(text); });
  add_repeated(command, "--dim", "NAME=N", "The size of a named dimension of made-up inputs",
               [&options](const std::string& text) {
                 const size_t equals = text.rfind('=');
                 if (equals == text.npos) {
                   throw CLI::ValidationError("--dim", "\"" + text + "\" is not NAME=N");
                 }
                 options.dims[text.substr(0, equals)] =
                     parse_integer<int64_t>("--dim", text.substr(equals + 1), 0, INT64_MAX);
               });
}

void add_model_flags(CLI::App& command, Options& options) {
  command.add_option("MODEL", options.model, "An ONNX file")->required()->type_name("");
  add_input_flags(command, options);
  add_execution_flags(command, options);
}

void add_report_flags(CLI::App& command, Options& options) {
  command.add_flag("--strict", options.strict, "Fail on an `open` verdict too");
  command.add_flag("--all", options.all, "Print every finding in full, and not only one screen");
  add_file(command, "--json", options.json, "Also write the report as JSON");
  add_file(command, "--junit", options.junit, "Also write it as JUnit XML");
  add_file(command, "--html", options.html, "Also write it as one self-contained page");
  add_file(command, "--baseline", options.baseline,
           "An earlier JSON report; only findings that it lacks fail the run");
}

// `range` completes the error "... is not".
CLI::Option* add_real(CLI::App& command, const std::string& flag, std::optional<double>& target,
                      const std::string& help, bool (*is_allowed)(double), const char* range) {
  const auto store = [=, &target](const std::string& text) {
    target = parse_number<double>(text);
    if (!target || !is_allowed(*target))
      throw CLI::ValidationError(flag, '"' + text + "\" is not " + range);
  };
  return command.add_option_function<std::string>(flag, store, help);
}

void add_timeout(CLI::App& command, Options& options, const std::string& help) {
  const auto is_allowed = [](double seconds) { return seconds > 0 && seconds <= 1e6; };
  add_real(command, "--timeout", options.timeout, help, is_allowed, "above 0 and at most 1000000")
      ->type_name("SECONDS");
}

void add_tolerance(CLI::App& command, Options& options) {
  const auto is_allowed = [](double tolerance) {
    return tolerance >= 0 && std::isfinite(tolerance);
  };
  add_real(command, "--tolerance", options.tolerance,
           "The largest error allowed, over an output's largest value; then only the outputs "
           "decide. By default 1e-3, or 5e-2 for a 16-bit or quantised model",
           is_allowed, "a finite number from 0 up")
      ->type_name("X");
}

void add_subject_flags(CLI::App& command, Options& options) {
  add_list(command, "--backends", options.backends,
           "Plugins, or runners such as onnxruntime:level=basic; by default every plugin");
  add_timeout(command, options, "The time after which one case has hung; by default 20");
  add_report_flags(command, options);
  command
      .add_option("--repro", options.repro, "Write each finding as a small ONNX file with inputs")
      ->type_name("DIR");
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("samewise ") + sw_version());
    app_.require_subcommand(0, 1);
    app_.footer(
        "Exit status: 0 for success; 1 for drift, an error, a crash or a hang in a backend, "
        "outputs that differ, or a model that overflows; 2 for bad input or usage, a backend that "
        "is unavailable, or a run that could not be compared.");
    add_conform();
    add_diff();
    add_merge();
    add_findings();
    add_listings();
    add_model_commands();
    add_command("new", new_command, "Write a plugin project that builds and conforms", "mine")
        .add_option("NAME", options_.project, "The backend's name, and the folder to write")
        ->required()
        ->type_name("");
  }

  int run(int count, char** arguments) {
    try {
      app_.parse(count, arguments);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const auto chosen = app_.get_subcommands();
      print_error(printable(error.what()));
      print_note("See `samewise " + (chosen.empty() ? "" : chosen[0]->get_name() + " ") +
                 "--help`.");
      return exit_bad_input;
    }
    if (chosen_ != nullptr) {
      check_output_paths(options_);
      return chosen_(options_);
    }
    std::cerr << app_.help();
    return exit_bad_input;
  }

 private:
  using Command = int (*)(const Options&);

  CLI::App& add_command(const std::string& name, Command command, const std::string& summary,
                        const std::string& example) {
    return *app_.add_subcommand(name, summary)
                ->footer("Example: samewise " + name + " " + example)
                ->callback([this, command] { chosen_ = command; });
  }

  void add_conform() {
    CLI::App& conform =
        add_command("conform", conform_command,
                    "Judge backends against the semantics, and name the cause of each drift",
                    "--backends legacy --ops round");
    add_subject_flags(conform, options_);
    add_list(conform, "--ops", options_.ops,
             "Only these ops, ours or ONNX's; or families, such as `fusion`, `onnx` and `pattern`");
    conform.add_option("--case", options_.case_id, "Only this case, or those whose ids start so")
        ->type_name("ID");
    conform.add_option("--level", options_.level, "How many cases; by default quick")
        ->check(CLI::IsMember({"quick", "full", "exhaustive"}))
        ->option_text("quick|full|exhaustive");
    conform.add_option("--shard", options_.shard, "Only share I of N, from 1; `merge` joins them")
        ->check(refuse_empty)
        ->option_text("I/N");
    conform.add_flag("--list", options_.list, "Print the ids of the cases, and run nothing");
    add_execution_flags(conform, options_);
  }

  void add_diff() {
    CLI::App& diff = add_command(
        "diff", diff_command,
        "Find where and why backends disagree on a model, or a converted model is off",
        "model.onnx --backends onednn,onnxruntime --repro repros\n"
        "Example: samewise diff model.onnx int8.onnx --input samples/ --fix fixed.onnx");
    add_subject_flags(diff, options_);
    add_tolerance(diff, options_);
    diff.add_flag("--include-data", options_.include_data,
                  "Let reports and repros hold your inputs and weights, not made-up ones");
    add_model_flags(diff, options_);
    diff.get_option("--input")->description(
        "An input as .npy or ONNX .pb, several by name as .npz, or a folder of such files. Each "
        "time that an input is given again is a further sample");
    add_integer(diff, "--samples", options_.samples,
                "Make up the inputs this many times, each with the next seed", 1U,
                conformance::most_made_up_samples);
    diff.add_option("CONVERTED", options_.converted,
                    "A conversion of MODEL, to hold against it. Backends are then judged on this "
                    "one, and only if --backends names them")
        ->check(refuse_empty)
        ->type_name("");
    diff.add_option("--fix", options_.fix,
                    "Write CONVERTED with as few regions as possible put back to MODEL's, so that "
                    "the outputs agree")
        ->check(refuse_empty)
        ->needs("CONVERTED")
        ->type_name("FILE");
  }

  void add_merge() {
    CLI::App& merge = add_command("merge", merge_command, "Join reports from shards or machines",
                                  "shard-*.json --json report.json");
    merge.add_option("REPORT", options_.reports, "JSON reports of `conform`")
        ->required()
        ->type_name("");
    add_report_flags(merge, options_);
  }

  void add_findings() {
    add_command("findings", findings_command, "Print the confirmed faults of reports as Markdown",
                "onnxruntime.json openvino.json > findings.md")
        .add_option("REPORT", options_.reports, "JSON reports of `conform`")
        ->required()
        ->type_name("");
  }

  void add_listings() {
    CLI::App& backends =
        add_command("backends", backends_command,
                    "List each backend: its version and devices, or why it is unavailable",
                    "--backends ./libsamewise_mine.so");
    add_list(backends, "--backends", options_.backends, "Only these plugins or runners");
    add_timeout(backends, options_, "The time after which loading one has hung; by default 10");
    add_file(backends, "--json", options_.json, "Also write the list as JSON");

    CLI::App& ops = add_command("ops", ops_command,
                                "List the ops and who supports them, or describe one", "round");
    ops.add_option("NAME", options_.op,
                   "The op to describe; or an ONNX file, for the primitives that it lacks")
        ->type_name("");
    add_list(ops, "--backends", options_.backends,
             "The backends to ask, and to say what to write next for; by default all");
    add_input_flags(ops, options_);
    ops.add_flag("--markdown", options_.markdown, "Print the whole op reference as Markdown")
        ->excludes("NAME");

    CLI::App& causes =
        add_command("causes", causes_command,
                    "List the causes that a finding can have, or describe one", "nan-dropped");
    causes.add_option("ID", options_.cause, "The cause to describe")->type_name("");
    causes.add_flag("--markdown", options_.markdown, "Print the whole list as Markdown")
        ->excludes("ID");
  }

  CLI::App& add_model_command(const std::string& name, Command command, const std::string& summary,
                              const std::string& example) {
    CLI::App& added = add_command(name, command, summary, example);
    add_list(added, "--backends", options_.backends,
             "Names or plugin paths, in the order of placement; by default all, by priority");
    add_model_flags(added, options_);
    return added;
  }

  void add_model_commands() {
    CLI::App& run = add_model_command("run", run_command, "Run a model on the given inputs",
                                      "model.onnx --input image=cat.npy --output logits.npz");
    add_file(run, "--output", options_.output,
             "Write the outputs as .npz; one also as .npy or .pb");

    add_model_command("explain", explain_command, "Show which backend runs each node, and why",
                      "model.onnx --backends onednn,reference");

    CLI::App& bench = add_model_command("bench", bench_command, "Time a model",
                                        "model.onnx --backends onednn --dim batch=16");
    add_integer(bench, "--runs", options_.runs,
                "The number of timed runs; by default as many as fit in two seconds", 1U);
    bench.add_flag("--profile", options_.profile, "Also time each kernel, against its roofline");
    add_file(bench, "--trace", options_.trace, "Write one run's kernels as a trace for Perfetto");
    add_file(bench, "--json", options_.json, "Also write the figures as JSON");
  }

  CLI::App app_{"Samewise makes a tensor graph mean the same on every backend, and proves it.",
                "samewise"};
  Options options_;
  Command chosen_ = nullptr;
};

}  // namespace
}  // namespace samewise::cli

int main(int count, char** arguments) {
  using namespace samewise::cli;
  prepare_process();
  try {
    const int status = CommandLine().run(count, arguments);
    finish_output();
    return status;
  } catch (const samewise::Error& error) {
    print_error(error.message());
    const bool is_fault = error.status() == SW_BACKEND_ERROR || error.status() == SW_INTERNAL_ERROR;
    return is_fault ? exit_fault : exit_bad_input;
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return exit_bad_input;
}
