// The tests of the onnx Python package. node_exceptions.txt lists those that do not pass.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <samewise/onnx/files.hpp>
#include <samewise/onnx/session.hpp>
#include <set>
#include <sstream>

namespace samewise::onnx {
namespace {

namespace fs = std::filesystem;

struct Outcome {
  std::string kind;  // "passes", "refused", "error", or a kind of difference as the list has them.
  std::string detail = {};
};

// By "folder/test".
std::map<std::string, std::string> listed_exceptions() {
  std::ifstream file(ONNX_NODE_EXCEPTIONS);
  REQUIRE(file.is_open());
  std::map<std::string, std::string> kinds;
  std::string kind;
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line[0] == '#') continue;
    std::istringstream words(line);
    if (line[0] != ' ') {
      std::getline(words, kind, ':');
      continue;
    }
    for (std::string name; words >> name;) kinds[name] = kind;
  }
  return kinds;
}

Tensors read_numbered(const fs::path& test, const std::string& prefix, size_t count) {
  Tensors tensors;
  for (size_t i = 0; i < count; ++i) {
    const fs::path file = test / "test_data_set_0" / (prefix + std::to_string(i) + ".pb");
    tensors.push_back(read_tensors(file)[0].tensor);
  }
  return tensors;
}

// That of ONNX's own runner, unless the test has its own.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;

  explicit Tolerance(const fs::path& test) {
    if (std::ifstream file{test / "tolerance.txt"}) file >> relative >> absolute;
  }
};

// ONNX's runner allows bf16 two steps. A miss that is within the rounding of the largest
// element in f32 is told from a wrong value.
Outcome compare_tensors(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  if (got.dtype() != expected.dtype() || got.shape() != expected.shape()) {
    return {"error", "got " + dtype_name(got.dtype()) + " " + shape_text(got.shape())};
  }
  if (!is_float(got.dtype())) {
    const bool same =
        got.count() == 0 || std::memcmp(got.plain().data(), expected.data(), got.bytes()) == 0;
    return {same ? "passes" : "differs"};
  }
  const double relative = std::max(got.dtype() == SW_BF16 ? 0x1p-6 : 0, tolerance.relative);
  const std::vector<double> ours = got.to_doubles();
  const std::vector<double> theirs = expected.to_doubles();
  Outcome outcome{"passes"};
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    const double distance = std::isfinite(theirs[i]) ? std::abs(ours[i] - theirs[i]) : NAN;
    if (distance <= tolerance.absolute + relative * std::abs(theirs[i])) continue;
    std::ostringstream detail;
    detail << "element " << i << " is " << ours[i] << ", expected " << theirs[i];
    if (!(distance <= 0x1p-24 * std::ranges::max(theirs))) {
      return {"differs", detail.str()};
    }
    outcome = {"rounding", detail.str()};
  }
  return outcome;
}

bool has_only_our_types(const Model& model) {
  const auto is_ours = [](const Port& port) {
    return port.dtype != 0 && port.foreign_type.empty() && port.strings.empty();
  };
  return std::ranges::all_of(model.inputs(), is_ours) &&
         std::ranges::all_of(model.outputs(), is_ours);
}

Outcome run_node_test(const fs::path& test, const Model& model, const Context& context,
                      const CompileOptions& options) {
  static const Stream stream(1);
  try {
    const Tensors got = Session(context, model, options)
                            .run(stream, read_numbered(test, "input_", model.inputs().size()));
    const Tensors expected = read_numbered(test, "output_", model.outputs().size());
    if (got.size() != expected.size()) return {"error", "another count of outputs"};
    Outcome worst{"passes"};
    for (size_t i = 0; i < got.size(); ++i) {
      const Outcome outcome = compare_tensors(got[i], expected[i], Tolerance(test));
      if (outcome.kind == "rounding") worst = outcome;
      if (outcome.kind != "rounding" && outcome.kind != "passes") return outcome;
    }
    return worst;
  } catch (const Error& error) {
    return {error.status() == SW_DECLINED ? "refused" : "error", error.what()};
  }
}

void check_folder(const std::string& folder, const Names& backends, double least_share) {
  const Context context;
  CompileOptions options;
  for (const std::string& name : backends) options.devices.push_back(context.open(name));
  std::map<std::string, std::string> listed = listed_exceptions();
  std::erase_if(listed, [&](const auto& entry) { return !entry.first.starts_with(folder + "/"); });
  int counted = 0;
  int passed = 0;
  for (const fs::path& test : fs::directory_iterator(fs::path(ONNX_TEST_DATA) / folder)) {
    const std::string name = folder + "/" + test.filename().string();
    INFO(name << " on " << backends[0]);
    const Model model = Model::load(test / "model.onnx");
    if (!has_only_our_types(model)) continue;
    const Outcome outcome = run_node_test(test, model, context, options);
    const auto entry = listed.extract(name);
    INFO(outcome.detail);
    if (entry && entry.mapped() == "random") {
      CHECK((outcome.kind == "differs" || outcome.kind == "passes"));
      continue;
    }
    CHECK(outcome.kind == (entry ? entry.mapped() : "passes"));
    ++counted;
    passed += outcome.kind == "passes";
  }
  for (const auto& [name, kind] : listed) FAIL_CHECK(name << " is listed, but did not run");
  std::cout << folder << " on " << backends[0] << ": " << passed << " of " << counted << " pass\n";
  CHECK(passed > 0);
  CHECK(passed >= least_share * counted);
}

void check_all_folders(const Names& backends) {
  check_folder("node", backends, 0.98);
  check_folder("simple", backends, 0);
}

TEST_CASE("ONNX's tests pass on the reference, but for those listed", "[node]") {
  check_all_folders({"reference"});
}

#ifdef HAS_ONEDNN
TEST_CASE("ONNX's tests pass on onednn, but for those listed", "[node]") {
  check_all_folders({"onednn", "reference"});
}
#endif

}  // namespace
}  // namespace samewise::onnx
