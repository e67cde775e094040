// Pools, and the products that cuBLAS and cuDNN do not take.
#pragma once

#include "kernels/numbers.hpp"

namespace samewise::cuda {

// In the order of Axes.
struct Position {
  int64_t at[5];

  SW_KERNEL_CODE int64_t offset_in(const Axes& axes) const {
    int64_t offset = 0;
    for (int axis = 0; axis < 5; ++axis) offset += at[axis] * axes.strides[axis];
    return offset;
  }
};

// Of the element at that offset in a tensor without gaps.
SW_KERNEL_CALL Position position_of(const Axes& axes, int64_t offset) {
  Position position{};
  for (int axis = 0; axis < 5; ++axis) {
    if (axes.sizes[axis] == 1) continue;
    int64_t rest = offset;
    peel(rest, axes.strides[axis]);
    position.at[axis] = peel(rest, axes.sizes[axis]);
  }
  return position;
}

// Steps through the spatial positions in row-major order. False after the last.
SW_KERNEL_CODE bool advance(Position& position, const int64_t* spatial_sizes) {
  for (int axis = 2; axis >= 0; --axis) {
    if (++position.at[2 + axis] < spatial_sizes[axis]) return true;
    position.at[2 + axis] = 0;
  }
  return false;
}

// Moves `x` to where that tap of the window `y` lies. False in the padding.
SW_KERNEL_CODE bool locate(const Window& window, const Axes& input, const Position& y,
                           const Position& tap, Position& x) {
  bool inside = true;
  for (int i = 0; i < 3; ++i) {
    x.at[2 + i] =
        y.at[2 + i] * window.strides[i] - window.pad_low[i] + tap.at[2 + i] * window.dilations[i];
    inside = inside && x.at[2 + i] >= 0 && x.at[2 + i] < input.sizes[2 + i];
  }
  return inside;
}

// Moves `y` to the window that has that tap on `x`. False if there is none.
SW_KERNEL_CODE bool locate_window(const Window& window, const Axes& output, const Position& x,
                                  const Position& tap, Position& y) {
  for (int i = 0; i < 3; ++i) {
    y.at[2 + i] = x.at[2 + i] + window.pad_low[i] - tap.at[2 + i] * window.dilations[i];
    if (y.at[2 + i] < 0 || peel(y.at[2 + i], window.strides[i]) != 0) return false;
    if (y.at[2 + i] >= output.sizes[2 + i]) return false;
  }
  return true;
}

SW_KERNEL_CODE void run_item(const PoolArguments& task, int64_t item) {
  const int reduction = task.averages ? SW_REDUCE_SUM : SW_REDUCE_MAX;
  const Position y = position_of(task.y, item);
  Position x = y;
  Position tap{};
  Word total = identity(reduction, task.type);
  int64_t count = 0;
  do {
    bool counts = locate(task.window, task.x, y, tap, x);
    if (counts) {
      const Word next = load_wide(task.type, task.launch.operands[0], x.offset_in(task.x));
      total = combine(reduction, task.type, total, next);
    } else if (task.counts_padding) {
      counts = true;
      for (int i = 0; i < 3; ++i) {
        counts = counts && x.at[2 + i] < task.x.sizes[2 + i] + task.window.pad_high[i];
      }
    }
    count += counts ? 1 : 0;
  } while (advance(tap, task.window.taps));
  if (task.averages) total = word_of(double_of(total) / static_cast<double>(count));
  store_wide(task.type, task.launch.operands[1], item, total);
}

// Elements at even steps.
struct Factors {
  const char* base;
  int64_t offset, step;
};

SW_KERNEL_CALL Word add_products(sw_dtype type, Word total, int64_t count, Factors a, Factors b) {
  for (int64_t i = 0; i < count; ++i) {
    const Word product =
        combine(SW_REDUCE_PRODUCT, type, load_wide(type, a.base, a.offset + i * a.step),
                load_wide(type, b.base, b.offset + i * b.step));
    total = combine(SW_REDUCE_SUM, type, total, product);
  }
  return total;
}

SW_KERNEL_CODE void run_item(const MatmulArguments& task, int64_t item) {
  char* const* operands = task.launch.operands;
  int64_t row = item;
  const int64_t column = peel(row, task.n);
  const Word total = add_products(task.type, 0, task.k, {operands[0], row * task.k, 1},
                                  {operands[1], row / task.m * task.k * task.n + column, task.n});
  store_wide(task.result_type, operands[2], item, total);
}

SW_KERNEL_CODE void run_item(const ConvArguments& task, int64_t item) {
  char* const* operands = task.launch.operands;
  const int64_t channels = task.w.sizes[1];
  const int64_t filters = task.w.sizes[0] / task.groups;
  const auto along = [&](int operand, const Axes& axes, const Position& position, int axis) {
    return Factors{operands[operand], position.offset_in(axes), axes.strides[axis]};
  };
  Word total = 0;
  if (task.op == SW_OP_CONV) {
    const Position y = position_of(task.y, item);
    Position x{{y.at[0], y.at[1] / filters * channels}};
    Position w{{y.at[1]}};
    do {
      if (!locate(task.window, task.x, y, w, x)) continue;
      total =
          add_products(task.type, total, channels, along(0, task.x, x, 1), along(1, task.w, w, 1));
    } while (advance(w, task.window.taps));
    store_wide(task.result_type, operands[2], item, total);
  } else if (task.op == SW_OP_CONV_TRANSPOSE) {
    const Position x = position_of(task.x, item);
    Position y{{x.at[0], x.at[1] / channels * filters}};
    Position w{{y.at[1], x.at[1] % channels}};
    do {
      if (!locate_window(task.window, task.y, x, w, y)) continue;
      total =
          add_products(task.type, total, filters, along(2, task.y, y, 1), along(1, task.w, w, 0));
    } while (advance(w, task.window.taps));
    store_wide(task.result_type, operands[0], item, total);
  } else {
    const Position w = position_of(task.w, item);
    const int64_t batch = task.x.sizes[0];
    Position x{{0, w.at[0] / filters * channels + w.at[1]}};
    Position y{{0, w.at[0]}};
    do {
      if (!locate(task.window, task.x, y, w, x)) continue;
      total = add_products(task.type, total, batch, along(0, task.x, x, 0), along(2, task.y, y, 0));
    } while (advance(y, task.y.sizes + 2));
    store_wide(task.result_type, operands[1], item, total);
  }
}

}  // namespace samewise::cuda
