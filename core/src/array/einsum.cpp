// Einsum, as a series of matrix products.
#include <algorithm>
#include <cctype>
#include <map>

#include "array/function.hpp"

namespace samewise::core::array {
namespace {

// A letter is its own label. The axes of an ellipsis are ..., -2, -1.
using Labels = Ints;
using LabelSizes = std::map<int64_t, int64_t>;

struct Factor {
  Term value;
  Labels labels;  // One for each axis.
};

bool holds(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

template <class Predicate>
Labels labels_where(const Labels& labels, const Predicate& wanted) {
  Labels found;
  std::copy_if(labels.begin(), labels.end(), std::back_inserter(found), wanted);
  return found;
}

Labels parse_labels(std::string_view term, int64_t ellipsis_rank) {
  Labels labels;
  bool has_ellipsis = false;
  for (size_t i = 0; i < term.size(); ++i) {
    if (std::isalpha(static_cast<unsigned char>(term[i]))) {
      labels.push_back(term[i]);
    } else if (term.substr(i, 3) == "..." && !std::exchange(has_ellipsis, true)) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else {
      refuse("the term \"", term, "\" of the equation must be letters and at most one \"...\"");
    }
  }
  return labels;
}

std::vector<Factor> parse_factors(std::string_view terms, const Terms& operands) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(operands)) {
    refuse("\"", terms, "\" does not have one term for each of the ", operands.size(), " operands");
  }
  std::vector<Factor> factors;
  for (const Term& operand : operands) {
    // Once 16-bit floats are widened, no op would notice.
    if (operand.dtype() != operands[0].dtype()) {
      refuse("the operands are ", dtype_text(operands[0].dtype()), " and ",
             dtype_text(operand.dtype()), ", but must have one type");
    }
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    Labels labels = parse_labels(term, operand.rank() - std::ssize(parse_labels(term, 0)));
    if (std::ssize(labels) != operand.rank()) {
      refuse("the term \"", term, "\" does not fit the shape ", list_text(operand.shape()));
    }
    factors.push_back({operand, std::move(labels)});
  }
  return factors;
}

// A size of 1 broadcasts.
LabelSizes sizes_of_labels(const std::vector<Factor>& factors) {
  LabelSizes sizes;
  for (const auto& [value, labels] : factors) {
    for (int64_t axis = 0; axis < value.rank(); ++axis) {
      const int64_t size = value.shape()[axis];
      int64_t& common = sizes.try_emplace(labels[axis], size).first->second;
      if (common == 1) common = size;
      if (size != 1 && size != common) {
        refuse("\"", labels[axis] < 0 ? "..." : std::string(1, static_cast<char>(labels[axis])),
               "\" stands for both ", common, " and ", size);
      }
    }
  }
  return sizes;
}

Labels result_labels(std::string_view equation, const std::vector<Factor>& factors) {
  std::map<int64_t, int64_t> uses;
  for (const Factor& factor : factors) {
    for (const int64_t label : factor.labels) ++uses[label];
  }
  Labels labels;
  const size_t arrow = equation.find("->");
  if (arrow == equation.npos) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  labels = parse_labels(equation.substr(arrow + 2), uses.empty() ? 0 : -uses.begin()->first);
  for (const int64_t label : labels) {
    if (uses.erase(label) == 0) {
      refuse("the result of \"", equation, "\" repeats a letter, or has one that no operand has");
    }
  }
  return labels;
}

// Drops the axes that broadcast, and takes the diagonal of those with one label.
Factor with_distinct_labels(Factor factor, const LabelSizes& sizes) {
  auto& [value, labels] = factor;
  for (int64_t axis = value.rank() - 1; axis >= 0; --axis) {
    if (value.shape()[axis] == sizes.at(labels[axis])) continue;
    value =
        reshape(value, joined(sizes_of(value, 0, axis), sizes_of(value, axis + 1, value.rank())));
    labels.erase(labels.begin() + axis);
  }
  for (int64_t axis = value.rank() - 1; axis > 0; --axis) {
    const int64_t first = std::ranges::find(labels, labels[axis]) - labels.begin();
    if (first == axis) continue;
    const int64_t size = value.shape()[axis];
    const Term square = move_axis(move_axis(value, axis, -1), first, -1);
    const Term flat = reshape(square, joined(sizes_of(square, 0, -2), {size * size}));
    value = move_axis(slice(flat, -1, 0, size, size + 1), -1, first);
    labels.erase(labels.begin() + axis);
  }
  return factor;
}

// With the axes in the order of `wanted`, and summed over the others.
Term arranged(const Factor& factor, const Labels& wanted) {
  Ints summed;
  Labels kept;
  for (int64_t axis = 0; axis < factor.value.rank(); ++axis) {
    const int64_t label = factor.labels[axis];
    holds(wanted, label) ? kept.push_back(label) : summed.push_back(axis);
  }
  Ints permutation;
  for (const int64_t label : wanted) {
    permutation.push_back(std::ranges::find(kept, label) - kept.begin());
  }
  return transpose(summed.empty() ? factor.value : reduce(factor.value, SW_REDUCE_SUM, summed),
                   permutation);
}

Factor contracted(const Factor& a, const Factor& b, const Labels& needed, const LabelSizes& sizes) {
  const auto in_a = [&](int64_t label) { return holds(a.labels, label); };
  const auto in_b = [&](int64_t label) { return holds(b.labels, label); };
  const auto stays = [&](int64_t label) { return holds(needed, label); };
  const Labels batch = labels_where(a.labels, [&](int64_t l) { return in_b(l) && stays(l); });
  const Labels inner = labels_where(a.labels, [&](int64_t l) { return in_b(l) && !stays(l); });
  const Labels rows = labels_where(a.labels, [&](int64_t l) { return !in_b(l) && stays(l); });
  const Labels columns = labels_where(b.labels, [&](int64_t l) { return !in_a(l) && stays(l); });
  const auto shape_for = [&](Labels labels) {
    for (int64_t& label : labels) label = sizes.at(label);
    return labels;
  };
  const auto matrices = [&](const Factor& x, const Labels& down, const Labels& across) {
    const Ints matrix = {Type{0, shape_for(down)}.count(), Type{0, shape_for(across)}.count()};
    return reshape(arranged(x, joined(joined(batch, down), across)),
                   joined(shape_for(batch), matrix));
  };
  const Term left = matrices(a, rows, inner);
  const Term right = matrices(b, inner, columns);
  const Labels labels = joined(joined(batch, rows), columns);
  const Term product = inner.empty() ? left * right : cast(matmul(left, right), left.dtype());
  return {reshape(product, shape_for(labels)), labels};
}

// The factor that adds the least to the size of `product`, which keeps outer products for last.
size_t cheapest_partner(const Factor& product, const std::vector<Factor>& factors,
                        const LabelSizes& sizes) {
  const auto growth = [&](const Factor& factor) {
    double ratio = 1;
    for (const int64_t label : factor.labels) {
      const auto size = static_cast<double>(std::max<int64_t>(sizes.at(label), 1));
      ratio *= holds(product.labels, label) ? 1 / size : size;
    }
    return ratio;
  };
  return std::ranges::min_element(factors, {}, growth) - factors.begin();
}

Term einsum(FunctionCall& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  std::vector<Factor> factors =
      parse_factors(std::string_view(equation).substr(0, equation.find("->")), call.operands());
  const LabelSizes sizes = sizes_of_labels(factors);
  const Labels result = result_labels(equation, factors);
  for (Factor& factor : factors) {
    factor.value = factor.value.widened();
    factor = with_distinct_labels(factor, sizes);
  }
  const auto take = [&](size_t index) {
    Factor factor = factors[index];
    factors.erase(factors.begin() + static_cast<ptrdiff_t>(index));
    return factor;
  };
  Factor product = take(0);
  while (!factors.empty()) {
    const Factor partner = take(cheapest_partner(product, factors, sizes));
    Labels needed = result;
    for (const Factor& later : factors) needed = joined(std::move(needed), later.labels);
    product = contracted(product, partner, needed, sizes);
  }
  return cast(arranged(product, result), call.operand(0).dtype());
}

}  // namespace

FunctionDefs einsum_functions() {
  return {{"einsum(equation: str, *operands)", "As NumPy's, such as \"bij,bjk->bik\".", einsum}};
}

}  // namespace samewise::core::array
