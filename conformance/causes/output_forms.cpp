#include "conformance/causes/output_forms.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

using Seen = const SeenOutput&;
using Found = std::optional<OutputForm>;

template <class Test>
bool at_every_element(Seen o, const Test& test) {
  for (int64_t i = 0; i < o.count(); ++i) {
    if (!test(i)) return false;
  }
  return true;
}

// A form that is a test of each element, if it holds.
template <class Test>
Found if_each(Seen o, std::string_view key, Test test, std::array<std::string, 2> arguments = {},
              std::string numbers = {}) {
  const auto holds = [test](Seen on) {
    return at_every_element(on, [&](int64_t i) { return test(on, i); });
  };
  if (!holds(o)) return std::nullopt;
  return OutputForm{key, holds, std::move(arguments), std::move(numbers)};
}

// The first form that `find` gives for an axis of at least two elements.
template <class Find>
Found along_some_axis(Seen o, const Find& find) {
  for (int64_t axis = 0; axis < std::ssize(o.shape); ++axis) {
    if (o.shape[axis] < 2) continue;
    if (Found form = find(Rows(o.shape, axis), std::to_string(axis))) return form;
  }
  return std::nullopt;
}

double largest_finite(const Numbers& numbers) {
  double most = 0;
  for (const double x : numbers) most = std::isfinite(x) ? std::max(most, std::abs(x)) : most;
  return most;
}

bool has_varied_values(Seen o) {
  Numbers values = o.truth;
  std::erase_if(values, is_non_finite);
  std::ranges::sort(values);
  return std::unique(values.begin(), values.end()) - values.begin() > 2;
}

Found all_zeros(Seen o) {
  return if_each(o, "gives-zeros", [](Seen on, int64_t i) { return on.y[i] == 0; });
}

Found one_value(Seen o) {
  const auto test = [value = o.y[0]](Seen on, int64_t i) { return on.is(i, value, 0); };
  return if_each(o, "gives-constant", test, {}, number_text(o.dtype, o.y[0]));
}

Found copy_of_an_input(Seen o) {
  for (size_t k = 0; k < o.inputs.size(); ++k) {
    const auto holds = [k](Seen on) {
      if (k >= on.inputs.size() || on.inputs[k].count() != on.count()) return false;
      const Numbers x = numbers_of(on.inputs[k]);
      return at_every_element(on, [&](int64_t i) { return on.is(i, x[i], 0); });
    };
    if (holds(o)) return OutputForm{"input-passed-through", holds, {std::to_string(k + 1)}};
  }
  return std::nullopt;
}

Found sign_flipped(Seen o) {
  return if_each(o, "output-negated",
                 [](Seen on, int64_t i) { return on.is(i, -on.truth[i], on.slack[i]); });
}

// A factor or an offset, and how well it is known.
struct Estimate {
  double value = 0;
  double doubt = infinity;
};

// One estimate for each position along the rows, from the element that gives it most exactly.
Found affine(Seen o, bool multiplies, const Rows& rows, const std::string& axis) {
  std::vector<Estimate> best(rows.length, {multiplies ? 1.0 : 0.0});
  for (int64_t i = 0; i < o.count(); ++i) {
    const double rounding = is_float(o.dtype) ? Format::of(o.dtype).spacing(o.y[i]) : 0;
    const double ratio = o.y[i] / o.truth[i];
    const Estimate own =
        multiplies
            ? Estimate{ratio, (std::abs(ratio) * o.slack[i] + rounding) / std::abs(o.truth[i])}
            : Estimate{o.y[i] - o.truth[i], o.slack[i] + rounding};
    Estimate& known = best[rows.position(i)];
    if (std::isfinite(own.value) && own.doubt < known.doubt) known = own;
  }
  // A factor that is this near to 1 is a matter of accuracy, and 0 is no factor.
  const auto is_telling = [](Estimate e) { return e.value != 0 && std::abs(e.value - 1) > 1e-3; };
  if (multiplies && std::ranges::none_of(best, is_telling)) return std::nullopt;
  for (Estimate& estimate : best) estimate.doubt = std::isinf(estimate.doubt) ? 0 : estimate.doubt;
  const auto test = [=](Seen on, int64_t i) {
    const auto [value, doubt] = best[rows.position(i)];
    const double x = on.truth[i];
    const double rounding = is_float(on.dtype) ? Format::of(on.dtype).spacing(on.y[i]) : 1e-6;
    if (!std::isfinite(x)) return on.is(i, multiplies ? x * value : x, 0);
    return multiplies
               ? on.is(i, x * value, std::abs(value) * on.slack[i] + std::abs(x) * doubt + rounding)
               : on.is(i, x + value, on.slack[i] + doubt + rounding);
  };
  if (axis.empty()) {
    return if_each(o, multiplies ? "output-scaled" : "output-offset", test, {},
                   fmt::format("{:.4g}", best[0].value));
  }
  return if_each(o, multiplies ? "output-scaled/channels" : "output-offset/channels", test, {axis});
}

template <bool Multiplies>
Found affine_throughout(Seen o) {
  return has_varied_values(o) ? affine(o, Multiplies, Rows({1}, 0), "") : Found();
}

template <bool Multiplies>
Found affine_by_channel(Seen o) {
  return along_some_axis(o, [&](const Rows& rows, const std::string& axis) {
    return rows.count > 2 && has_varied_values(o) ? affine(o, Multiplies, rows, axis) : Found();
  });
}

Found clamped_output(Seen o) {
  double low = -infinity;
  double high = infinity;
  for (int64_t i = 0; i < o.count(); ++i) {
    if (o.wrong[i] != 0) (o.y[i] < o.truth[i] ? high : low) = o.y[i];
  }
  if (!(low < high) || o.wrong_count < 2 || o.wrong_count == o.count()) return std::nullopt;
  const auto test = [=](Seen on, int64_t i) {
    return on.is(i, std::clamp(on.truth[i], low, high), on.slack[i]);
  };
  return if_each(o, "output-clamped", test, {},
                 fmt::format("to [{}, {}]", number_text(SW_F32, low), number_text(SW_F32, high)));
}

// Where element i of a transpose comes from.
int64_t transposed_from(const Shape& shape, const Ints& strides, const Ints& order, int64_t i) {
  int64_t from = 0;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    from += i % shape[*axis] * strides[*axis];
    i /= shape[*axis];
  }
  return from;
}

Found transposed_output(Seen o) {
  const auto is_in_place = [&](int64_t i) { return o.holds(i, i); };
  if (o.true_shape.size() > 6 || at_every_element(o, is_in_place)) return std::nullopt;
  for (const bool is_inverse : {false, true}) {
    const Shape& shape = is_inverse ? o.shape : o.true_shape;
    const Ints strides = dense_strides(shape);
    Ints order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    while (shape.size() <= 6 && std::ranges::next_permutation(order).found) {
      const auto test = [=](Seen on, int64_t i) {
        const int64_t from = transposed_from(shape, strides, order, i);
        return is_inverse ? on.holds(from, i) : on.holds(i, from);
      };
      if (Found form = if_each(o, is_inverse ? "output-transposed/layout" : "output-transposed",
                               test, {fmt::format("{}", order)})) {
        return form;
      }
    }
  }
  return std::nullopt;
}

Found reversed_output(Seen o) {
  for (unsigned mask = 1; mask < 1U << o.shape.size(); ++mask) {
    std::vector<Rows> lines;
    Ints axes;
    for (int64_t axis = 0; axis < std::ssize(o.shape); ++axis) {
      if ((mask >> axis & 1U) == 0) continue;
      lines.emplace_back(o.shape, axis);
      axes.push_back(axis);
    }
    const auto test = [lines](Seen on, int64_t i) {
      int64_t from = i;
      for (const Rows& rows : lines) from += (rows.length - 1 - 2 * rows.position(i)) * rows.step;
      return on.holds(i, from);
    };
    const std::string which =
        fmt::format("ax{}s {}", axes.size() == 1 ? 'i' : 'e', fmt::join(axes, ", "));
    if (Found form = if_each(o, "output-reversed", test, {which})) return form;
  }
  return std::nullopt;
}

Found repeated_output(Seen o) {
  return along_some_axis(o, [&](const Rows& rows, const std::string& axis) -> Found {
    for (const int64_t kept : {int64_t{0}, rows.length - 1}) {
      const auto test = [=](Seen on, int64_t i) {
        return on.holds(i, i + (kept - rows.position(i)) * rows.step);
      };
      if (Found form = if_each(o, "output-repeated", test, {kept == 0 ? "first" : "last", axis}))
        return form;
    }
    return std::nullopt;
  });
}

// What a shift brings in from outside may be anything, so most of each row has to stay inside.
template <bool Wraps>
Found moved_output(Seen o) {
  return along_some_axis(o, [&](const Rows& rows, const std::string& axis) -> Found {
    const int64_t farthest = std::min<int64_t>(Wraps ? rows.length / 2 : (rows.length - 1) / 2, 64);
    for (int64_t n = 2; n <= 2 * farthest + 1; ++n) {
      const int64_t by = n % 2 == 0 ? n / 2 : -(n / 2);
      const auto test = [=](Seen on, int64_t i) {
        const int64_t from = rows.position(i) - by;
        if (!Wraps && (from < 0 || from >= rows.length)) return true;
        return on.holds(i, i + ((from + rows.length) % rows.length - rows.position(i)) * rows.step);
      };
      // Equal neighbours fit any shift, which must explain an element that is wrong.
      const auto is_idle = [&](int64_t i) {
        return o.wrong[i] == 0 || rows.position(i) < by || rows.position(i) - by >= rows.length;
      };
      const std::string amount =
          Wraps ? std::to_string(by) : fmt::format("{} {}", n / 2, by > 0 ? "earlier" : "later");
      Found form = if_each(o, Wraps ? "output-rolled" : "output-shifted", test, {axis, amount});
      if (form && (Wraps || !at_every_element(o, is_idle))) return form;
    }
    return std::nullopt;
  });
}

// The first and the last position along the rows at which an element is wrong.
std::pair<int64_t, int64_t> wrong_span(Seen o, const Rows& rows) {
  std::pair<int64_t, int64_t> span(rows.length, -1);
  for (int64_t i = 0; i < o.count(); ++i) {
    if (o.wrong[i] == 0) continue;
    span = {std::min(span.first, rows.position(i)), std::max(span.second, rows.position(i))};
  }
  return span;
}

Found zeros_in_a_part(Seen o) {
  return along_some_axis(o, [&](const Rows& rows, const std::string& axis) -> Found {
    const auto span = wrong_span(o, rows);
    if (span.second - span.first + 1 == rows.length) return std::nullopt;
    const auto test = [=](Seen on, int64_t i) {
      const bool is_inside = rows.position(i) >= span.first && rows.position(i) <= span.second;
      return is_inside ? on.y[i] == 0 : on.holds(i, i);
    };
    return if_each(o, "zeros-in-part", test,
                   {axis, span.first == span.second
                              ? fmt::format("at index {}", span.first)
                              : fmt::format("from index {} to {}", span.first, span.second)});
  });
}

Found in_another_order(Seen o) {
  const auto holds = [](Seen on) {
    const auto is_less = [](double a, double b) { return a < b || (is_nan(b) && !is_nan(a)); };
    SeenOutput sorted = on;
    std::ranges::sort(sorted.y, is_less);
    std::ranges::sort(sorted.truth, is_less);
    // Many values lie so close together that a wide tolerance would match any others.
    const double tolerance = std::min(largest_finite(on.slack), 1e-3 * largest_finite(on.truth));
    return at_every_element(on,
                            [&](int64_t i) { return sorted.is(i, sorted.truth[i], tolerance); });
  };
  return has_varied_values(o) ? Found({"elements-reordered", holds}) : Found();
}

// All of the work of an op that is several of ours, done in a narrower type.
Found in_a_narrower_type(Seen o) {
  const std::pair<sw_dtype, const char*> types[] = {
      {SW_BF16, "narrowed-to-bf16"}, {SW_F16, "narrowed-to-f16"}, {SW_F32, "narrowed-to-f32"}};
  for (const auto& [narrow, key] : types) {
    const Format f = Format::of(narrow);
    if (!is_float(o.dtype) || Format::of(o.dtype).precision < f.precision + 8) continue;
    const auto holds = [f](Seen on) {
      const double tolerance =
          (f.precision > 11 ? 256 : 8) * f.roundoff() * largest_finite(on.truth);
      return at_every_element(on, [&](int64_t i) {
        return on.is(i, f.nearest(on.y[i]), 0) && on.is(i, on.truth[i], tolerance);
      });
    };
    if (holds(o)) return OutputForm{key, holds};
  }
  return std::nullopt;
}

Found right_only_at_first(Seen o) {
  return along_some_axis(o, [&](const Rows& rows, const std::string& axis) -> Found {
    const int64_t first = wrong_span(o, rows).first;
    const auto holds = [=](Seen on) {
      const auto is_right = [&](int64_t i) { return rows.position(i) >= first || on.holds(i, i); };
      return at_every_element(on, is_right) &&
             4 * on.wrong_count >= 3 * rows.count * (rows.length - first);
    };
    if (first * rows.count < 2 || !holds(o)) return std::nullopt;
    return OutputForm{"only-first-right", holds, {std::to_string(first), axis}};
  });
}

}  // namespace

SeenOutput::SeenOutput(const Expected& expected, const Tensor& actual, Tensors case_inputs)
    : dtype(actual.dtype()),
      shape(actual.shape()),
      true_shape(expected.value.shape()),
      y(numbers_of(actual)),
      truth(numbers_of(expected.value)),
      slack(y.size()),
      wrong(is_misshapen() ? std::vector<uint8_t>(y.size(), 1) : outside(expected, actual)),
      wrong_count(std::ranges::count(wrong, 1)),
      inputs(std::move(case_inputs)) {
  double largest_error = 0;
  for (int64_t i = 0; i < count(); ++i)
    largest_error = std::fmax(largest_error, std::abs(y[i] - truth[i]));
  // A runtime's functions are often a little out of bounds, besides the fault that is described.
  const double inaccuracy =
      is_float(dtype) ? std::min(64 * Format::of_sum(dtype).roundoff() * largest_finite(truth),
                                 largest_error / 64)
                      : 0;
  for (int64_t i = 0; i < count(); ++i) {
    if (!expected.is_exact() && std::isfinite(truth[i])) {
      slack[i] = inaccuracy +
                 std::fmax(0, std::fmax(expected.high[i] - truth[i], truth[i] - expected.low[i]));
    }
    has_gross_errors = has_gross_errors || (wrong[i] != 0 && !is(i, truth[i], 4 * slack[i]));
  }
}

bool SeenOutput::is(int64_t i, double value, double tolerance) const {
  return y[i] == value || (is_nan(y[i]) && is_nan(value)) || std::abs(y[i] - value) <= tolerance;
}

std::span<const FormFinder> form_finders() {
  using enum DescriptionKind;
  static constexpr FormFinder finders[] = {
      {"gives-zeros", plain, all_zeros},
      {"gives-constant", plain, one_value},
      {"narrowed-to-", related, in_a_narrower_type, false},
      {"input-passed-through", related, copy_of_an_input},
      {"output-negated", related, sign_flipped},
      {"output-scaled", related, affine_throughout<true>},
      {"output-offset", related, affine_throughout<false>},
      {"output-reversed", related, reversed_output},
      {"output-transposed", related, transposed_output, true, true},
      {"output-repeated", related, repeated_output},
      {"output-rolled", related, moved_output<true>},
      {"output-shifted", related, moved_output<false>},
      {"zeros-in-part", related, zeros_in_a_part},
      {"output-clamped", related, clamped_output},
      {"output-scaled", related, affine_by_channel<true>},
      {"output-offset", related, affine_by_channel<false>},
      {"elements-reordered", related, in_another_order},
      {"only-first-right", partial, right_only_at_first}};
  return finders;
}

}  // namespace samewise::conformance
