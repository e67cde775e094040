// The steps of a random graph. Operands are drawn in statements or braces, which fix their order.
#include <numeric>
#include <samewise/cpp/node_copy.hpp>

#include "tests/robustness/properties/random_builder.hpp"
#include "tests/robustness/properties/sample_nodes.hpp"

namespace samewise::conformance {
namespace {

sw_op one_of(RandomBuilder& d, const std::vector<sw_op>& ops) { return d.random.pick(ops); }

std::vector<sw_op> ops_where(bool (*test)(const sw_op_info&)) {
  std::vector<sw_op> ops;
  for (const sw_op_info* info : node_ops()) {
    if (test(*info)) ops.push_back(info->op);
  }
  return ops;
}

Ints shuffled_axes(RandomBuilder& d, const Value& x) {
  Ints axes = all_axes(x);
  d.random.shuffle(axes);
  return axes;
}

// Most often the usual order of the letters.
std::string drawn_layout(RandomBuilder& d, const char* leading, int64_t rank) {
  const std::string usual =
      leading + std::string("DHW").substr(5 - std::clamp<int64_t>(rank, 2, 5));
  std::vector<char> letters(usual.begin(), usual.end());
  if (d.random.one_in(3)) d.random.shuffle(letters);
  return {letters.begin(), letters.end()};
}

Values draw_indexing(RandomBuilder& d, sw_op op) {
  const Value x = d.main_operand(op, 1, 4);
  const int64_t axis = d.axis_of(x);
  const int64_t batch = d.random.one_in(3) ? d.random.between(0, axis) : 0;
  Shape places = x.shape();
  places.resize(batch);
  for (const int64_t size : d.shape(d.random.between(0, 2))) places.push_back(size);
  const int64_t stray = d.random.one_in(3) || x.shape()[axis] == 0 ? 2 : 0;
  const sw_dtype type = d.random.one_in(2) ? SW_I32 : SW_I64;
  const Value picks = d.indices(places, -stray, x.shape()[axis] - 1 + stray, type);
  const Attributes where = {{"axis", axis}, {"batch_dims", batch}};
  Values picked = d.add(SW_OP_GATHER, {x, picks}, where);
  if (op == SW_OP_GATHER) return picked;
  return d.add(op, {x, picks, d.like(picked[0])}, where);
}

Values draw_conv(RandomBuilder& d) {
  const Value x = d.main_operand(SW_OP_CONV, d.random.between(3, 4));
  const int64_t spatial = x.rank() - 2;
  ConvOptions how{drawn_layout(d, "NC", x.rank()), drawn_layout(d, "OI", x.rank()),
                  d.numbers(spatial, 1, 2),        d.numbers(spatial, 1, 2),
                  d.numbers(spatial, 0, 2),        d.numbers(spatial, 0, 2)};
  const int64_t channels = x.shape()[how.data_layout.find('C')];
  how.groups = d.random.pick<int64_t>({1, 1, 2, std::max<int64_t>(channels, 1)});
  how.flip = d.random.one_in(5);
  Shape taps = d.numbers(x.rank(), 1, 3);
  taps[how.kernel_layout.find('I')] = channels / how.groups;
  taps[how.kernel_layout.find('O')] = how.groups * d.size();
  const Value w = d.operand(x.dtype(), taps);
  if (!is_float(x.dtype())) {
    how.x_zero = d.source(x.dtype(), {});
    how.w_zero = d.source(x.dtype(), {});
  }
  return {conv(x, w, how)};
}

Values draw_resize(RandomBuilder& d) {
  const Value x = d.main_operand(SW_OP_RESIZE, 1, 4);
  Shape sizes = x.shape();
  std::vector<double> scales(x.rank(), 1);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (sizes[axis] == 0 || d.random.one_in(2)) continue;
    sizes[axis] = d.random.between(1, 2 * sizes[axis]);
    scales[axis] = static_cast<double>(sizes[axis]) / static_cast<double>(x.shape()[axis]);
  }
  return d.add(SW_OP_RESIZE, {x}, {{"sizes", sizes}, {"scales", scales}});
}

Values draw_recurrent(RandomBuilder& d, sw_op op) {
  const Value x = d.main_operand(op, 3, 3);
  const int64_t width = d.random.between(1, 4);
  const int64_t gates = width * (op == SW_OP_LSTM ? 4 : 3);
  const Shape state = {x.shape()[1], width};
  std::vector<Shape> shapes = {state, {gates, x.shape()[2]}, {gates, width}, {gates}};
  shapes.insert(op == SW_OP_LSTM ? shapes.begin() : shapes.end(),
                op == SW_OP_LSTM ? state : Shape{gates});
  Values operands = {x};
  for (const Shape& shape : shapes) operands.push_back(d.operand(x.dtype(), shape));
  return d.add(op, operands);
}

// A few steps on the arguments and on all around them. Gives the last value.
Value draw_body(RandomBuilder& d, const Values& arguments) {
  d.pool.insert(d.pool.end(), arguments.begin(), arguments.end());
  for (int64_t left = d.random.between(0, 3); left > 0; --left) d.step();
  return d.pool.back();
}

// Of the pool, if any value can take the place of x.
Value successor(RandomBuilder& d, const Value& x) {
  for (auto value = d.pool.rbegin(); value != d.pool.rend(); ++value) {
    if (value->shape() == x.shape() && !d.random.one_in(3)) return cast(*value, x.dtype());
  }
  return d.like(x);
}

}  // namespace

Values draw_elementwise(RandomBuilder& d) {
  // Those that backends fuse into their neighbours come up more often.
  static const std::vector<sw_op> all = ops_where([](const sw_op_info& info) {
    return info.since == 1 && (info.traits & SW_TRAIT_ELEMENTWISE) != 0;
  });
  const sw_op op =
      d.random.one_in(2)
          ? one_of(d, {SW_OP_ADD, SW_OP_MUL, SW_OP_SUB, SW_OP_RELU, SW_OP_CLIP, SW_OP_CAST})
          : one_of(d, all);
  const Value x = d.main_operand(op);
  switch (op) {
    case SW_OP_SELECT: return d.add(op, {d.operand(SW_BOOL, x.shape()), x, d.like(x)});
    case SW_OP_LEAKY_RELU: return d.add(op, {x}, {{"alpha", 0.375}});
    case SW_OP_DEQUANTIZE: return d.add(op, {x, d.operand(SW_F32, x.shape()), d.like(x)});
    case SW_OP_QUANTIZE:
      return d.add(op, {x, d.like(x), d.operand(d.random.one_in(2) ? SW_U8 : SW_I8, x.shape())});
    default: break;
  }
  Values operands = {x};
  while (operands.size() < sw_op_by_id(op)->min_operands) operands.push_back(d.like(x));
  if (d.random.one_in(3)) d.random.shuffle(operands);
  return d.add(op, operands);
}

// What backends fuse: arithmetic in a row, alone or behind a product, often by channel.
Values draw_chain(RandomBuilder& d) {
  Value x = d.is_exact || d.random.one_in(2) ? d.main_operand(SW_OP_SQRT)
            : d.random.one_in(2)             ? draw_conv(d)[0]
                                             : draw_product(d)[0];
  for (int64_t left = d.random.between(2, 4); left > 0; --left) {
    const sw_op op = one_of(d, {SW_OP_MUL, SW_OP_ADD, SW_OP_MUL, SW_OP_ADD, SW_OP_SUB, SW_OP_DIV,
                                SW_OP_MAXIMUM, SW_OP_RELU});
    Shape channels(x.rank(), 1);
    if (const int64_t axis = d.random.one_in(2) ? 1 : x.rank() - 1; axis >= 0 && axis < x.rank()) {
      channels[axis] = x.shape()[axis];
    }
    Values operands = {x};
    if (op != SW_OP_RELU) {
      operands.push_back(d.random.one_in(2) ? d.like(x)
                                            : broadcast(d.source(x.dtype(), channels), x.shape()));
    }
    if (d.random.one_in(4)) d.random.shuffle(operands);
    x = d.add(op, operands)[0];
  }
  return {x};
}

Values draw_view(RandomBuilder& d) {
  const Value x = d.any();
  const sw_op op = one_of(d, {SW_OP_RESHAPE, SW_OP_TRANSPOSE, SW_OP_BROADCAST, SW_OP_SLICE});
  Shape sizes = x.shape();
  if (op == SW_OP_TRANSPOSE) return {transpose(x, shuffled_axes(d, x))};
  if (op == SW_OP_SLICE) {
    Ints starts = d.numbers(x.rank(), 0, 0);
    Ints steps = d.numbers(x.rank(), 1, 1);
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (sizes[axis] == 0 || d.random.one_in(2)) continue;
      starts[axis] = d.random.between(0, sizes[axis] - 1);
      steps[axis] = d.random.pick<int64_t>({1, 1, 2, -1, -2});
      const int64_t room = steps[axis] > 0 ? sizes[axis] - 1 - starts[axis] : starts[axis];
      sizes[axis] = room / std::abs(steps[axis]) + (d.random.one_in(12) ? 0 : 1);
    }
    return d.add(op, {x}, {{"starts", starts}, {"sizes", sizes}, {"steps", steps}});
  }
  if (op == SW_OP_BROADCAST) {
    if (x.rank() < 4) sizes.insert(sizes.begin(), 1);
    for (int64_t& size : sizes) size = size == 1 ? d.size() : size;
  } else if (x.rank() > 1 && d.random.one_in(2)) {
    const int64_t axis = d.random.between(1, x.rank() - 1);
    sizes[axis - 1] *= sizes[axis];
    sizes.erase(sizes.begin() + axis);
  } else {
    d.random.shuffle(sizes);
  }
  return d.add(op, {x}, {{"shape", sizes}});
}

Values draw_movement(RandomBuilder& d) {
  const sw_op op =
      one_of(d, {SW_OP_CONCAT, SW_OP_PAD, SW_OP_UPDATE_SLICE, SW_OP_GATHER, SW_OP_SCATTER});
  if (op == SW_OP_GATHER || op == SW_OP_SCATTER) return draw_indexing(d, op);
  const Value x = d.main_operand(op, 1);
  Shape sizes = x.shape();
  if (op == SW_OP_PAD) {
    return d.add(op, {x, d.operand(x.dtype(), {})},
                 {{"low", d.numbers(x.rank(), 0, 2)},
                  {"high", d.numbers(x.rank(), 0, 1)},
                  {"interior", d.numbers(x.rank(), 0, d.random.one_in(3) ? 1 : 0)}});
  }
  if (op == SW_OP_UPDATE_SLICE) {
    for (int64_t& size : sizes) size = d.random.between(size / 2, size);
    return d.add(op, {x, d.operand(x.dtype(), sizes), d.indices({x.rank()}, -1, 4)});
  }
  const int64_t axis = d.axis_of(x);
  Values parts = {x};
  for (int64_t more = d.random.between(0, 2); more > 0; --more) {
    sizes[axis] = d.random.one_in(2) ? sizes[axis] : d.size();
    parts.push_back(d.operand(x.dtype(), sizes));
  }
  d.random.shuffle(parts);
  return {concat(parts, axis)};
}

Values draw_reduction(RandomBuilder& d) {
  const sw_op op = one_of(d, {SW_OP_REDUCE, SW_OP_REDUCE, SW_OP_MEAN, SW_OP_ARG_REDUCE,
                              SW_OP_CUMULATIVE, SW_OP_SORT, SW_OP_TOP_K});
  const Value x = d.main_operand(op, 1);
  if (op == SW_OP_REDUCE || op == SW_OP_MEAN) {
    Ints axes = shuffled_axes(d, x);
    axes.resize(d.random.between(0, x.rank()));
    std::ranges::sort(axes);
    return d.add(op, {x}, {{"axes", axes}});
  }
  const int64_t axis = d.axis_of(x);
  Attributes attributes = {{"axis", axis}};
  if (op == SW_OP_TOP_K) attributes.emplace_back("k", d.random.between(0, x.shape()[axis]));
  return d.add(op, {x}, attributes);
}

Values draw_product(RandomBuilder& d) {
  const Value a = d.main_operand(SW_OP_MATMUL, 2, 4);
  Shape right = a.shape();
  right.end()[-2] = right.back();
  right.back() = d.random.one_in(2) ? right.back() : d.size();
  const Value b = d.operand(a.dtype(), right);
  if (is_float(a.dtype())) return d.add(SW_OP_MATMUL, {a, b});
  return d.add(SW_OP_MATMUL, {a, b, d.source(a.dtype(), {}), d.source(a.dtype(), {})},
               {{"result_type", SW_I32}});
}

Values draw_windows(RandomBuilder& d) {
  const sw_op op =
      one_of(d, {SW_OP_CONV, SW_OP_CONV, SW_OP_CONV, SW_OP_MAX_POOL, SW_OP_AVG_POOL, SW_OP_RESIZE});
  if (op == SW_OP_CONV) return draw_conv(d);
  if (op == SW_OP_RESIZE) return draw_resize(d);
  const Value x = d.main_operand(op, d.random.between(3, 4));
  const int64_t spatial = x.rank() - 2;
  const PoolOptions how{drawn_layout(d, "NC", x.rank()), d.numbers(spatial, 1, 2),
                        d.numbers(spatial, 1, 2),        d.numbers(spatial, 0, 1),
                        d.numbers(spatial, 0, 1),        d.numbers(spatial, 0, 1)};
  const Ints window = d.numbers(spatial, 1, 3);
  if (op == SW_OP_MAX_POOL) return {max_pool(x, window, how)};
  return {avg_pool(x, window, how, d.random.one_in(2))};
}

Values draw_norm(RandomBuilder& d) {
  const sw_op op = one_of(d, {SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX, SW_OP_LAYER_NORM, SW_OP_RMS_NORM,
                              SW_OP_GROUP_NORM, SW_OP_BATCH_NORM, SW_OP_BATCH_NORM});
  const bool has_layout = op == SW_OP_GROUP_NORM || op == SW_OP_BATCH_NORM;
  const Value x = d.main_operand(op, has_layout ? 2 : 1);
  const Shape sizes = x.shape();
  const int64_t axis = d.axis_of(x);
  if (op == SW_OP_SOFTMAX || op == SW_OP_LOG_SOFTMAX) return d.add(op, {x}, {{"axis", axis}});

  Attributes attributes = {{"epsilon", 0x1p-10}};
  Shape each(sizes.begin() + axis, sizes.end());
  const std::string layout = drawn_layout(d, "NC", x.rank());
  if (has_layout) each = {sizes[layout.find('C')]};
  attributes.push_back(has_layout ? Attribute("layout", layout) : Attribute("axis", axis));
  Values operands = {x, d.operand(x.dtype(), each)};
  if (op != SW_OP_RMS_NORM) operands.push_back(d.operand(x.dtype(), each));
  if (op == SW_OP_GROUP_NORM) attributes.emplace_back("groups", d.random.between(1, 3));
  if (op == SW_OP_BATCH_NORM && d.random.one_in(2)) {
    operands.push_back(d.operand(x.dtype(), each));
    operands.push_back(d.source(uniformly(0.01, 2)(x.dtype(), each, 0, d.random)));
  }
  return d.add(op, operands, attributes);
}

Values draw_rare(RandomBuilder& d) {
  const sw_op op = one_of(d, {SW_OP_ATTENTION, SW_OP_LSTM, SW_OP_GRU, SW_OP_IOTA, SW_OP_RANDOM_BITS,
                              SW_OP_UNIFORM, SW_OP_NORMAL, SW_OP_DROPOUT, SW_OP_STOP_GRADIENT});
  if (op == SW_OP_LSTM || op == SW_OP_GRU) return draw_recurrent(d, op);
  const Value x = d.main_operand(op, op == SW_OP_ATTENTION ? 2 : 1, 4);
  if (op == SW_OP_STOP_GRADIENT) return d.add(op, {x});
  if (op == SW_OP_IOTA) return d.add(op, {}, {{"shape", x.shape()}, {"axis", d.axis_of(x)}});
  if (op == SW_OP_ATTENTION) {
    Shape keys = x.shape();
    keys.end()[-2] = d.size();
    return d.add(op, {x, d.operand(x.dtype(), keys), d.operand(x.dtype(), keys)},
                 {{"scale", 0.25}});
  }
  const Values state = {d.source(SW_U32, {2}), d.source(SW_U32, {4})};
  const Attribute offset("offset", d.random.between(0, 9));
  if (op != SW_OP_DROPOUT) return d.add(op, state, {{"shape", x.shape()}, offset});
  return d.add(op, {x, state[0], state[1]}, {{"rate", 0.25}, offset});
}

Values draw_control(RandomBuilder& d) {
  if (++d.depth > 2) return {};
  const sw_op op = one_of(d, {SW_OP_COND, SW_OP_WHILE, SW_OP_SCAN, SW_OP_SCAN});
  const Values outside = d.pool;
  const Values given = {d.any(), d.any()};
  Value last;
  const auto next = [&](const Values& carried, const Values& rows = {}) {
    d.pool = outside;
    d.pool.insert(d.pool.end(), rows.begin(), rows.end());
    last = draw_body(d, carried);
    return Values{successor(d, given[0]), successor(d, given[1])};
  };
  if (op == SW_OP_COND) {
    const auto branch = [&] { return next(given); };
    return cond(d.indices({}, 0, 1, SW_BOOL), branch, branch);
  }
  if (op == SW_OP_WHILE) {
    const auto step = [&](const Values& v) {
      const Values both = next({v[1], v[2]});
      return Values{v[0] + 1, both[0], both[1]};
    };
    return while_loop(
        {d.indices({}, 0, 3, SW_I32), given[0], given[1]}, [](const Values& v) { return v[0] < 3; },
        step);
  }
  Shape sequence = given[0].shape();
  sequence.insert(sequence.begin(), d.random.between(0, 3));
  const Value rows = d.operand(given[0].dtype(), sequence);
  const auto step = [&](const Values& carried, const Values& row) {
    return Scanned{next(carried, row), {last}};
  };
  const Scanned scanned = scan(given, {rows}, step, {.reverse = d.random.one_in(2)});
  return {scanned.outputs[0], scanned.carried[0], scanned.carried[1]};
}

// This is where the ops that are gradients of others come from.
Values draw_gradient(RandomBuilder& d) {
  if (d.depth > 0 || d.is_exact || d.pool.size() < 2) return {};
  if (d.random.one_in(2)) d.pool.push_back((d.random.one_in(3) ? draw_norm : draw_windows)(d)[0]);
  const Value y = d.pool.back();
  const sw_node& maker = *d.graph.nodes().back();
  Values by = {d.random.pick(d.pool)};
  for (const sw_value* operand : std::span(maker.inputs, maker.input_count)) {
    if (is_float(operand->dtype)) by.emplace_back(d.graph, operand);
  }
  return grad({y}, {d.like(y)}, by);
}

Values draw_later_op(RandomBuilder& d) {
  static const std::vector<sw_op> later =
      ops_where([](const sw_op_info& info) { return info.since > 1; });
  return later.empty() ? Values() : draw_like_sample(d, one_of(d, later));
}

// Operands that are no floats keep their elements, since they may be indices or lengths.
Values draw_like_sample(RandomBuilder& d, sw_op op) {
  if (sample_nodes(op).empty())
    throw std::logic_error("the suite has no small case of " + op_name(op));
  const Case sample = d.random.pick(sample_nodes(op));
  std::vector<const sw_value*> operands;
  for (const Tensor& x : sample.inputs()) {
    operands.push_back((is_float(x.dtype()) ? d.operand(x.dtype(), x.shape()) : d.source(x)).get());
  }
  const sw_node& node = detail::add_copy(d.graph, *sample.graph().nodes()[0], operands);
  Values results;
  for (uint64_t i = 0; i < node.output_count; ++i) results.emplace_back(d.graph, node.outputs[i]);
  return results;
}

}  // namespace samewise::conformance
