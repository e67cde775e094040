// The node tests that ship in the onnx Python package.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <filesystem>
#include <samewise/onnx/files.hpp>
#include <samewise/onnx/session.hpp>
#include <set>

namespace samewise::onnx {
namespace {

namespace fs = std::filesystem;

// Tests of imported ops that are refused: a part of the name, and a part of the reason.
const std::multimap<std::string, std::string> known_refusals = {
    {"attention", "a key cache"},
    {"attention", "softcap"},
    {"attention", "qk_matmul_output"},
    {"maxpool_with_argmax", "output 1"},
    {"resize", "cubic"},
    {"resize", "tf_crop_and_resize"},
    {"training_dropout", "training mode"},
};

Tensors read_numbered(const fs::path& test, const std::string& prefix, size_t count) {
  Tensors tensors;
  for (size_t i = 0; i < count; ++i) {
    const fs::path file = test / "test_data_set_0" / (prefix + std::to_string(i) + ".pb");
    tensors.push_back(read_tensors(file)[0].tensor);
  }
  return tensors;
}

// With the tolerance of ONNX's own runner.
void check_close(const Tensor& got, const Tensor& expected) {
  REQUIRE(dtype_name(got.dtype()) == dtype_name(expected.dtype()));
  REQUIRE(got.shape() == expected.shape());
  const double relative = !is_float(got.dtype()) ? 0 : got.dtype() == SW_BF16 ? 0x1p-6 : 1e-3;
  const std::vector<double> ours = got.to_doubles();
  const std::vector<double> theirs = expected.to_doubles();
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    if (std::isfinite(theirs[i]) &&
        std::abs(ours[i] - theirs[i]) <= 1e-7 + relative * std::abs(theirs[i])) {
      continue;
    }
    FAIL_CHECK("element " << i << " is " << ours[i] << ", expected " << theirs[i]);
    return;
  }
}

bool uses_only_imported_ops(const Model& model) {
  try {
    model.require_supported();
  } catch (const Error&) {
    return false;
  }
  return std::ranges::all_of(model.outputs(), [](const Port& port) { return port.dtype != 0; });
}

struct Tally {
  std::set<std::string> ops_run;
  std::set<std::string> refusals_seen;

  void note_refusal(const std::string& test, const Error& error) {
    for (const auto& [name, reason] : known_refusals) {
      if (error.status() == SW_DECLINED && test.find(name) != test.npos &&
          error.message().find(reason, error.message().find("): ")) != test.npos) {
        refusals_seen.insert(name + reason);
        return;
      }
    }
    FAIL_CHECK(error.what());
  }
};

TEST_CASE("each imported op gives the outputs of ONNX's node tests, or a known refusal") {
  const Context context;
  const Stream stream(1);
  const CompileOptions options{.devices = {context.open("reference")}};
  Tally tally;
  for (const fs::path& test : fs::directory_iterator(fs::path(ONNX_TEST_DATA) / "node")) {
    INFO(test.filename().string());
    try {
      const Model model = Model::load(test / "model.onnx");
      if (!uses_only_imported_ops(model)) continue;
      const Tensors got = Session(context, model, options)
                              .run(stream, read_numbered(test, "input_", model.inputs().size()));
      const Tensors expected = read_numbered(test, "output_", model.outputs().size());
      REQUIRE(got.size() == expected.size());
      for (size_t i = 0; i < got.size(); ++i) check_close(got[i], expected[i]);
      for (const Node& node : model.nodes()) tally.ops_run.insert(node.op_type);
    } catch (const Error& error) {
      tally.note_refusal(test.filename(), error);
    }
  }
  CHECK(Names(tally.ops_run.begin(), tally.ops_run.end()) == imported_ops());
  CHECK(tally.refusals_seen.size() == known_refusals.size());
}

}  // namespace
}  // namespace samewise::onnx
