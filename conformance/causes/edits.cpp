#include "conformance/causes/edits.hpp"

#include <bit>
#include <set>

#include "conformance/cases/data.hpp"

namespace samewise::conformance {
namespace {

// For a case whose graph or inputs change.
Case without_model(Case c) {
  c.earlier_calls.clear();
  c.onnx_model.clear();
  c.onnx_path.clear();
  return c;
}

Case ending_at(Case c, int node) {
  const size_t results = c.build().results[node].size();
  c.outputs.clear();
  for (size_t i = 0; i < results; ++i) c.outputs.push_back({node, static_cast<int>(i)});
  return without_model(std::move(c));
}

// Puts the reference's value in place of what a node makes. Nothing is pruned, so refs stay valid.
void make_source(const Judge& judge, Case& c, Ref made) {
  if (made.is_source()) return;
  Case part = c;
  part.outputs = {made};
  part = part.pruned();
  const Tensor value = judge.compute(part)[0];
  const Ref source = part.inputs().empty() ? c.constant(value) : c.input(value);
  for (Node& node : c.nodes) std::ranges::replace(node.inputs, made, source);
}

class Shrinker {
 public:
  Shrinker(const Judge& judge, Case c, const std::function<bool(const Case&)>& still_fails,
           double budget)
      : judge_(judge), best_(std::move(c)), still_fails_(still_fails), budget_(budget) {}

  Case run() {
    while (drop_a_node()) {
    }
    if (const auto plain = with_plain_inputs(best_)) attempt(*plain);
    while (cut_an_axis()) {
    }
    if (const auto free = without_constants(best_)) attempt(*free);
    simplify_values();
    return best_;
  }

 private:
  using Axis = std::pair<size_t, size_t>;  // A source, and one of its axes.

  bool attempt(const Case& c) {
    if (budget_ <= 0) return false;
    try {
      c.build();
    } catch (const Error&) {
      return false;
    }
    budget_ -= 1 + std::min(static_cast<double>(size_of(c)) / 4000, 8.0);
    if (!still_fails_(c)) return false;
    best_ = c;
    return true;
  }

  bool drop_a_node() {
    const Case c = best_;
    for (int node = 0; node < std::ssize(c.nodes) && computing_nodes(c) > 1; ++node) {
      const Case earlier = ending_at(c, node).pruned();
      const bool is_less =
          earlier.nodes.size() < c.nodes.size() || earlier.outputs.size() < c.outputs.size();
      if (is_less && computing_nodes(earlier) > 0 && attempt(earlier)) return true;
    }
    for (int node = static_cast<int>(c.nodes.size()); node-- > 0;) {
      if (std::ranges::count(c.outputs, node, &Ref::node) != 0) continue;
      Case later = without_model(c);
      make_source(judge_, later, {node, 0});
      later = later.pruned();
      if (later.nodes.size() < c.nodes.size() && attempt(later)) return true;
    }
    return false;
  }

  // Axes of one size are often tied to each other, but not always all of them.
  std::vector<std::vector<Axis>> axis_sets(int64_t size) const {
    std::vector<Axis> all;
    for (size_t k = 0; k < best_.sources.size(); ++k) {
      const Shape shape = best_.sources[k].tensor.shape();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == size) all.emplace_back(k, axis);
      }
    }
    std::vector<std::vector<Axis>> sets = {all};
    for (size_t i = 0; i < all.size() && all.size() > 1 && all.size() < 9; ++i) {
      sets.push_back({all[i]});
      for (size_t j = 0; j < i && all.size() > 2; ++j) sets.push_back({all[j], all[i]});
    }
    return sets;
  }

  Case cut(const std::vector<Axis>& axes, int64_t size, int64_t start, int64_t length,
           bool in_attributes) const {
    Case c = without_model(best_);
    for (const auto& [k, axis] : axes)
      c.sources[k].tensor = narrowed(c.sources[k].tensor, axis, start, length);
    for (Node& node : c.nodes) {
      if (node.has("k"))
        node = node.with({"k", std::min(node.integer("k"), in_attributes ? length : size)});
      if (!in_attributes) continue;
      if (node.has("groups") && node.integer("groups") == size)
        node = node.with({"groups", length});
      for (const char* name : {"shape", "sizes"}) {
        if (!node.has(name)) continue;
        Ints sizes = node.ints(name);
        std::ranges::replace(sizes, size, length);
        node = node.with({name, sizes});
      }
    }
    return c;
  }

  bool cut_an_axis() {
    std::set<int64_t, std::greater<>> sizes;
    for (const Source& source : best_.sources) {
      for (const int64_t size : source.tensor.shape()) sizes.insert(size);
    }
    // Halves come before small trims, on every axis. Kernels often change at a power of two.
    for (const bool trims : {false, true}) {
      for (const int64_t size : sizes) {
        if (size < 2 || budget_ <= 0 || exhausted_.contains({size, trims})) continue;
        const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size - 1)));
        const int64_t half = (size + 1) / 2;
        using Ranges = std::set<std::pair<int64_t, int64_t>>;  // Lengths and starts.
        const Ranges ranges = trims ? Ranges{{power, 0},        {power + 1, 0},
                                             {size * 3 / 4, 0}, {size * 3 / 4, size - size * 3 / 4},
                                             {size - 1, 0},     {size - 1, 1}}
                                    : Ranges{{1, 0}, {half, 0}, {half, size - half}};
        for (const std::vector<Axis>& axes : axis_sets(size)) {
          for (const auto& [length, start] : ranges) {
            if (length == size || length == 0) continue;
            const Case with = cut(axes, size, start, length, true);
            const Case without = cut(axes, size, start, length, false);
            const bool differ = !std::ranges::equal(with.nodes, without.nodes, {},
                                                    &Node::attributes, &Node::attributes);
            if (attempt(with) || (differ && attempt(without))) return true;
          }
        }
        exhausted_.emplace(size, trims);
      }
    }
    return false;
  }

  // Small whole numbers are easy to check by hand, and made-up ones give away no model's weights.
  void simplify_values() {
    budget_ = std::max(budget_, std::min(20.0, first_budget_ / 4));
    Case small = without_model(best_);
    for (size_t k = 0; k < small.sources.size() && is_integer(small.dtype); ++k) {
      Tensor& tensor = small.sources[k].tensor;
      if (tensor.dtype() != small.dtype || !tensor.is_plain()) continue;
      const auto digit = [&](double x) {
        return std::abs(x) < 10 ? x : std::copysign(k == 0 ? 7.0 : 4.0, x);
      };
      tensor = tensor_of(small.dtype, tensor.shape(), mapped(numbers_of(tensor), digit));
    }
    if (is_integer(small.dtype) && first_budget_ > 10) attempt(small);
    Random random(0, "values");
    for (size_t k = 0; k < best_.sources.size(); ++k) {
      const Tensor old = best_.sources[k].tensor;
      if (!is_float(old.dtype()) || !old.is_plain() || size_of(best_) <= 3) continue;
      const Numbers x = numbers_of(old);
      for (const bool is_whole : {true, false}) {
        Case c = without_model(best_);
        c.has_random_data = c.has_random_data && !is_whole;
        c.sources[k].tensor = generated(old.dtype(), old.shape(), [&](int64_t i) {
          if (!std::isfinite(x[i]) || x[i] == 0) return x[i];
          return std::copysign(is_whole ? static_cast<double>(i % 7 + 1) : random.uniform(0.5, 2),
                               x[i]);
        });
        if (attempt(c)) break;
      }
    }
  }

  const Judge& judge_;
  Case best_;
  const std::function<bool(const Case&)>& still_fails_;
  double budget_;
  double first_budget_ = budget_;
  std::set<std::pair<int64_t, bool>> exhausted_;
};

}  // namespace

Tensor narrowed(const Tensor& tensor, size_t axis, int64_t start, int64_t length) {
  Shape shape = tensor.shape();
  shape[axis] = length;
  auto* origin = static_cast<std::byte*>(tensor.data()) +
                 start * tensor.strides()[axis] * element_size(tensor.dtype());
  const Tensor view = Tensor::wrap(tensor.dtype(), shape, tensor.strides(), origin,
                                   std::make_shared<Tensor>(tensor));
  return tensor.is_plain() ? view.copy() : view;
}

int64_t size_of(const Case& c) {
  int64_t size = 0;
  for (const Source& source : c.sources) size += source.tensor.count();
  return size;
}

int64_t computing_nodes(const Case& c) {
  return std::ssize(c.nodes) - std::ranges::count(c.nodes, sw_op{SW_OP_BROADCAST}, &Node::op);
}

std::optional<Case> with_plain_inputs(Case c) {
  if (std::ranges::all_of(c.inputs(), &Tensor::is_plain)) return std::nullopt;
  for (Source& source : c.sources) source.tensor = source.tensor.plain();
  return c;
}

std::optional<Case> without_constants(Case c) {
  if (std::ranges::none_of(c.sources, &Source::is_constant)) return std::nullopt;
  for (Source& source : c.sources) source.is_constant = false;
  return without_model(std::move(c));
}

std::optional<Case> without_broadcasts(const Judge& judge, Case c) {
  return with_results_of(judge, std::move(c), [](const Case& in, int node) {
    return in.nodes[node].op == SW_OP_BROADCAST;
  });
}

std::optional<Case> with_results_of(const Judge& judge, Case c,
                                    const std::function<bool(const Case&, int node)>& is_chosen) {
  const size_t before = c.nodes.size();
  for (int node = 0; node < std::ssize(c.nodes); ++node) {
    if (is_chosen(c, node)) make_source(judge, c, {node, 0});
  }
  c = c.pruned();
  return c.nodes.size() < before ? std::optional(without_model(std::move(c))) : std::nullopt;
}

bool is_one_elementwise_node(const Case& c) {
  return computing_nodes(c) == 1 && (c.nodes.back().info().traits & SW_TRAIT_ELEMENTWISE) != 0;
}

std::optional<Case> as_vector(Case c, const Ints& elements) {
  if (!is_one_elementwise_node(c)) return std::nullopt;
  const Shape shape = c.build().results.back()[0].shape();
  const Shape vector = {std::ssize(elements)};
  if (element_count(shape) == 0) return std::nullopt;
  for (Source& source : c.sources) {
    if (source.tensor.shape() == shape && (c.nodes.size() == 1 || !shape.empty())) {
      source.tensor = picked(source.tensor, vector, elements);
    } else if (source.tensor.rank() != 0) {
      return std::nullopt;
    }
  }
  for (Node& node : c.nodes) {
    if (node.op == SW_OP_BROADCAST) node = node.with({"shape", vector});
  }
  return without_model(std::move(c));
}

Case node_alone(const Judge& judge, const Case& c, int node) {
  Case alone = ending_at(c, node);
  for (size_t k = 0; k < c.nodes[node].inputs.size(); ++k) {
    const Ref ref = alone.nodes[node].inputs[k];
    const bool is_broadcast = !ref.is_source() && alone.nodes[ref.node].op == SW_OP_BROADCAST;
    make_source(judge, alone, is_broadcast ? alone.nodes[ref.node].inputs[0] : ref);
  }
  alone.op = c.nodes[node].op;
  return alone.pruned();
}

Case shrunk(const Judge& judge, Case c, const std::function<bool(const Case&)>& still_fails,
            double budget) {
  return Shrinker(judge, std::move(c), still_fails, budget).run();
}

}  // namespace samewise::conformance
