#include "conformance/conversion/causes/relation.hpp"

#include <bit>
#include <set>

#include "conformance/causes/nearby/arrange.hpp"
#include "conformance/conversion/causes/wording.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

class Relations {
 public:
  Relations(const Tensor& right, const Tensor& given, const Storage& storage)
      : storage_(storage),
        shape_(right.shape()),
        strides_(dense_strides(shape_)),
        right_(span_of(right)),
        given_(span_of(given)),
        sample_(sample_of(right.count())),
        slack_(1e-5 * mean_magnitude(right)),
        is_stray_(right.count()) {
    storage.for_strays(given, right, slack_, [&](int64_t i, size_t) {
      is_stray_[i] = true;
      ++strays_;
      return true;
    });
    floor_ = 1.5 * storage.noise(mean_magnitude(given)) + 1e-5 * mean_magnitude(given);
    error_ = error_of([&](int64_t i) { return right_[i]; });
  }

  Relation find() const {
    const auto is_zero = [](float x) { return x == 0; };
    if (any_stray([&](int64_t i) { return !std::isfinite(given_[i]); }))
      return {Relation::not_finite, "has NaN or infinity"};
    if (std::ranges::all_of(given_, is_zero)) return {Relation::other, "is all zeros"};
    if (std::ranges::count(given_, 1.0F) == count()) return {Relation::other, "is all ones"};
    for (const auto test :
         {&Relations::clipped, &Relations::affine, &Relations::moved, &Relations::in_some_slices,
          &Relations::reordered, &Relations::affine_by_slices, &Relations::rounded,
          &Relations::in_some_elements}) {
      if (const std::optional<Relation> found = (this->*test)()) return *found;
    }
    const double size = error_of([](int64_t) { return 0.0; });
    if (error_ > 0.9 * size) return {Relation::unrelated, "is unrelated to the original's"};
    return {Relation::noisy, fmt::format("differs from the original's by {} of its size",
                                         percent_text(error_ / size))};
  }

 private:
  using Element = std::function<double(int64_t)>;
  using Found = std::optional<Relation>;

  int64_t count() const { return std::ssize(right_); }
  int64_t index_along(size_t axis, int64_t i) const { return i / strides_[axis] % shape_[axis]; }

  Relation::Kind by_channel(Relation::Kind kind) const {
    return storage_.scales.size() > 1 ? kind : Relation::other;
  }

  double error_of(const Element& element) const {
    double sum = 0;
    for (const int64_t i : sample_) {
      const double error = given_[i] - element(i);
      if (std::isfinite(given_[i]) && std::isfinite(right_[i])) sum += error * error;
    }
    return std::sqrt(sum / static_cast<double>(sample_.size()));
  }
  bool is(const Element& element) const {
    return error_of(element) <= std::min(floor_, 0.6 * error_) && error_ > 0;
  }
  bool any_stray(const std::function<bool(int64_t)>& test) const {
    for (int64_t i = 0; i < count(); ++i) {
      if (is_stray_[i] && test(i)) return true;
    }
    return false;
  }

  Found clipped() const {
    std::vector<Range> ranges(std::max<size_t>(storage_.scales.size(), 1), {infinity, -infinity});
    storage_.all_of(count(), [&](int64_t i, size_t k) {
      ranges[k] = {std::min<double>(ranges[k].low, given_[i]),
                   std::max<double>(ranges[k].high, given_[i])};
      return true;
    });
    const auto is_inside = [&](int64_t i) {
      const Range& range = ranges[storage_.scale_index(i)];
      return range.width() == 0 || given_[i] != (right_[i] > given_[i] ? range.high : range.low);
    };
    if (strays_ == 0 || any_stray(is_inside)) return std::nullopt;
    const auto [low, high] = std::ranges::minmax(given_);
    const auto [right_low, right_high] = std::ranges::minmax(right_);
    return Relation{
        Relation::clipped,
        fmt::format("is clipped to the range {}, but the values span {}, so {} of them are clipped",
                    range_text({low, high}), range_text({right_low, right_high}),
                    percent_text(static_cast<double>(strays_) / static_cast<double>(count())))};
  }

  // The best factor and the best shift for each index of an axis, or for the whole.
  std::pair<Numbers, Numbers> fitted(std::optional<size_t> axis) const {
    const int64_t size = axis ? shape_[*axis] : 1;
    Numbers factors(size);
    Numbers squares(size);
    Numbers shifts(size);
    for (int64_t i = 0; i < count(); ++i) {
      const int64_t k = axis ? index_along(*axis, i) : 0;
      factors[k] += double{given_[i]} * right_[i];
      squares[k] += double{right_[i]} * right_[i];
      shifts[k] += (double{given_[i]} - right_[i]) * static_cast<double>(size) /
                   static_cast<double>(count());
    }
    for (int64_t k = 0; k < size; ++k) factors[k] = squares[k] > 0 ? factors[k] / squares[k] : 1;
    return {factors, shifts};
  }

  Found affine() const {
    const auto [factors, shifts] = fitted(std::nullopt);
    const double factor = factors[0];
    const double shift = shifts[0];
    if (is([&](int64_t i) { return factor * right_[i]; })) {
      return Relation{factor > 0 ? Relation::scaled : Relation::other,
                      std::abs(factor - 1) < 0.01
                          ? fmt::format("is the original's, scaled by {:+.2g}%", 100 * (factor - 1))
                          : fmt::format("is {} times the original's", three_digits(factor))};
    }
    if (!is([&](int64_t i) { return right_[i] + shift; })) return std::nullopt;
    return Relation{Relation::shifted, "is the original's shifted by " + first_digit(shift)};
  }

  Found affine_by_slices() const {
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (shape_[axis] == 1 || count() < 4 * shape_[axis]) continue;
      const auto fit = fitted(axis);
      if (is([&](int64_t i) { return fit.first[index_along(axis, i)] * right_[i]; })) {
        return Relation{
            by_channel(Relation::scaled),
            fmt::format("is the original's times a factor in {} for each index of axis {}",
                        range_text(Range::of(fit.first)), axis)};
      }
      if (is([&](int64_t i) { return right_[i] + fit.second[index_along(axis, i)]; })) {
        return Relation{
            by_channel(Relation::shifted),
            fmt::format("is the original's shifted by another amount for each index of axis {}",
                        axis)};
      }
    }
    return std::nullopt;
  }

  Found moved() const {
    const auto found = [](const std::string& how) {
      return Relation{Relation::other, "is the original's " + how};
    };
    const size_t rank = shape_.size();
    for (const Ints& order : nearby::other_orders(rank <= 4 ? static_cast<int64_t>(rank) : 0)) {
      const Shape turned = list_of(order, [&](int64_t axis) { return shape_[axis]; });
      const auto element = [&](int64_t i) {
        int64_t from = 0;
        for (size_t axis = rank; axis-- > 0; i /= turned[axis])
          from += i % turned[axis] * strides_[order[axis]];
        return right_[from];
      };
      if (is(element))
        return found(rank == 2 ? "transposed" : fmt::format("transposed by {}", order));
    }
    for (unsigned axes = 1; rank <= 5 && axes < 1U << rank; ++axes) {
      Ints flipped;
      for (size_t axis = 0; axis < rank; ++axis) {
        if ((axes >> axis & 1U) != 0) flipped.push_back(static_cast<int64_t>(axis));
      }
      const auto element = [&](int64_t i) {
        int64_t from = i;
        for (const int64_t axis : flipped)
          from += (shape_[axis] - 1 - 2 * index_along(axis, i)) * strides_[axis];
        return right_[from];
      };
      if (is(element)) return found(fmt::format("flipped along the axes {}", flipped));
    }
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t size = shape_[axis];
      for (const int64_t by : {int64_t{1}, int64_t{-1}, int64_t{2}, int64_t{-2}, size / 2}) {
        const auto element = [&](int64_t i) {
          const int64_t own = index_along(axis, i);
          return right_[i + ((own - by + 2 * size) % size - own) * strides_[axis]];
        };
        if (is(element)) return found(fmt::format("rolled by {} along axis {}", by, axis));
      }
    }
    return std::nullopt;
  }

  // What the elements that differ have in common, as the end of a sentence.
  std::pair<Relation::Kind, std::string> strays_text() const {
    if (!any_stray([&](int64_t i) { return given_[i] != 0; }))
      return {Relation::other, ", where it is zero"};
    double product = 0;
    double square = 0;
    any_stray([&](int64_t i) {
      product += double{given_[i]} * right_[i];
      square += double{right_[i]} * right_[i];
      return false;
    });
    const double factor = product / square;
    const auto is_off = [&](int64_t i) {
      return !(std::abs(given_[i] - factor * right_[i]) <=
               0.01 * std::abs(given_[i]) + slack_ + storage_.step(storage_.scale_index(i)));
    };
    if (strays_ < 3 || std::abs(factor - 1) < 0.02 || any_stray(is_off))
      return {Relation::other, ""};
    return {by_channel(Relation::scaled),
            fmt::format(", where it is {} times that", three_digits(factor))};
  }

  Found in_some_slices() const {
    for (size_t axis = 0; shape_.size() > 1 && axis < shape_.size(); ++axis) {
      std::set<int64_t> slices;
      const bool are_many = any_stray([&](int64_t i) {
        slices.insert(index_along(axis, i));
        return 3 * std::ssize(slices) > 2 * shape_[axis];
      });
      if (are_many || strays_ < 2 || 8 * strays_ < std::ssize(slices) * (count() / shape_[axis]))
        continue;
      const auto [kind, how] = strays_text();
      const std::string where =
          slices.size() <= 4 ? fmt::format("{}", fmt::join(slices, ", "))
                             : fmt::format("{} of the {} indices", slices.size(), shape_[axis]);
      return Relation{
          kind, fmt::format("differs from the original's only at {} along axis {}{}", where, axis,
                            how.empty() && reordered() ? ", where its elements are in another order"
                                                       : how)};
    }
    return std::nullopt;
  }

  Found in_some_elements() const {
    const std::string how = strays_text().second;
    // A quantiser's own error hides small changes of all elements.
    const bool are_small = !any_stray([&](int64_t i) {
      return std::abs(given_[i] - right_[i]) > 4 * storage_.step(storage_.scale_index(i));
    });
    if (strays_ == 0 || (how.empty() && (2 * strays_ > count() || are_small))) return std::nullopt;
    return Relation{Relation::few_elements,
                    fmt::format("differs from the original's in {} of its {} elements{}", strays_,
                                count(), how)};
  }

  Found reordered() const {
    if (count() > 1 << 22 || any_stray([&](int64_t i) { return std::isnan(right_[i]); }))
      return std::nullopt;
    std::vector<float> a(right_.begin(), right_.end());
    std::vector<float> b(given_.begin(), given_.end());
    std::ranges::sort(a);
    std::ranges::sort(b);
    const auto is_alike = [&](float x, float y) {
      return x == y ||
             std::abs(x - y) <= slack_ + 3 * storage_.noise(std::abs(x)) + 1e-5 * std::abs(x);
    };
    if (error_ < 3 * floor_ || !std::ranges::equal(a, b, is_alike)) return std::nullopt;
    return Relation{Relation::other, "has the original's elements in another order"};
  }

  Found rounded() const {
    std::set<double> levels;
    std::set<double> right_levels;
    uint32_t bits = 0;
    for (const int64_t i : sample_) {
      const double step = storage_.step(storage_.scale_index(i));
      levels.insert(step > 0 ? std::round(given_[i] / step) : given_[i]);
      right_levels.insert(step > 0 ? std::round(right_[i] / step) : right_[i]);
      bits |= std::bit_cast<uint32_t>(given_[i]);
    }
    if (error_ > 0.7 * error_of([](int64_t) { return 0.0; })) return std::nullopt;
    const int precision = 24 - std::min(std::countr_zero(bits), 23);
    if (precision <
            Format::of(is_narrow(storage_.dtype) ? storage_.dtype : sw_dtype{SW_F32}).precision &&
        storage_.bits == 0 && 4 * strays_ > count()) {
      return Relation{Relation::other,
                      fmt::format("is the original's rounded to {} bit{} of precision", precision,
                                  precision == 1 ? "" : "s")};
    }
    if (3 * levels.size() > right_levels.size()) return std::nullopt;
    return Relation{Relation::rounded,
                    fmt::format("is the original's rounded to about {} levels", levels.size())};
  }

  const Storage& storage_;
  Shape shape_;
  Ints strides_;
  std::span<const float> right_;
  std::span<const float> given_;
  Ints sample_;
  double slack_;
  std::vector<bool> is_stray_;
  int64_t strays_ = 0;
  double floor_ = 0;  // What rounding leaves of `error_of`.
  double error_ = 0;
};

}  // namespace

Relation relation_of(const Tensor& right, const Tensor& given, const Storage& storage) {
  return Relations(right, given, storage).find();
}

}  // namespace samewise::conformance::conversion::causes
