// Losses, as PyTorch defines them.
#pragma once

#include <samewise/cpp/array.hpp>
#include <samewise/cpp/grad.hpp>
#include <samewise/cpp/nn/scope.hpp>

namespace samewise::nn {

enum class Reduction { mean, sum, none };

namespace detail {

// A target never broadcasts: [8] against [8, 1] would quietly compare all 64 pairs.
inline void need_shape(const Value& target, const Shape& shape) {
  if (target.shape() == shape) return;
  throw Error(SW_INVALID_ARGUMENT,
              "the target is " + shape_text(target.shape()) + ", but must be " + shape_text(shape));
}

template <class Each>
Value loss(const Value& x, const Operand& target, Reduction reduction, const Each& each) {
  return with_line(target.where(), [&] {
    if (target.value() != nullptr) need_shape(*target.value(), x.shape());
    // A number takes the type and shape of x.
    samewise::detail::ArrayCall typed("broadcast_arrays", target.where());
    Value terms = each(typed.add(target).add(x).result());
    if (reduction == Reduction::none) return terms;
    return reduction == Reduction::sum ? sum(terms) : mean(terms);
  });
}

}  // namespace detail

// In these five, the target is a value of the prediction's shape and type, or a number.

inline Value mse_loss(const Value& x, const Operand& target,
                      Reduction reduction = Reduction::mean) {
  return detail::loss(x, target, reduction, [&](const Value& y) {
    const Value error = x - y;
    return error * error;
  });
}

inline Value l1_loss(const Value& x, const Operand& target, Reduction reduction = Reduction::mean) {
  return detail::loss(x, target, reduction, [&](const Value& y) { return abs(x - y); });
}

// Quadratic up to an error of `delta`, and linear from there. With 1 it is the smooth L1 loss.
inline Value huber_loss(const Value& x, const Operand& target,
                        Reduction reduction = Reduction::mean, double delta = 1) {
  return detail::loss(x, target, reduction, [&](const Value& y) {
    if (!(delta > 0)) throw Error(SW_INVALID_ARGUMENT, "huber_loss: `delta` must be above 0");
    const Value error = abs(x - y);
    return select(error < delta, 0.5 * error * error, delta * (error - 0.5 * delta));
  });
}

// Each logarithm is at least -100. Prefer the form that takes logits, which does not saturate.
inline Value binary_cross_entropy(const Value& probabilities, const Operand& target,
                                  Reduction reduction = Reduction::mean) {
  // The logarithm never sees a 0, whose gradient would be NaN even where it is not selected.
  const auto bounded_log = [](const Value& p) {
    const Value is_zero = equal(p, 0);
    return select(is_zero, -100, maximum(log(select(is_zero, 1, p)), -100));
  };
  return detail::loss(probabilities, target, reduction, [&](const Value& y) {
    return -(y * bounded_log(probabilities) + (1 - y) * bounded_log(1 - probabilities));
  });
}

inline Value binary_cross_entropy_with_logits(const Value& logits, const Operand& target,
                                              Reduction reduction = Reduction::mean) {
  return detail::loss(logits, target, reduction, [&](const Value& y) {
    return y * softplus(-logits) + (1 - y) * softplus(logits);
  });
}

// The classes are on the last axis of the logits. The target is probabilities of the same shape, or
// integer labels that lack that axis. A negative label is left out, of a mean's count too; one past
// the last class gives NaN.
inline Value cross_entropy(const Value& logits, const Value& target,
                           Reduction reduction = Reduction::mean,
                           const Where& where = Where::current()) {
  return detail::with_line(where, [&] {
    const Value negative_logs = -log_softmax(logits, -1);
    const Shape shape = logits.shape();
    const int64_t classes = shape.back();
    Value terms;
    Value counted;
    if (is_float(target.dtype())) {
      detail::need_shape(target, shape);
      terms = sum(target * negative_logs, {-1});
    } else {
      detail::need_shape(target, {shape.begin(), shape.end() - 1});
      const Value labels = cast(target, SW_I64);
      const Value hot = equal(expand_dims(labels, -1), arange(logits.graph(), classes));
      terms = select(labels < classes, sum(select(hot, negative_logs, 0), {-1}), NAN);
      counted = sum(labels >= 0);
    }
    if (reduction == Reduction::none) return terms;
    if (reduction == Reduction::mean && !counted) return mean(terms);
    if (reduction == Reduction::sum) return sum(terms);
    // In f16 both the sum and the count could overflow.
    const sw_dtype wide = detail::widened(terms.dtype());
    return cast(sum(cast(terms, wide)) / cast(counted, wide), terms.dtype());
  });
}

}  // namespace samewise::nn
