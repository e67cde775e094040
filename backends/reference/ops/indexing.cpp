// Gather and scatter.
#include <algorithm>
#include <cstring>
#include <optional>

#include "call.hpp"
#include "offsets.hpp"
#include "scalars.hpp"

namespace samewise::reference {
namespace {

// Reads x as [outer, size, run], and what is gathered or scattered as [outer, picks, run].
struct Picks {
  const Call& call;
  Elements<Integer> indices{call.in(1)};
  bool clamps = call.integer("out_of_range") == SW_INDEX_CLAMP;
  int64_t axis = call.integer("axis");
  int64_t outer_per_batch = count_of_axes(call.in(), call.integer("batch_dims"), axis);
  int64_t picks = count_of_axes(call.in(1), call.integer("batch_dims"), call.in(1).rank);
  int64_t size = call.in().shape[axis];
  int64_t run = dense_stride(call.in(), axis);
  int64_t count = count_of_axes(call.in(), 0, axis) * picks;

  // The run of x that a pick names, or none if it is out of range.
  std::optional<int64_t> operator[](int64_t pick) const {
    const int64_t outer = pick / picks;
    auto index = static_cast<int64_t>(indices[outer / outer_per_batch * picks + pick % picks]);
    if (clamps) index = std::clamp<int64_t>(index, 0, size - 1);
    if (index < 0 || index >= size) return std::nullopt;
    return outer * size + index;
  }
};

void gather(const Call& call) {
  const Picks picks{call};
  const int64_t bytes = picks.run * sdk::element_size(call.out().dtype);
  const auto* x = sdk::origin<const std::byte>(call.in());
  auto* y = sdk::origin<std::byte>(call.out());
  call.for_each(picks.count, picks.run, [&](int64_t pick) {
    if (const auto source = picks[pick]) {
      std::memcpy(y + pick * bytes, x + *source * bytes, bytes);
    } else {
      std::memset(y + pick * bytes, 0, bytes);
    }
  });
}

void scatter_by_replacing(const Call& call, const Picks& picks) {
  const int64_t bytes = picks.run * sdk::element_size(call.out().dtype);
  const auto* updates = sdk::origin<const std::byte>(call.in(2));
  auto* y = sdk::origin<std::byte>(call.out());
  std::memcpy(y, sw_view_origin(&call.in()), sdk::byte_size(call.output()));
  for (int64_t pick = 0; pick < picks.count; ++pick) {
    if (const auto target = picks[pick]) {
      std::memcpy(y + *target * bytes, updates + pick * bytes, bytes);
    }
  }
}

// On one thread, because picks may repeat.
void scatter(const Call& call) {
  const Picks picks{call};
  const int64_t reduction = call.integer("reduction");
  if (reduction == SW_REDUCE_REPLACE) return scatter_by_replacing(call, picks);
  with_accumulator(call.in().dtype, reduction, [&]<class Number>(Number) {
    const Elements<Number> updates(call.in(2));
    auto* totals = call.widened<Number>(call.in());
    for (int64_t pick = 0; pick < picks.count; ++pick) {
      const auto target = picks[pick];
      for (int64_t i = 0; target && i < picks.run; ++i) {
        Number& total = totals[*target * picks.run + i];
        total = combine(reduction, total, updates[pick * picks.run + i]);
      }
    }
    Elements<Number>(call.out()).store_run(0, sdk::element_count(call.out()), totals);
  });
}

}  // namespace

Kernels indexing_kernels() { return {{SW_OP_GATHER, gather}, {SW_OP_SCATTER, scatter}}; }

}  // namespace samewise::reference
