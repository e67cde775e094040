// A converted model cut into regions, each with its counterpart in the original, on one sample.
#pragma once

#include "conformance/conversion/gap.hpp"
#include "conformance/conversion/ports.hpp"
#include "conformance/conversion/stepped_model.hpp"

namespace samewise::conformance::conversion {

// The nodes that make some matched tensors out of other matched tensors. That is mostly one node,
// with the casts or the quantisation of its weights and its result. It is more where the two models
// take other ways, or where the converted type cannot hold a value in between. Regions share the
// nodes whose results are not matched, such as one DynamicQuantizeLinear before three products.
struct MatchedRegion {
  // In the converted model.
  NodeSet nodes;        // Without those that only make constants.
  size_t principal;     // The last that does more than convert or move, or else the last.
  onnx::Names inputs;   // Each is matched.
  onnx::Names outputs;  // Likewise. No other region has them.

  // In the original. It has no nodes if the region's were inserted. Each of its inputs is matched
  // by a tensor that is made before the region's last, but perhaps not by one of `inputs`.
  NodeSet original_nodes = {};
  onnx::Names original_inputs = {};

  Gap gap = {};               // Between `Alignment::expected` and `actual`.
  double roundoff = 0;        // Of the narrowest float among its tensors and weights.
  bool is_quantised = false;  // It quantises, or reads what is.
  double accumulated = 0;     // The `Gap::rms` of its outputs in a run of the converted model.

  // Whether its error is no more than a few roundings in its types.
  bool only_rounds() const;
};

class Alignment {
 public:
  // `inputs` are the original's. Throws if either model cannot run on them.
  Alignment(const Engine& engine, const onnx::Model& original, const onnx::Model& converted,
            const Layouts& layouts, const Tensors& inputs, const Progress& progress = {});
  Alignment(const Alignment&) = delete;
  Alignment& operator=(const Alignment&) = delete;

  const PortPairs& ports() const { return ports_; }
  SteppedModel& original() { return original_; }  // It is recorded, and stays compiled.
  const SteppedModel& original() const { return original_; }
  SteppedModel& converted() { return converted_; }  // It is neither.
  const SteppedModel& converted() const { return converted_; }

  // By the name of the converted tensor. The models' inputs and paired outputs are among them, but
  // for an output of another shape. Several may stand for one tensor of the original.
  const std::map<std::string, Match>& matches() const { return matches_; }
  // Whether the original's output at this place is matched as a port: it varies, and the converted
  // model's has its shape. Otherwise that may still match some tensor, as an inner one does.
  bool matches_output(size_t place) const {
    return std::ranges::count(matched_outputs_, place) > 0;
  }
  // In the converted model's order.
  const std::vector<MatchedRegion>& regions() const { return regions_; }

  // Whether a matched tensor is quantised, or is an input whose type does more than round the
  // original's. Its readers are not to blame for that.
  bool is_lossy(const std::string& tensor) const;
  // What a region reads in place of a matched tensor: the original's value, in the converted form.
  Tensor forced(const std::string& tensor) const;
  // What the region's counterpart is given for one of its `original_inputs`: the original's value,
  // less what is lost if the region reads a lossy tensor for it.
  Tensor original_operand(const MatchedRegion& region, const std::string& tensor) const;
  // The region's outputs, as the counterpart makes them of those operands and as the region does of
  // forced ones. Both are in the original's form.
  Tensors expected(const MatchedRegion& region);
  Tensors actual(const MatchedRegion& region) const;

  // The largest and the mean finite magnitude of a tensor of the original that varies.
  struct Magnitudes {
    double largest = 0;
    double mean = 0;
  };
  const Magnitudes& magnitudes(const std::string& original_tensor) const {
    return magnitudes_.at(original_tensor);
  }

 private:
  void find_regions(const std::map<std::string, double>& accumulated);
  void find_counterpart(MatchedRegion& region,
                        const std::map<std::string, size_t>& first_matched) const;

  PortPairs ports_;
  SteppedModel original_;
  SteppedModel converted_;
  std::map<std::string, Match> matches_;
  std::vector<size_t> matched_outputs_;
  onnx::Names lossy_inputs_;
  std::unordered_map<std::string, Magnitudes> magnitudes_;
  TensorStore results_;  // Of the matched tensors, as their regions make them.
  std::vector<MatchedRegion> regions_;
};

}  // namespace samewise::conformance::conversion
