// gather.
#include "lower/bytecode.hpp"
#include "lower/indexing.hpp"

namespace samewise::onednn {
namespace {

// That of x, with the axes of the indices in place of the indexed one.
Ints gathered_order(const View& x, int64_t axis, int64_t added) {
  Ints order;
  for (const int64_t other : x.order()) {
    if (other == axis) {
      order = joined(order, axis_range(axis, axis + added));
    } else {
      order.push_back(other < axis ? other : other + added - 1);
    }
  }
  return order;
}

// Evenly spaced indices are a slice, and those that repeat each element are a broadcast.
std::optional<View> gather_by_strides(Plan& plan, const View& x, int64_t axis,
                                      const std::vector<int64_t>& indices) {
  const int64_t size = x.shape[axis];
  const int64_t count = std::ssize(indices);
  const auto is_inside = [&](int64_t index) { return index >= 0 && index < size; };
  if (count == 0 || !std::ranges::all_of(indices, is_inside)) return std::nullopt;
  const auto all_are = [&](const auto& formula) {
    int64_t i = 0;
    return std::ranges::all_of(indices, [&](int64_t index) { return index == formula(i++); });
  };
  const int64_t step = count > 1 ? indices[1] - indices[0] : 1;
  if (all_are([&](int64_t i) { return indices[0] + i * step; })) {
    return x.narrowed(axis, indices[0], count, step);
  }
  const int64_t repeats = count / size;
  if (count % size != 0 || !all_are([&](int64_t i) { return i / repeats; })) return std::nullopt;
  Ints shape = x.shape;
  shape[axis] = count;
  View repeated = x;
  repeated.shape.insert(axis + 1, repeats);
  repeated.strides.insert(axis + 1, 0);
  View y = plan.allocate(x.dtype, shape, x.order());
  plan.copy(repeated, y.reshaped(repeated.shape).value());
  return y;
}

// If a chain computes the indices as `i < 0 ? i + size : i`, gives i. The gather then does that on
// its way, which spares writing and reading them once more.
std::optional<View> before_wrapping(const Plan& plan, const View& indices, int64_t size) {
  if (indices.distinct_count() < 1024) return std::nullopt;
  const auto writer = std::find_if(plan.steps.rbegin(), plan.steps.rend(), [&](const Step& step) {
    return step.writes[0].buffer == indices.buffer;
  });
  if (writer == plan.steps.rend() || !writer->code || writer->reads.size() != 1)
    return std::nullopt;
  const Bytecode& code = *writer->code;
  const View& given = writer->reads[0];
  if (code.loads.size() != 1 || given.strides != writer->writes[0].strides) return std::nullopt;
  const int i = code.loads[0].term;
  const auto is = [&](int term, sw_op op, int64_t mode, uint64_t literal) {
    const auto made = std::ranges::find(code.instructions, term, &Bytecode::Instruction::term);
    return made != code.instructions.end() && made->operands[0] == i &&
           made->kernel == integer_kernel(op, indices.dtype, mode) &&
           std::ranges::any_of(code.uniforms, [&](const Bytecode::Load& load) {
             return load.term == made->operands[1] && load.source.bits == literal;
           });
  };
  const auto& [term, kernel, operands] = code.instructions.back();
  if (kernel != select_kernel(indices.element_size()) || operands[2] != i ||
      !is_signed(indices.dtype) || (indices.dtype != SW_I64 && size > INT32_MAX) ||
      !is(operands[0], SW_OP_COMPARE, SW_COMPARE_LT, 0) || !is(operands[1], SW_OP_ADD, 0, size)) {
    return std::nullopt;
  }
  return View{given.buffer, indices.dtype, indices.shape, indices.strides,
              given.offset + indices.offset};
}

}  // namespace

std::vector<int64_t> constant_indices(const Plan& plan, const View& indices) {
  if (!plan.is_constant(indices) || !indices.is_dense()) return {};
  const sdk::ConstantData data(*plan.constants.source(indices));
  const auto read = [&](const auto* all) {
    return std::vector<int64_t>(all + indices.offset, all + indices.offset + indices.count());
  };
  return indices.dtype == SW_I64 ? read(data.get<int64_t>()) : read(data.get<int32_t>());
}

View lower_gather(Plan& plan, const Node& node, const Views& in) {
  const Ints shape = result_shape(node);
  const int64_t axis = node.integer("axis");
  const int64_t batch = node.integer("batch_dims");
  View x = in[0];
  if (x.count() == 0) return filled(plan, x.dtype, shape, 0);
  // A view of a constant would be taken for a weight that can be packed, and keep all of it.
  if (batch == 0 && in[1].rank() <= 1 && !plan.is_constant(x)) {
    const auto y = gather_by_strides(plan, x, axis, constant_indices(plan, in[1]));
    if (y) return plan.reshape(*y, shape);
  }
  // If many of its rows are picked, it pays to make them contiguous.
  if (axis == 0 && x.strides[0] == 1 && x.count() >= 8 * x.shape[0] &&
      4 * in[1].count() >= x.shape[0]) {
    x = plan.dense(x);
  }
  const std::optional<View> unwrapped = before_wrapping(plan, in[1], x.shape[axis]);
  const View indices = converted(plan, unwrapped.value_or(in[1]), SW_I64);
  const Ints order = batch > 0 && indices.rank() == std::ssize(shape)
                         ? indices.order()
                         : gathered_order(x, axis, indices.rank() - batch);
  View y = plan.allocate(x.dtype, shape, order);
  Indexing indexing(node, x, indices, y);
  indexing.axis.wraps = unwrapped.has_value();
  const auto run = [indexing, walk = indexing.walk()](const RunContext& ctx) {
    const auto gather_tiles = [&](int64_t begin, int64_t end, uint32_t) {
      with_unsigned(indexing.picked.element_size(), [&]<class T>(T) {
        const auto read = [](T& element, T place) { element = place; };
        const auto read_run = [](T* elements, const T* places, int64_t count) {
          places != nullptr ? std::copy_n(places, count, elements)
                            : std::fill_n(elements, count, 0);
        };
        walk.for_each_tile(begin, end, [&](const Walk::Tile& tile) {
          indexing.for_each_place<T>(ctx, walk, tile, read, read_run);
        });
      });
    };
    parallel_ranges(ctx.threads, walk.tile_count(), walk.tile_size(), gather_tiles);
  };
  plan.add({.name = "gather", .reads = {x, indices}, .writes = {y}, .run = run});
  return y;
}

}  // namespace samewise::onednn
