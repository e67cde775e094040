#include "training/session.hpp"

#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <ranges>

namespace example {
namespace {

constexpr const char* flags_help = R"(
  --backends A,B  the order of placement; by default, every available backend
  --split N       share each batch among the first N backends, as in "cuda:0,cuda:1"
  --steps N       how many steps to train (100)
  --batch N       the samples in a step
  --small         a narrower network on smaller pictures, which trains in seconds
  --seed N        of the first weights, the data and the random draws (0)
  --threads N     by default, every core
  --f64           train in f64
  --load FILE     start from a checkpoint
  --save FILE     write a checkpoint, in the safetensors format
  --json FILE     write {"compile_seconds": S, "losses": [...]}
  --record FOLDER write the first weights and gradients, and each batch, into an existing folder
)";

constexpr option flags[] = {{"backends", 1, nullptr, 'b'}, {"split", 1, nullptr, 'p'},
                            {"steps", 1, nullptr, 'n'},    {"batch", 1, nullptr, 'a'},
                            {"small", 0, nullptr, 'm'},    {"seed", 1, nullptr, 'e'},
                            {"threads", 1, nullptr, 't'},  {"f64", 0, nullptr, 'd'},
                            {"load", 1, nullptr, 'l'},     {"save", 1, nullptr, 's'},
                            {"json", 1, nullptr, 'j'},     {"record", 1, nullptr, 'r'},
                            {"help", 0, nullptr, 'h'},     {}};

// Ends the program, when all that needs saying has been said.
struct Exit {
  int status;
};

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t whole_number(const char* flag, const std::string& text, int64_t low, int64_t high) {
  int64_t number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem == std::errc() && *end == 0 && number >= low && number <= high) return number;
  throw std::invalid_argument(std::string(flag) + " takes a whole number from " +
                              std::to_string(low) + " to " + std::to_string(high) + ", not \"" +
                              text + "\"");
}

// So that a mistyped path fails now, and not after hours of training.
void need_writable(const std::string& path) {
  if (path.empty()) return;
  std::error_code problem;
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (exists && S_ISDIR(status.st_mode)) problem = std::make_error_code(std::errc::is_a_directory);
  if (!exists && access(folder.c_str(), W_OK) != 0) problem = {errno, std::generic_category()};
  if (problem) throw std::runtime_error(path + ": cannot write it: " + problem.message());
}

std::string json_number(double number) {
  char text[32];
  return {text, std::to_chars(text, text + 32, number).ptr};
}

bool show_compiling(uint64_t done, uint64_t total) {
  std::fprintf(stderr, done < total ? "\rcompiling: part %lu of %lu" : "\r\033[K", done + 1, total);
  return true;
}

}  // namespace

Session::Session(const Program& program, int argc, char** argv) {
  std::string backends;
  options.split = 0;
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", flags, nullptr)) != -1;) {
    if (flag == 'h' || flag == '?') {
      std::fprintf(flag == 'h' ? stdout : stderr, "usage: %s [FLAG...]\n%s\n%s", argv[0],
                   program.about, flags_help);
      throw Exit{flag == 'h' ? 0 : 2};
    }
    if (optarg != nullptr && *optarg == 0) throw std::invalid_argument("a flag's value is empty");
    take_flag(flag, optarg != nullptr ? optarg : "", backends);
  }
  if (optind < argc) throw std::invalid_argument(std::string(argv[optind]) + " is no flag");
  if (batch == 0) batch = is_small ? program.small_batch : program.batch;
  need_writable(json_path_);
  need_writable(save_path_);
  weights = nn::Weights(seed_);
  random_state_ = seed_;
  if (!load_path_.empty()) weights.load(load_path_, {.allow_unused = program.has_several_models});
  if (isatty(STDERR_FILENO) != 0) options.progress = show_compiling;
  open_devices(backends, program.split);
  step_began_ = seconds_now();
}

void Session::take_flag(int flag, const std::string& value, std::string& backends) {
  switch (flag) {
    case 'b': backends = value; break;
    case 'p': options.split = whole_number("--split", value, 1, 1024); break;
    case 'n': steps = whole_number("--steps", value, 1, 1'000'000'000); break;
    case 'a': batch = whole_number("--batch", value, 1, 65536); break;
    case 'm': is_small = true; break;
    case 'e': seed_ = whole_number("--seed", value, 0, INT64_MAX); break;
    case 't': options.threads = whole_number("--threads", value, 1, 1024); break;
    case 'd': dtype = SW_F64; break;
    case 'l': load_path_ = value; break;
    case 's': save_path_ = value; break;
    case 'j': json_path_ = value; break;
    case 'r': record_folder_ = value; break;
  }
}

void Session::open_devices(const std::string& backends, int64_t most_split) {
  for (const auto name : std::views::split(backends, ',')) {
    options.devices.push_back(context.open(std::string(name.begin(), name.end())));
  }
  if (options.split == 0) {
    options.split = std::clamp<int64_t>(std::ssize(options.devices), 1, most_split);
  }
  if (backends.empty()) options.devices = nn::available_devices(context);
  std::string names;
  for (const sw::Device& device : options.devices)
    names += (names.empty() ? "" : ", ") + device.name();
  std::printf("Training on %s, with batches of %ld", names.c_str(), batch);
  std::printf(options.split > 1 ? " split %ld ways.\n" : ".\n", options.split);
  std::fflush(stdout);
}

void Session::prepare(const nn::Trainer& trainer, const sw::Tensors& inputs) {
  const double start = seconds_now();
  trainer.compile(inputs);
  const double spent = seconds_now() - start;
  compile_seconds_ += spent;
  if (losses_.empty()) std::printf("Compiled a step in %.2f s.\n", spent);
  std::fflush(stdout);
  if (!record_folder_.empty()) record(trainer, inputs);
}

void Session::record(const nn::Trainer& trainer, const sw::Tensors& inputs) {
  const auto path = [&](const std::string& name) {
    return record_folder_ + "/" + name + ".safetensors";
  };
  if (recorded_ == 0) weights.save_model(path("weights"));
  const std::string number = std::to_string(recorded_++);
  sw::TensorMap named;
  for (size_t i = 0; i < inputs.size(); ++i) named[std::to_string(i)] = inputs[i];
  sw::save_safetensors(path("batch-" + number), named);
  if (losses_.empty()) sw::save_safetensors(path("gradients-" + number), trainer.gradients(inputs));
}

void Session::report(const std::vector<Figure>& figures) {
  losses_.push_back(figures[0].value.to_doubles()[0]);
  std::printf("step %zu/%ld", losses_.size(), steps);
  for (const Figure& figure : figures) {
    std::printf("  %s %.4f", figure.name, figure.value.to_doubles()[0]);
  }
  std::printf("  (%.2f s)\n", seconds_now() - step_began_);
  std::fflush(stdout);
  step_began_ = seconds_now();
  if (std::isfinite(losses_.back())) return;
  std::fputs("error: the loss is no longer finite\n", stderr);
  throw Exit{1};
}

void Session::finish() const {
  if (!save_path_.empty()) weights.save(save_path_);
  if (json_path_.empty()) return;
  std::string text = "{\"compile_seconds\": " + json_number(compile_seconds_) + ", \"losses\": [";
  for (const double loss : losses_) text += (text.ends_with('[') ? "" : ", ") + json_number(loss);
  try {
    sw::write_atomically(json_path_, [&](const sw::Append& append) { append(text + "]}\n"); });
  } catch (const sw::Error& error) {
    throw std::runtime_error(json_path_ + ": " + error.what());
  }
}

// SplitMix64. The standard library's distributions differ between its vendors, so a seed would too.
double Session::random(double low, double high) {
  uint64_t z = random_state_ += 0x9E3779B97F4A7C15U;
  z = (z ^ z >> 30U) * 0xBF58476D1CE4E5B9U;
  z = (z ^ z >> 27U) * 0x94D049BB133111EBU;
  return low + (high - low) * (static_cast<double>((z ^ z >> 31U) >> 11U) * 0x1p-53);
}

int64_t Session::random_index(int64_t count) {
  return static_cast<int64_t>(random(0, static_cast<double>(count)));
}

int run(int argc, char** argv, const Program& program, void (*train)(Session&)) try {
  Session session(program, argc, argv);
  train(session);
  session.finish();
  return 0;
} catch (const Exit& exit) {
  return exit.status;
} catch (const std::bad_alloc&) {
  std::fputs("error: out of memory for the data; try a smaller --batch\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}

}  // namespace example
