// Walking some of a tensor's axes.
#pragma once

#include <array>
#include <samewise/sdk/layout.hpp>

namespace samewise::reference {

// The product of the sizes of the axes [first, last).
inline int64_t count_of_axes(const sw_view& view, int64_t first, int64_t last) {
  return sw_element_count(view.shape + first, last - first);
}

// Kernels work this out, because a view may give any stride to an axis of size 1.
inline int64_t dense_stride(const sw_view& view, int64_t axis) {
  return count_of_axes(view, axis + 1, view.rank);
}

// A tensor whose axes a layout string names, seen as N, C, D, H, W or as O, I, D, H, W.
struct Canonical {
  const sw_view* view;
  std::array<int64_t, 5> shape;
  std::array<int64_t, 5> strides;

  Canonical(const sw_view& tensor, std::string_view letters) : view(&tensor) {
    std::array<int64_t, 5> dense{};
    for (uint32_t axis = 0; axis < tensor.rank; ++axis) dense[axis] = dense_stride(tensor, axis);
    const sdk::Layout layout(letters);
    shape = layout.canonical(sdk::shape(tensor), 1);
    strides = layout.canonical(dense, 0);
  }
};

// The offsets of the elements of a strided box, in row-major order.
class Offsets {
 public:
  class Iterator {
   public:
    Iterator(const Offsets& box, int64_t index, int64_t origin)
        : box_(&box), origin_(origin), index_(index) {
      find_row();
    }

    int64_t operator*() const { return offset_; }
    bool operator!=(int64_t end) const { return index_ != end; }
    void operator++() {
      ++index_;
      if (--left_in_row_ == 0) return find_row();
      offset_ += box_->axes_[box_->rank_ - 1].stride;
    }

   private:
    void find_row() {
      if (index_ >= box_->count_) return;
      const int64_t row = box_->axes_[box_->rank_ - 1].size;
      offset_ = origin_ + (*box_)[index_];
      left_in_row_ = row - index_ % row;
    }

    const Offsets* box_;
    int64_t origin_;
    int64_t index_;
    int64_t offset_ = 0;
    int64_t left_in_row_ = 0;
  };

  // For a range-based loop.
  struct Walk {
    Iterator first;
    int64_t count;
    Iterator begin() const { return first; }
    int64_t end() const { return count; }
  };

  // Adds an innermost axis.
  Offsets& add(int64_t size, int64_t stride) {
    count_ *= size;
    if (size <= 1) return *this;
    Axis& last = axes_[rank_ - 1];
    if (last.size == 1 || last.stride == size * stride) {
      last = {last.size * size, stride};
    } else {
      axes_[rank_++] = {size, stride};
    }
    return *this;
  }

  int64_t count() const { return count_; }

  int64_t operator[](int64_t index) const {
    int64_t offset = 0;
    for (int axis = rank_ - 1; axis > 0; --axis) {
      offset += index % axes_[axis].size * axes_[axis].stride;
      index /= axes_[axis].size;
    }
    return offset + index * axes_[0].stride;
  }

  // Every offset, plus `origin`.
  Walk from(int64_t origin) const { return {{*this, 0, origin}, count_}; }

 private:
  struct Axis {
    int64_t size = 1;
    int64_t stride = 0;
  };

  std::array<Axis, SW_MAX_RANK> axes_;
  int rank_ = 1;
  int64_t count_ = 1;
};

// A dense tensor, cut into the rows that an op reduces or normalises, each on its own.
struct Rows {
  Offsets starts;
  Offsets within;

  Rows() = default;

  // Each row spans the given axes.
  Rows(const sw_view& view, sdk::Sizes axes) {
    uint32_t spanned = 0;
    for (const int64_t axis : axes) spanned |= 1U << axis;
    for (uint32_t axis = 0; axis < view.rank; ++axis) {
      ((spanned >> axis & 1) != 0 ? within : starts)
          .add(view.shape[axis], dense_stride(view, axis));
    }
  }
  Rows(const sw_view& view, int64_t axis) : Rows(view, sdk::Sizes(&axis, 1)) {}

  int64_t count() const { return starts.count(); }
  int64_t length() const { return within.count(); }
  Offsets::Walk operator[](int64_t row) const { return within.from(starts[row]); }
};

}  // namespace samewise::reference
