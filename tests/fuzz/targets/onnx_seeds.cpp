// The models in seeds.onnxtxt, and the small tests of the installed onnx package.
#include <onnx/defs/parser.h>

#include <algorithm>
#include <filesystem>

#include "scratch.hpp"
#include "targets/onnx.hpp"
#include "verdict.hpp"

namespace samewise::fuzz {
namespace {

namespace fs = std::filesystem;

// Each paragraph is a graph, and any functions.
void add_written_models(Inputs& seeds) {
  const std::string all = file_content(ONNX_SEEDS);
  for (size_t start = all.find("\n\n"), end = 0; start != all.npos; start = end) {
    end = all.find("\n\n", start + 2);
    const std::string text =
        R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "local": 1]>)" +
        all.substr(start, end - start);
    ::onnx::ModelProto model;
    const auto status = ::onnx::OnnxParser::Parse(model, text.c_str());
    expect(status.IsOK(), status.ErrorMessage());
    seeds.push_back(model.SerializeAsString());
  }
}

// Small inputs become weights, as they are often shapes and axes, whose values matter.
void add_test_model(const fs::path& folder, Inputs& seeds) {
  ::onnx::ModelProto model;
  const std::string bytes = file_content(folder / "model.onnx");
  if (bytes.empty() || bytes.size() > longest_model / 2 || !model.ParseFromString(bytes)) return;
  ::onnx::GraphProto& graph = *model.mutable_graph();
  for (int i = graph.input_size() - 1; i >= 0; --i) {
    const fs::path file = folder / "test_data_set_0" / ("input_" + std::to_string(i) + ".pb");
    std::error_code missing;
    if (file_size(file, missing) > 96 || !graph.input(i).type().has_tensor_type()) continue;
    ::onnx::TensorProto weight;
    if (!weight.ParseFromString(file_content(file)) || (i == 0 && weight.dims_size() > 1)) continue;
    weight.set_name(graph.input(i).name());
    *graph.add_initializer() = weight;
    graph.mutable_input()->DeleteSubrange(i, 1);
  }
  for (auto& output : *graph.mutable_output()) output.clear_type();
  seeds.push_back(model.SerializeAsString());
}

}  // namespace

Inputs onnx_seeds() {
  Inputs seeds;
  add_written_models(seeds);
  std::vector<fs::path> folders;
  for (const char* kind : {"node", "simple"}) {
    for (const auto& entry : fs::directory_iterator(fs::path(ONNX_TEST_DATA) / kind)) {
      if (entry.path().filename().string().find("_expanded") == std::string::npos) {
        folders.push_back(entry.path());
      }
    }
  }
  std::ranges::sort(folders);
  for (const fs::path& folder : folders) add_test_model(folder, seeds);
  return seeds;
}

// The values of attributes that are texts, and the keys of external data.
std::vector<std::string> onnx_words() {
  return {"SAME_UPPER",
          "SAME_LOWER",
          "VALID",
          "NOTSET",
          "constant",
          "edge",
          "reflect",
          "wrap",
          "nearest",
          "linear",
          "cubic",
          "bilinear",
          "half_pixel",
          "half_pixel_symmetric",
          "align_corners",
          "asymmetric",
          "tf_crop_and_resize",
          "tf_half_pixel_for_nn",
          "floor",
          "ceil",
          "not_larger",
          "not_smaller",
          "none",
          "add",
          "mul",
          "max",
          "min",
          "avg",
          "sum",
          "mean",
          "bidirectional",
          "reverse",
          "border",
          "reflection",
          "zeros",
          "CRD",
          "LEFT",
          "tanh",
          "gated_delta",
          "gguf:q4_k",
          "gguf:nvfp4",
          "Relu",
          "...ij,...j->i",
          "ii",
          ",->",
          "location",
          "offset",
          "length",
          "samewise.offset",
          "samewise.length",
          "com.microsoft",
          "ai.onnx.ml",
          "local"};
}

}  // namespace samewise::fuzz
