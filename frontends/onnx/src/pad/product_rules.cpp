// Padding through products, and the quantisation of their operands.
#include "import/quantised.hpp"
#include "pad/padded_tracer.hpp"

namespace samewise::onnx {
namespace {

OnnxValues pad_matmul(PaddedCall& call) {
  const Padded a = call[0];
  const Padded b = call[1];
  assume(a.rank() >= 2 && b.rank() >= 2 && a.axes.back().length == b.axes.end()[-2].length);
  for (const size_t i : {0, 1}) {
    const Padded& x = i == 0 ? a : b;
    const int64_t axis = x.rank() - 1 - static_cast<int64_t>(i);
    // A NaN there only reaches results that are NaN anyway.
    if (x.axes[axis].fill == Fill::zero_unless_nan) continue;
    call.replace(i, call.pad.filled(x, {axis}, 0).value);
  }
  PaddedAxes axes =
      broadcast_axes({a.axes.begin(), a.axes.end() - 2}, {b.axes.begin(), b.axes.end() - 2});
  axes.insert(axes.end(), {{a.axes.end()[-2].length}, {b.axes.back().length}});
  return call.lower_to(axes);
}

OnnxValues pad_gemm(PaddedCall& call) {
  const Padded a = call[0];
  assume(!call.flag("transA") && a.rank() == 2 && !a.varies(1));
  if (call.has(2) && call.axes(2).size() > 1) assume(call.axes(2)[0].length == Affine{1});
  return pad_first_only(call);
}

// A product with a matrix of weights. `singles` are the parameters of operand 0, which could else
// have one entry for each row.
OnnxValues pad_rows(PaddedCall& call, std::initializer_list<size_t> singles, size_t bias) {
  const Padded a = call[0];
  assume(a.rank() >= 2 && !a.varies(a.rank() - 1) &&
         (!call.has(bias) || call.axes(bias).size() <= 1));
  assume(call.node().op_type == "MatMulNBits" || call.axes(1).size() == 2);
  call.has_single(singles);
  return pad_first_only(call);
}

OnnxValues pad_quantisation(PaddedCall& call) {
  call.has_single({1, 2});
  assume(call.integer("block_size", 0) == 0);
  return pad_first_only(call);
}

// The range that these measure always includes 0. To mask the rows' extremes spares a pass over x.
OnnxValues pad_dynamic_quantize(PaddedCall& call) {
  const Padded x = call[0];
  if (!x.varies()) return call.lower_to({});
  const bool has_rows = !x.axes.back().varies();
  const auto extremes = [&](int64_t which) {
    const Value all = has_rows ? reduce(x.value, which, {x.rank() - 1}, true) : x.value;
    return call.pad.zeroed({all, x.axes}).value;
  };
  const Quantised y = Quantised::dynamic(x.value, extremes(SW_REDUCE_MIN), extremes(SW_REDUCE_MAX));
  return {call.pad.item_of({y.q, with_lengths(lengths_of(x.axes))}), OnnxValue::of(y.scale),
          OnnxValue::of(y.zero)};
}

OnnxValues pad_dynamic_quantize_matmul(PaddedCall& call) {
  call.replace(0, call.pad.zeroed(call[0]).value);
  return pad_rows(call, {}, 4);
}

// For an equation that has an arrow, and no ellipsis.
OnnxValues pad_einsum(PaddedCall& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  assume(arrow != std::string::npos && equation.find('.') == std::string::npos);
  const std::string kept = equation.substr(arrow + 2);
  std::map<char, Affine> lengths;
  Names terms;
  for (size_t i = 0, start = 0; i < call.operand_count(); ++i) {
    const Padded x = call[i];
    assume(start <= arrow && equation.find_first_of(",-", start) == start + x.axes.size());
    Ints summed;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const char label = equation[start + axis];
      const Affine& own = x.axes[axis].length;
      const Affine& first = lengths.try_emplace(label, own).first->second;
      assume(first == own || !any_varies({first, own}));
      if (kept.find(label) == std::string::npos) summed.push_back(axis);
    }
    call.replace(i, call.pad.filled(x, summed, 0).value);
    terms.push_back(equation.substr(start, x.axes.size()));
    start += x.axes.size() + 1;
  }
  // The zeros could meet an infinity in an operand that lacks their axis.
  for (const auto& [label, length] : lengths) {
    if (!length.varies() || kept.find(label) != std::string::npos) continue;
    for (const std::string& term : terms) assume(term.find(label) != std::string::npos);
  }
  PaddedAxes axes;
  for (const char label : kept) axes.push_back({lengths[label]});
  return call.lower_to(axes);
}

}  // namespace

PaddingRules product_padding_rules() {
  return {
      {{"Einsum"}, pad_einsum},
      {{"MatMul"}, pad_matmul},
      {{"Gemm"}, pad_gemm},
      {{"MatMulInteger"}, [](PaddedCall& call) { return pad_rows(call, {2}, no_index); }},
      {{"com.microsoft.MatMulIntegerToFloat"},
       [](PaddedCall& call) { return pad_rows(call, {2, 4}, 6); }},
      {{"com.microsoft.MatMulNBits"}, [](PaddedCall& call) { return pad_rows(call, {}, 5); }},
      {{"com.microsoft.DynamicQuantizeMatMul"}, pad_dynamic_quantize_matmul},
      {{"QuantizeLinear", "DequantizeLinear"}, pad_quantisation},
      {{"DynamicQuantizeLinear"}, pad_dynamic_quantize},
  };
}

}  // namespace samewise::onnx
