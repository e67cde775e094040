#include "conformance/causes/nearby/trials.hpp"

#include <set>

#include "conformance/cases/onnx_case.hpp"
#include "conformance/causes/nearby/arrange.hpp"

namespace samewise::conformance::nearby {
namespace {

Numbers plain_numbers(const Tensor& tensor, Random& random) {
  Numbers x = numbers_of(tensor);
  Numbers finite = x;
  std::erase_if(finite, is_non_finite);
  const double low = finite.size() == x.size() ? std::ranges::min(x) : -1;
  const double high = finite.empty() ? 1 : std::ranges::max(finite);
  const bool has_zero = std::ranges::count(x, 0.0) != 0;
  const double largest = std::max(-low, high);
  const double scale = largest > 1e-3 && largest < 1e3 ? largest / 2 : 1;
  for (double& value : x) {
    if (is_float(tensor.dtype())) {
      value = scale * (low < 0 ? random.bell() : std::abs(random.bell()));
    } else if (tensor.dtype() == SW_BOOL) {
      value = random.one_in(2) ? 1 : 0;
    } else {
      // Indices stay in range, and no divisor becomes 0.
      const double drawn = std::floor(random.uniform(std::max(low, std::min(high - 9, -999.0)),
                                                     std::min(high, std::max(low + 9, 999.0)) + 1));
      value = (drawn != 0 || has_zero) && drawn >= low && drawn <= high ? drawn : value;
    }
  }
  return x;
}

// Tensors that get the same `seed` move alike, so that pairs of elements stay pairs.
Tensor fresh_tensor(const Tensor& tensor, FreshData kind, uint64_t seed, Random& random) {
  const int64_t count = tensor.count();
  if (count == 0) return tensor;
  if (kind == FreshData::plain || kind == FreshData::everywhere) {
    return tensor_of(tensor.dtype(), tensor.shape(), plain_numbers(tensor, random));
  }
  if (kind == FreshData::distinct) {
    double next = 0;
    return mapped(tensor, [&](double) { return ++next; });
  }
  Random places(seed, "places");
  const Ints few = {places.between(0, count - 1), places.between(0, count - 1),
                    places.between(0, count - 1)};
  Ints sources(count);
  for (int64_t i = 0; i < count; ++i) {
    sources[i] = kind == FreshData::few_values ? places.pick(few)
                 : places.one_in(2)            ? i
                                               : places.between(0, count - 1);
  }
  Tensor moved = picked(tensor, tensor.shape(), sources);
  if (kind == FreshData::few_values || !is_float(tensor.dtype())) return moved;
  return mapped(moved, [&](double x) { return random.one_in(4) ? x * random.uniform(0.5, 1) : x; });
}

// The tensors that hold settings, and positions that must stay as they are.
std::set<std::string> fixed_tensors(const Program& program) {
  std::set<std::string> names;
  const Catalogue c(program);
  for (const NodeFacts& n : c.nodes) {
    for (size_t i = 0; i < n.operands.size(); ++i) {
      // Which of two updates of one place wins is open.
      const bool scatters = has_part(n.node.op_type, "Scatter") && has_part(n.role(i), "indices");
      if (acts_as_attribute(n, i) || scatters || n.role(i) == "seqlens_k")
        names.insert(n.node.inputs[i]);
    }
  }
  return names;
}

}  // namespace

std::optional<Observation> Trials::run(const Program& program, bool has_same_model) const {
  Case c;
  if (has_same_model && failing.onnx_model.empty()) {
    c = failing;
    auto next = program.inputs().begin();
    for (Source& source : c.sources) {
      if (!source.is_constant) source.tensor = *next++;
    }
  } else if (has_same_model) {
    c = case_of(program.model(), program.inputs());
    c.onnx_model = failing.onnx_model;
  } else {
    onnx::Definition definition = program.definition();
    for (onnx::Port& port : definition.outputs) port = {port.name};
    c = onnx_case(std::move(definition), program.inputs());
  }
  c.id = failing.id;
  c.as_deployed = failing.as_deployed;
  c.is_bulk = true;
  Outcome outcome = subject.run(c);
  if (!outcome.ran()) return std::nullopt;
  return Observation(program, std::move(outcome.outputs), slack);
}

std::optional<Observation> Trials::on_fresh(FreshData kind, Random& random) const {
  Program program = first.program();
  const std::set<std::string> fixed = fixed_tensors(program);
  const uint64_t seed = random.bits();
  Tensors inputs = program.inputs();
  std::vector<size_t> free;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!fixed.contains(program.definition().inputs[i].name) && !program.model().decides_shapes(i))
      free.push_back(i);
  }
  // A scalar beside a tensor is a parameter, and may be what brings the fault out.
  if (std::ranges::any_of(free, [&](size_t i) { return inputs[i].count() > 1; })) {
    std::erase_if(free, [&](size_t i) { return inputs[i].count() <= 1; });
  }
  bool has_same_model = is_first_the_failing;
  for (const size_t i : free) {
    const bool is_data = inputs[i].shape() == inputs[free[0]].shape();
    if (is_data || kind == FreshData::everywhere)
      inputs[i] = fresh_tensor(inputs[i], kind, seed, random);
  }
  const bool has_data = !free.empty() && inputs[free[0]].count() > 1;
  for (const auto& [name, weight] : first.program().definition().weights) {
    const bool holds_numbers =
        weight.dtype == 0 || is_float(weight.dtype) || bit_width(weight.dtype) <= 16;
    if ((has_data && kind != FreshData::everywhere) || fixed.contains(name) || !holds_numbers)
      continue;
    if (element_count(weight.shape) <= 1 || !weight.constant) continue;
    // Any bytes are valid in a packed weight.
    const Tensor old = weight.constant.read();
    const auto any_byte = [&](int64_t) { return random.between(0, 255); };
    program.edit().weights[name].constant = Constant(
        weight.dtype == 0 ? mapped_words(old, any_byte) : fresh_tensor(old, kind, seed, random));
    has_same_model = false;
  }
  if (free.empty() && has_same_model) return std::nullopt;
  return if_valid([&] { return run(program.on(inputs), has_same_model); });
}

std::optional<Observation> Trials::with_fresh(const std::string& tensor, Random& random) const {
  Program program = first.program();
  const Tensor old = program.value(tensor);
  if (!old || !is_float(old.dtype()) || fixed_tensors(program).contains(tensor))
    return std::nullopt;
  const Tensor fresh = fresh_tensor(old, FreshData::plain, 0, random);
  const std::vector<onnx::Port>& ports = first.program().definition().inputs;
  const size_t place = std::ranges::find(ports, tensor, &onnx::Port::name) - ports.begin();
  Tensors inputs = program.inputs();
  if (place < inputs.size()) {
    inputs[place] = fresh;
  } else if (program.definition().weights.contains(tensor)) {
    program.edit().weights[tensor] = onnx::Weight::of(fresh);
  } else {
    return std::nullopt;
  }
  return if_valid(
      [&] { return run(program.on(inputs), is_first_the_failing && place < inputs.size()); });
}

std::optional<Observation> Trials::with_edit(const Edit& edit) const {
  return if_valid([&]() -> std::optional<Observation> {
    Program program = first.program();
    edit.apply(program);
    if (!program.run()) return std::nullopt;
    return run(program.on(program.inputs()), false);
  });
}

std::optional<Observation> Trials::smaller(double cost) const {
  std::optional<Observation> best;
  std::set<int64_t> needed;  // Sizes that an attribute fixes, or that the fault needs.
  for (int tries = 0; tries < 12 && (best ? *best : first).program().cost() > cost; ++tries) {
    const Program& program = (best ? *best : first).program();
    int64_t longest = 0;
    for (const Tensor& input : program.inputs()) {
      for (const int64_t size : input.shape())
        longest = needed.contains(size) ? longest : std::max(longest, size);
    }
    if (longest < 12) break;
    // It keeps its parity, on which padding depends.
    const int64_t shorter = std::max<int64_t>(longest / 8, 3) * 2 + longest % 2;
    const auto cut = [&](const Tensor& tensor) {
      Shape shape = tensor.shape();
      std::ranges::replace(shape, longest, shorter);
      return strided_copy(tensor, shape, dense_strides(tensor.shape()), 0);
    };
    Program smaller = program;
    for (auto& [name, weight] : smaller.edit().weights) {
      if (weight.dtype == 0 || std::ranges::count(weight.shape, longest) == 0) continue;
      weight = onnx::Weight::of(cut(weight.constant.read()));
    }
    std::optional<Observation> trial =
        if_valid([&] { return run(smaller.on(list_of(program.inputs(), cut)), false); });
    if (trial && (!trial->has_true_shapes() || trial->match(trial->truth()).misses > 0)) {
      best = std::move(trial);
    } else {
      needed.insert(longest);
    }
  }
  return best;
}

}  // namespace samewise::conformance::nearby
