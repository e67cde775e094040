// Edits that keep some steps of our lowering in a narrower type. They need no defining function.
#include <set>

#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

// Each edit runs the steps one at a time.
constexpr size_t most_narrowed_steps = 24;

struct NarrowType {
  sw_dtype wide;
  sw_dtype narrow;
};

Tensor through(const Tensor& tensor, NarrowType type) {
  if (is_float(type.wide)) return converted(converted(tensor, type.narrow), type.wide);
  const Tensor wrapped = tensor_of_words(type.narrow, tensor.shape(), words_of(tensor));
  return tensor_of_words(type.wide, tensor.shape(), words_of(wrapped));
}

bool overflows(const Tensor& tensor, NarrowType type) {
  return tensor.dtype() == type.wide && std::ranges::any_of(numbers_of(tensor), [&](double x) {
           return std::isfinite(x) && (x > highest(type.narrow) || x < lowest(type.narrow));
         });
}

bool underflows(const Tensor& tensor, NarrowType type) {
  return tensor.dtype() == type.wide && is_float(type.wide) &&
         std::ranges::any_of(numbers_of(tensor), [&](double x) {
           return x != 0 && std::abs(x) < Format::of(type.narrow).tiny() / 16;
         });
}

// A mean is a sum at first. This is how many terms it has, and 1 for any other step.
double terms_of(const Node& step, const BuiltGraph& graph, const Tensor& result) {
  if (step.op == SW_OP_AVG_POOL) return static_cast<double>(element_count(step.ints("window")));
  if (!has_part(op_name(step.op), "mean") || result.count() == 0) return 1;
  return static_cast<double>(element_count(graph[step.inputs[0]].shape())) /
         static_cast<double>(result.count());
}

Tensor times(const Tensor& tensor, double factor) {
  return factor == 1 ? tensor : mapped(tensor, [factor](double x) { return x * factor; });
}

std::string step_text(const Node& step) {
  const std::string name = op_name(step.op);
  if (name == "mul" && step.inputs[0] == step.inputs[1]) return "squares";
  return name == "mul"                            ? "products"
         : name == "add" || has_part(name, "sum") ? "sums"
                                                  : "values of " + name;
}

}  // namespace

// Only where a range is left: rivals that bound the error say more about mere rounding.
void offer_narrowings(Catalogue& c) {
  const Case steps = c.program.steps();
  if (steps.nodes.size() < 2 || steps.nodes.size() > most_narrowed_steps) return;
  Tensors results;
  c.program.run_steps(steps, [&](size_t, const Tensor& t) { return results.emplace_back(t); });
  const BuiltGraph graph = steps.build();
  Numbers terms;
  for (size_t i = 0; i < results.size(); ++i)
    terms.push_back(terms_of(steps.nodes[i], graph, results[i]));
  for (const NarrowType type : {NarrowType{SW_F32, SW_F16}, NarrowType{SW_F64, SW_F32},
                                NarrowType{SW_I32, SW_I16}, NarrowType{SW_I64, SW_I32}}) {
    std::set<std::string> earlier;
    for (size_t last = 0; last + 1 < results.size(); ++last) {
      const bool is_large = overflows(times(results[last], terms[last]), type);
      const bool computes = !is_among(op_name(steps.nodes[last].op),
                                      "cast pad slice reshape transpose broadcast concat");
      if (!computes || (!is_large && !underflows(results[last], type))) continue;
      const std::string own = terms[last] > 1 ? "sums" : step_text(steps.nodes[last]);
      const auto offer = [&](const std::string& which, size_t first) {
        Edit& edit =
            c.offer(Stage::far, "step-narrowed", {dtype_name(type.narrow)}, [=](Program& p) {
              p.change_steps([=](size_t step, const Tensor& t) {
                if (step < first || step > last || t.dtype() != type.wide) return t;
                return times(through(times(t, terms[step]), type), 1 / terms[step]);
              });
            });
        edit.arguments[1] = which;
        edit.arguments[2] = is_large ? "overflow" : "underflow";
        edit.may_give_constant = true;
      };
      earlier.insert(own);
      offer(fmt::format("{}", fmt::join(earlier, " and ")), 0);
      offer(own, last);
    }
  }
}

}  // namespace samewise::conformance::nearby
