// Ops that copy bits from one box of elements to another.
#include <algorithm>
#include <cstring>

#include "call.hpp"
#include "offsets.hpp"

namespace samewise::reference {
namespace {

struct Box {
  const sw_view& view;
  Offsets offsets = {};
  int64_t origin = 0;

  // Adds an axis that visits `size` indices of the view's `axis`: start, start + step, and so on.
  void add(int64_t axis, int64_t size, int64_t start = 0, int64_t step = 1) {
    const int64_t stride = dense_stride(view, axis);
    origin += start * stride;
    offsets.add(size, size > 1 ? step * stride : 0);
  }
};

Box whole(const sw_view& view) { return {view, Offsets().add(sdk::element_count(view), 1)}; }

template <int64_t Size>
void copy_box(const Call& call, const Box& from, const Box& to) {
  const auto* source = sdk::origin<const std::byte>(from.view);
  auto* target = sdk::origin<std::byte>(to.view);
  call.split(to.offsets.count(), 1, [&](int64_t begin, int64_t end, int64_t) {
    Offsets::Iterator read(from.offsets, begin, from.origin);
    for (Offsets::Iterator write(to.offsets, begin, to.origin); write != end; ++write, ++read) {
      std::memcpy(target + *write * Size, source + *read * Size, Size);
    }
  });
}

void copy_box(const Call& call, const Box& from, const Box& to) {
  switch (sdk::element_size(to.view.dtype)) {
    case 1: return copy_box<1>(call, from, to);
    case 2: return copy_box<2>(call, from, to);
    case 4: return copy_box<4>(call, from, to);
    default: return copy_box<8>(call, from, to);
  }
}

void copy_all(const Call& call) { copy_box(call, whole(call.in()), whole(call.out())); }

void iota(const Call& call) {
  const int64_t axis = call.integer("axis");
  const int64_t stride = dense_stride(call.out(), axis);
  const int64_t size = call.out().shape[axis];
  with_exact_number(call.out().dtype, [&]<class Number>(Number) {
    const Elements<Number> y(call.out());
    call.for_each(sdk::element_count(call.out()), 1,
                  [&](int64_t i) { y.store(i, static_cast<Number>(i / stride % size)); });
  });
}

void transpose(const Call& call) {
  Box from{call.in()};
  for (const int64_t axis : call.ints("permutation")) from.add(axis, call.in().shape[axis]);
  copy_box(call, from, whole(call.out()));
}

void broadcast(const Call& call) {
  const sw_view& x = call.in();
  const sw_view& y = call.out();
  const int64_t added = y.rank - x.rank;
  Box from{x, Offsets().add(count_of_axes(y, 0, added), 0)};
  for (int64_t axis = 0; axis < x.rank; ++axis) {
    from.add(axis, y.shape[added + axis], 0, x.shape[axis] == 1 ? 0 : 1);
  }
  copy_box(call, from, whole(y));
}

void slice(const Call& call) {
  Box from{call.in()};
  for (int64_t axis = 0; axis < call.in().rank; ++axis) {
    from.add(axis, call.out().shape[axis], call.ints("starts")[axis], call.ints("steps")[axis]);
  }
  copy_box(call, from, whole(call.out()));
}

void update_slice(const Call& call) {
  const sw_view& update = call.in(1);
  const auto* starts = sdk::origin<const int64_t>(call.in(2));
  Box to{call.out()};
  for (int64_t axis = 0; axis < update.rank; ++axis) {
    const int64_t room = call.out().shape[axis] - update.shape[axis];
    to.add(axis, update.shape[axis], std::clamp<int64_t>(starts[axis], 0, room));
  }
  copy_all(call);
  copy_box(call, whole(update), to);
}

void concat(const Call& call) {
  const int64_t joined = call.integer("axis");
  int64_t start = 0;
  for (size_t i = 0; i < call.inputs().size(); ++i) {
    const sw_view& x = call.in(i);
    Box to{call.out()};
    for (int64_t axis = 0; axis < x.rank; ++axis) {
      to.add(axis, x.shape[axis], axis == joined ? start : 0);
    }
    copy_box(call, whole(x), to);
    start += x.shape[joined];
  }
}

void pad(const Call& call) {
  const sw_view& x = call.in();
  const sw_view& y = call.out();
  Box to{y};
  for (int64_t axis = 0; axis < x.rank; ++axis) {
    const int64_t gap = x.shape[axis] > 1 ? call.ints("interior")[axis] : 0;
    to.add(axis, x.shape[axis], call.ints("low")[axis], gap + 1);
  }
  copy_box(call, {call.in(1), Offsets().add(sdk::element_count(y), 0)}, whole(y));
  copy_box(call, whole(x), to);
}

}  // namespace

Kernels movement_kernels() {
  return {
      {SW_OP_BITCAST, copy_all},    {SW_OP_IOTA, iota},
      {SW_OP_RESHAPE, copy_all},    {SW_OP_STOP_GRADIENT, copy_all},
      {SW_OP_TRANSPOSE, transpose}, {SW_OP_BROADCAST, broadcast},
      {SW_OP_SLICE, slice},         {SW_OP_UPDATE_SLICE, update_slice},
      {SW_OP_CONCAT, concat},       {SW_OP_PAD, pad},
  };
}

}  // namespace samewise::reference
