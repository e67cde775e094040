// Views, and the ops that are strided copies.
#include "lower/ops.hpp"

namespace samewise::onednn {

View lower_view(Plan& plan, const Node& node, const Views& in) {
  const std::optional<View> view = sdk::viewed(node, in[0]);
  return view ? *view : plan.reshape(in[0], result_shape(node));
}

// An index is a row's start plus a column, so two short tables serve an axis of any length.
View lower_iota(Plan& plan, const Node& node, const Views& /*in*/) {
  const Ints shape = result_shape(node);
  const int64_t axis = node.integer("axis");
  const int64_t columns = std::min(shape[axis], std::max<int64_t>(shape[axis] / 65536, 2048));
  Chain chain(plan, {divide_up(shape[axis], columns), columns});
  const auto multiples = [&](int64_t step, int64_t along) {
    std::vector<int64_t> list(chain.shape()[along]);
    for (int64_t i = 0; i < std::ssize(list); ++i) list[i] = i * step;
    return chain.read(
        plan.constant(SW_I64, std::move(list)).broadcast_along({along}, chain.shape()));
  };
  const Term index = chain.apply(SW_OP_ADD, {multiples(columns, 0), multiples(1, 1)});
  const View table = chain.write(chain.cast(index, node.dtype("type")), {0, 1}, "iota");
  return plan.reshape(table, {table.count()}).broadcast_along({axis}, shape);
}

View padded(Plan& plan, const View& x, const View& value, const Ints& order, const Ints& low,
            const Ints& interior) {
  if (x.count() == 0) return value;
  View y = plan.allocate(x.dtype, value.shape, order);
  View inside = y;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    // The slabs before and after x, or all that is left if there are gaps between its elements.
    const int64_t step = x.shape[axis] > 1 ? interior[axis] + 1 : 1;
    const int64_t end = step > 1 ? low[axis] : low[axis] + x.shape[axis];
    for (const View& slab :
         {inside.narrowed(axis, 0, low[axis]), inside.narrowed(axis, end, y.shape[axis] - end)}) {
      View filler = value;
      filler.shape = slab.shape;
      plan.copy(filler, slab);
    }
    inside = inside.narrowed(axis, low[axis], x.shape[axis], step);
  }
  plan.copy(x, inside);
  return y;
}

View lower_pad(Plan& plan, const Node& node, const Views& in) {
  return padded(plan, in[0], in[1].broadcast(result_shape(node)), in[0].order(), node.ints("low"),
                node.ints("interior"));
}

View lower_update_slice(Plan& plan, const Node& /*node*/, const Views& in) {
  const View& update = in[1];
  if (update.count() == 0) return in[0];
  const View starts = plan.dense(in[2]);
  View y = plan.allocate(in[0].dtype, in[0].shape, in[0].order());
  const auto run = [=](const RunContext& ctx) {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < y.rank(); ++axis) {
      const int64_t room = y.shape[axis] - update.shape[axis];
      offset += std::clamp<int64_t>(ctx.at<int64_t>(starts)[axis], 0, room) * y.strides[axis];
    }
    copy_strided(y.element_size(), update.shape, ctx.at(update), update.strides,
                 ctx.at(y) + offset * y.element_size(), y.strides, ctx.threads);
  };
  plan.update(in[0],
              {.name = "update_slice", .reads = {update, starts}, .writes = {y}, .run = run});
  return y;
}

}  // namespace samewise::onednn
