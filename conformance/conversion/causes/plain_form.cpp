#include "conformance/conversion/causes/plain_form.hpp"

#include "conformance/causes/nearby/arrange.hpp"
#include "conformance/conversion/causes/quantised_ops.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

// How a node makes or reads integers. Those that are not named have the values given here.
struct Coding {
  std::string node;
  std::string scale_name = {};
  std::string zero_point_name = {};
  int64_t axis = -1;
  int64_t block = 0;
  Numbers scales = {1};
  Numbers zero_points = {0};
};

// In the plain form, a tensor of integers holds the real numbers that were quantised.
class PlainFormBuilder {
 public:
  PlainFormBuilder(const Part& region, bool mends) : region_(region), mends_(mends), form_{region} {
    form_.part.nodes.clear();
    form_.part.weights.clear();
  }

  PlainForm build(const TensorsByName& inputs, const std::map<std::string, Match>& matches) {
    Part& part = form_.part;
    part.inputs = inputs;
    const auto matched_coding = [&](const std::string& name,
                                    const std::string& node) -> std::optional<Coding> {
      const auto match = matches.find(name);
      if (match == matches.end() || !match->second.quantisation) return std::nullopt;
      const Quantisation& q = *match->second.quantisation;
      return Coding{.node = node, .scales = {q.scale}, .zero_points = {q.zero_point}};
    };
    for (const auto& [name, value] : inputs) {
      const std::optional<size_t> step = part.source->producer(name);
      const auto coding = matched_coding(name, step ? part.source->node_of(*step).name : name);
      if (coding) codings_[name] = *coding;
    }
    for (const onnx::Node& node : region_.nodes) {
      if (part.maker(node.outputs[0]) == nullptr) add(node);
    }
    for (std::string& name : part.outputs) {
      const std::vector<size_t>& steps = part.source->readers(name);
      const auto coding =
          matched_coding(name, steps.empty() ? name : part.source->node_of(steps[0]).name);
      if (coding) name = read(name, *coding);
    }
    part.prune();
    for (const onnx::Node& node : part.nodes) {
      for (const std::string& name : onnx::tensors_read_by(node)) define(name);
    }
    const auto is_unused = [&](const Rounding& r) { return part.maker(r.tensor) == nullptr; };
    std::erase_if(form_.narrow_results, is_unused);
    std::erase_if(form_.quantisers, is_unused);
    return std::move(form_);
  }

 private:
  sw_dtype type_of(const std::string& tensor) const {
    const SplitModel& split = region_.source->split();
    return split.has_tensor(tensor) ? split.dtype_of(tensor) : 0;
  }

  void add(const onnx::Node& node) {
    const std::string& op = node.op_type;
    const Coding own{node.name, operand_of(node, 1), operand_of(node, 2),
                     integer_of(node, "axis", 1), integer_of(node, "block_size", 0)};
    if (op == "QuantizeLinear") {
      quantise(node.inputs[0], node.outputs[0], own);
    } else if (op == "DynamicQuantizeLinear") {
      emit({"Identity", node.inputs, {node.outputs[0]}}, node.name);
      codings_[node.outputs[0]] = {node.name, node.outputs.at(1), node.outputs.at(2)};
      form_.quantisers.push_back({node.outputs[0], node.name, SW_U8});
    } else if (op == "DequantizeLinear") {
      emit({"Identity", {read(node.inputs[0], own)}, node.outputs}, node.name);
    } else if (op == "GatherBlockQuantized") {
      add_block_gather(node);
    } else if (is_among(op, "MatMulInteger ConvInteger")) {
      add_integer_product(node);
    } else if (const std::optional<QuantisedOp> quantised = quantised_op(node)) {
      add_quantised(node, *quantised);
    } else {
      add_unquantised(node);
    }
    for (const std::string& name : node.outputs) {
      if (is_narrow(type_of(name)) && !codings_.contains(name))
        form_.narrow_results.push_back({name, node.name, type_of(name)});
    }
  }

  void add_unquantised(onnx::Node node) {
    const std::string first = operand_of(node, 0);
    if (codings_.contains(first) && type_of(node.outputs[0]) == type_of(first)) {
      for (const std::string& name : node.outputs) {
        if (type_of(name) == type_of(first)) codings_[name] = codings_[first];
      }
    } else if (codings_.contains(first)) {
      node.inputs[0] = recoded(first, resolved(codings_[first]), {node.name});
    }
    const auto wide = [&](const std::string& name) {
      return is_narrow(type_of(name)) ? sw_dtype{SW_F32} : type_of(name);
    };
    if (is_among(node.op_type, "Cast CastLike") && wide(first) == wide(node.outputs[0])) {
      node = {"Identity", {first}, node.outputs, {}, node.name};
    }
    for (const char* name : {"to", "dtype", "stash_type", "softmax_precision"}) {
      if (is_narrow(onnx::dtype_of_element_type(integer_of(node, name, 0))))
        node.attributes[name] = onnx::element_type_of(SW_F32);
    }
    form_.part.nodes.push_back(std::move(node));
  }

  void add_quantised(const onnx::Node& node, const QuantisedOp& op) {
    onnx::Node plain{op.op_type, {}, node.outputs, node.attributes, node.name, op.domain};
    std::vector<Coding> codings;
    for (const QuantisedOp::Operand& operand : op.operands) {
      const std::string data = operand_of(node, operand.data);
      codings.push_back({node.name, operand_of(node, operand.scale),
                         operand_of(node, operand.zero_point), operand.axis});
      plain.inputs.push_back(
          data.empty() || operand.scale == QuantisedOp::none ? data : read(data, codings.back()));
    }
    if (node.op_type == "DynamicQuantizeMatMul") {
      plain.inputs[0] = emit({"Identity", {plain.inputs[0]}}, node.name);
      form_.quantisers.push_back({plain.inputs[0], node.name, SW_U8});
    } else if (node.op_type == "MatMulNBits") {
      plain.inputs[1] = packed_matrix(node);
      plain.attributes.clear();
    }
    if (const std::string bias = operand_of(node, op.integer_bias); !bias.empty()) {
      const bool is_mended = mends_ && codings_.contains(node.inputs[0]);
      const double unit = resolved(is_mended ? codings_[node.inputs[0]] : codings[0]).scales[0];
      const Numbers scales =
          mapped(resolved(codings[1]).scales, [&](double x) { return x * unit; });
      plain.inputs.push_back(read(bias, {.node = node.name, .scales = scales}));
      if (real_of(node, "alpha", 1) != 1) plain.attributes["beta"] = real_of(node, "alpha", 1);
    }
    plain.attributes.erase("opset");
    if (integer_of(node, "channels_last", 0) == 0) plain.attributes.erase("channels_last");
    const std::string bias = operand_of(node, op.added_bias);
    const std::string scale = operand_of(node, op.result_scale);
    if (!bias.empty() || !scale.empty()) plain.outputs.clear();
    const std::string result = emit(std::move(plain), node.name);
    if (!bias.empty()) emit({"Add", {result, bias}, node.outputs}, node.name);
    if (!scale.empty())
      quantise(result, node.outputs[0], {node.name, scale, operand_of(node, op.result_scale + 1)});
  }

  // Its scales are in the Mul after its Cast.
  void add_integer_product(const onnx::Node& node) {
    const auto next = [&](const std::string& tensor, std::string_view op) {
      const std::vector<size_t> readers = region_.readers(tensor);
      if (readers.size() != 1 || region_.nodes[readers[0]].op_type != op) nearby::does_not_apply();
      return region_.nodes[readers[0]];
    };
    std::string sums = next(node.outputs[0], "Cast").outputs[0];
    while (is_integer(type_of(sums))) sums = next(sums, "Cast").outputs[0];
    onnx::Node scaling = next(sums, "Mul");
    onnx::Names scales = {scaling.inputs[scaling.inputs[0] == sums ? 1 : 0]};
    if (const onnx::Node* product = region_.maker(scales[0]);
        product != nullptr && product->op_type == "Mul") {
      scales = product->inputs;
    } else {
      const std::string once = scaling.outputs[0];
      scaling = next(once, "Mul");
      scales.push_back(scaling.inputs[scaling.inputs[0] == once ? 1 : 0]);
    }
    const auto is_scale_of = [&](size_t scale, size_t operand) {
      const std::string& data = node.inputs[operand];
      return codings_.contains(data) ? codings_[data].scale_name == scales[scale]
                                     : region_.weights.contains(scales[scale]);
    };
    if (is_scale_of(0, 1) && !is_scale_of(1, 1)) std::swap(scales[0], scales[1]);
    const bool is_conv = node.op_type == "ConvInteger";
    onnx::Node plain{is_conv ? "Conv" : "MatMul", {}, scaling.outputs, node.attributes};
    for (const size_t i : {0, 1}) {
      plain.inputs.push_back(
          read(node.inputs[i], {node.name, scales[i], operand_of(node, i + 2), is_conv ? 0 : -1}));
    }
    emit(std::move(plain), node.name);
  }

  void add_block_gather(const onnx::Node& node) {
    const Coding coding{node.name, node.inputs.at(2), operand_of(node, 3),
                        integer_of(node, "quantize_axis", 1), integer_of(node, "block_size", 128)};
    const onnx::Weight& table = weight_named(node.inputs[0]);
    const std::string floats = table.dtype == 0
                                   ? read(node.inputs[0], coding)
                                   : packed_rows(node, 0, table.shape.at(0), coding, 0);
    emit({"Gather",
          {floats, node.inputs[1]},
          node.outputs,
          {{"axis", integer_of(node, "gather_axis", 0)}}},
         node.name);
  }

  std::string packed_matrix(const onnx::Node& node) {
    if (!operand_of(node, 4).empty()) nearby::does_not_apply();
    const Coding coding{node.name, node.inputs.at(2), operand_of(node, 3), 1,
                        integer_of(node, "block_size", 0)};
    return packed_rows(node, 1, integer_of(node, "N", 1), coding, integer_of(node, "K", 1));
  }

  // Rows of numbers that share bytes. Given a `depth`, the first so many of each become a column.
  std::string packed_rows(const onnx::Node& node, size_t operand, int64_t rows, Coding coding,
                          int64_t depth) {
    const int64_t bits = integer_of(node, "bits", 4);
    const auto arranged = [&](const Tensor& x, int64_t columns) {
      const int64_t width = x.count() / rows;
      if (columns > width) nearby::does_not_apply();
      return depth > 0 ? strided_copy(x, {columns, rows}, {1, width}, 0)
                       : strided_copy(x, {rows, columns}, {width, 1}, 0);
    };
    const auto unpacked = [&](const onnx::Weight& bytes) {
      if (bytes.dtype != SW_U8 || bits == 8) return codes_of(bytes);
      return codes_of({0,
                       {element_count(bytes.shape) * 8 / bits},
                       bytes.constant,
                       fmt::format("UINT{}", bits)});
    };
    const Tensor scales = region_.value(coding.scale_name);
    const int64_t blocks = scales.count() / rows;
    const sw_dtype dtype = scales.dtype();
    coding.scales = numbers_of(arranged(scales, blocks));
    coding.zero_points =
        coding.zero_point_name.empty()
            ? Numbers{std::ldexp(0.5, static_cast<int>(bits))}
            : numbers_of(arranged(unpacked(weight_named(coding.zero_point_name)), blocks));
    coding.axis = depth > 0 ? 0 : 1;
    const Tensor codes = unpacked(weight_named(node.inputs[operand]));
    return dequantised(arranged(codes, depth > 0 ? depth : codes.count() / rows),
                       {node.inputs[operand], dtype, bits}, coding);
  }

  const onnx::Weight& weight_named(const std::string& name) const {
    if (!region_.weights.contains(name)) nearby::does_not_apply();
    return region_.weights.at(name);
  }

  std::string dequantised(const Tensor& codes, Storage storage, const Coding& coding) {
    storage.node = coding.node;
    storage.scales = coding.scales;
    storage.zero_points = coding.zero_points;
    storage.block = coding.block;
    storage.lay_along(codes.shape(), coding.axis);
    storage.dequantise(codes);
    std::string name = form_.part.add(codes);
    form_.storage[name] = std::move(storage);
    return name;
  }

  Coding resolved(Coding coding) const {
    const auto numbers = [&](const std::string& name) {
      const bool is_packed = region_.weights.contains(name) && !region_.constant(name);
      return numbers_of(is_packed ? codes_of(region_.weights.at(name)) : region_.value(name));
    };
    if (!coding.scale_name.empty()) coding.scales = numbers(coding.scale_name);
    if (!coding.zero_point_name.empty()) coding.zero_points = numbers(coding.zero_point_name);
    return coding;
  }

  void quantise(const std::string& tensor, const std::string& result, const Coding& coding) {
    emit({"Identity", {tensor}, {result}}, coding.node);
    codings_[result] = coding;
    const Coding known = resolved(coding);
    if (known.scales.size() == 1) form_.quantisers.push_back(rounding(result, known));
  }

  Rounding rounding(const std::string& tensor, const Coding& known) const {
    return {tensor, known.node, type_of(tensor), known.scales.at(0), known.zero_points.at(0)};
  }

  // Gives the tensor of the real numbers that the reader takes these integers for.
  std::string read(const std::string& tensor, const Coding& reader) {
    if (region_.weights.contains(tensor)) {
      const onnx::Weight& weight = region_.weights.at(tensor);
      Storage storage{tensor, is_float(weight.dtype) ? weight.dtype : type_of(reader.scale_name)};
      if (!is_float(weight.dtype))
        storage.bits =
            weight.dtype != 0 ? bit_width(weight.dtype) : weight.foreign_type.back() - '0';
      return dequantised(codes_of(weight), std::move(storage), resolved(reader));
    }
    if (!codings_.contains(tensor)) return read_uncoded(tensor, reader);
    const Coding& maker = codings_[tensor];
    const bool has_same_names = !maker.scale_name.empty() &&
                                maker.scale_name == reader.scale_name &&
                                maker.zero_point_name == reader.zero_point_name;
    if (has_same_names || mends_) return tensor;
    const Coding made = resolved(maker);
    const Coding taken = resolved(reader);
    if (made.scales == taken.scales && made.zero_points == taken.zero_points) return tensor;
    form_.misreadings.push_back({rounding(tensor, made), rounding(tensor, taken)});
    return recoded(tensor, made, taken);
  }

  // The integers are picked from a quantised table, or else come from outside.
  std::string read_uncoded(const std::string& tensor, const Coding& reader) {
    for (const onnx::Node* node = region_.maker(tensor);
         node != nullptr && type_of(operand_of(*node, 0)) == type_of(tensor);
         node = region_.maker(node->inputs[0])) {
      if (!region_.weights.contains(node->inputs[0])) continue;
      Coding along_rows = reader;
      along_rows.axis = -1;
      form_.part.redirect(node->inputs[0], read(node->inputs[0], along_rows));
      codings_[tensor] = reader;
      return tensor;
    }
    const std::string floats =
        emit({"Cast", {tensor}, {}, {{"to", onnx::element_type_of(SW_F32)}}}, reader.node);
    return recoded(floats, {}, resolved(reader));
  }

  std::string recoded(const std::string& tensor, const Coding& made, const Coding& taken) {
    if (made.scales.size() != 1 || taken.scales.size() != 1) nearby::does_not_apply();
    const auto number = [&](double x) { return form_.part.add(tensor_of(SW_F32, {}, {x})); };
    const double shift = taken.scales[0] * (made.zero_points[0] - taken.zero_points[0]);
    const std::string scaled =
        emit({"Mul", {tensor, number(taken.scales[0] / made.scales[0])}}, taken.node);
    return emit({"Add", {scaled, number(shift)}}, taken.node);
  }

  std::string emit(onnx::Node node, const std::string& name) {
    node.name = name;
    if (node.outputs.empty())
      node.outputs = {fmt::format("{} step {}", name, form_.part.nodes.size())};
    return form_.part.nodes.emplace_back(std::move(node)).outputs[0];
  }

  // What is left to define is the file's own weights, and the scales of dynamic quantisers.
  void define(const std::string& name) {
    Part& part = form_.part;
    if (part.inputs.contains(name) || part.maker(name) != nullptr) return;
    if (!part.weights.contains(name)) {
      part.weights[name] = region_.weights.contains(name) ? region_.weights.at(name)
                                                          : onnx::Weight::of(region_.value(name));
    }
    const sw_dtype dtype = part.weights[name].dtype;
    form_.storage.emplace(name, Storage{name, dtype});
    if (is_narrow(dtype)) part.weights[name] = onnx::Weight::of(floats_of(part.constant(name)));
  }

  const Part& region_;
  bool mends_;
  PlainForm form_;
  std::map<std::string, Coding> codings_;
};

}  // namespace

bool PlainForm::is_lossy() const {
  return !narrow_results.empty() || !quantisers.empty() ||
         std::ranges::any_of(storage, [](const auto& entry) {
           return entry.second.bits > 0 || is_narrow(entry.second.dtype);
         });
}

PlainForm plain_form(const Part& region, const TensorsByName& inputs,
                     const std::map<std::string, Match>& matches, bool mends_misreadings) {
  return PlainFormBuilder(region, mends_misreadings).build(inputs, matches);
}

Range range_of(const Rounding& quantiser, const Numbers& values) {
  if (quantiser.scale == 0) {
    const Range range = Range::of(values);
    return {std::min(range.low, 0.0), std::max(range.high, 0.0)};
  }
  return Range::of({(lowest(quantiser.dtype) - quantiser.zero_point) * quantiser.scale,
                    (highest(quantiser.dtype) - quantiser.zero_point) * quantiser.scale});
}

void restore_absorbed_clips(PlainForm& converted, const Part& original) {
  Part& part = converted.part;
  for (const Rounding& quantiser : converted.quantisers) {
    const Range range = range_of(quantiser);
    for (const onnx::Node& clip : original.nodes) {
      const std::optional<Range> bounds = bounds_of(original, clip);
      if (!bounds || quantiser.scale == 0 || part.count_like(clip) >= original.count_like(clip))
        continue;
      if (range.low < bounds->low - quantiser.scale / 2 ||
          range.high > bounds->high + quantiser.scale / 2)
        continue;
      onnx::Node& node = part.nodes[part.maker(quantiser.tensor) - part.nodes.data()];
      node.op_type = clip.op_type == "Relu" ? "Relu" : "Clip";
      if (node.op_type == "Clip" && part.opset < 11) {
        node.attributes = {{"min", bounds->low}, {"max", bounds->high}};
      } else if (node.op_type == "Clip") {
        for (const double bound : {bounds->low, bounds->high}) {
          node.inputs.push_back(part.add(tensor_of(SW_F32, {}, {bound})));
          converted.storage[node.inputs.back()] = {};
        }
      }
      break;
    }
  }
}

}  // namespace samewise::conformance::conversion::causes
