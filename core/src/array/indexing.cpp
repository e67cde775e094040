// Indexing as in NumPy, and updates by index.
#include <algorithm>
#include <charconv>
#include <optional>

#include "array/function.hpp"
#include "base/literal.hpp"

namespace samewise::core::array {
namespace {

template <class... Pieces>
[[noreturn]] void bad_index(const Pieces&... pieces) {
  throw CallError(SW_BAD_INDEX, join(pieces...));
}

template <class Index>
std::string out_of_range_text(const Index& index, int64_t size) {
  return join("the index ", index, " is out of range for an axis of size ", size);
}

Floats elements_of(const Term& constant) {
  const Ref<Tensor> tensor = read_constant(*constant.value().elements);
  Floats numbers(constant.type().count());
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = decode(constant.dtype(), tensor->origin() + i * element_size(constant.dtype()));
  }
  return numbers;
}

// Indices as i64 from 0. Negative ones count from the end. For SW_INDEX_ERROR, a constant is
// checked now, and any other value after the run.
Term positions(FunctionCall& call, const Term& indices, int64_t size) {
  const bool is_known = indices.value().constant != nullptr;
  if (!is_integer(indices.dtype()) && indices.type().count() > 0) {
    bad_index("indices must be integers, not ", dtype_text(indices.dtype()),
              is_known ? "" : "; for a mask that is computed, see `where`");
  }
  const Term wide = as_index(indices);
  if (call.integer("out_of_range") == SW_INDEX_ERROR && is_known) {
    const auto limit = static_cast<double>(size);
    for (const double index : elements_of(indices)) {
      if (index < -limit || index >= limit) bad_index(out_of_range_text(index, size));
    }
  } else if (call.integer("out_of_range") == SW_INDEX_ERROR && wide.type().count() > 0) {
    call.range_checks.push_back({wide, -size, size - 1, out_of_range_text("{}", size)});
  }
  return select(compare(wide, SW_COMPARE_LT, 0), wide + call.i64(size), wide);
}

// What the op does with an index that is out of range. A call that fails may read anything.
int64_t gather_rule(const FunctionCall& call) {
  return call.integer("out_of_range") == SW_INDEX_FILL ? SW_INDEX_FILL : SW_INDEX_CLAMP;
}

void refuse_fill(const FunctionCall& call) {
  if (gather_rule(call) == SW_INDEX_FILL) refuse("out_of_range must be \"error\" or \"clamp\"");
}

// A scalar that says whether the call's range checks all pass.
Term checks_pass(FunctionCall& call) {
  Term passes = call.filled({SW_BOOL, {}}, 1);
  for (const auto& [indices, least, most, message] : call.range_checks) {
    const Term inside = apply(SW_OP_AND, compare(indices, SW_COMPARE_GE, call.i64(least)),
                              compare(indices, SW_COMPARE_LE, call.i64(most)));
    passes = apply(SW_OP_AND, passes, reduce(inside, SW_REDUCE_MIN, axes_from(0, inside.rank())));
  }
  return passes;
}

Term clamped(FunctionCall& call, const Term& indices, int64_t most) {
  return elementwise(SW_OP_CLIP, {indices, call.i64(0), call.i64(most)});
}

Term take(FunctionCall& call) {
  const auto [x, axis] = operand_and_axis(call);
  return gather(x, axis, positions(call, call.operand(1), x.shape()[axis]), gather_rule(call));
}

Term take_along_axis(FunctionCall& call) {
  const int64_t last = call.operand(0).rank() - 1;
  if (call.operand(1).rank() != last + 1) {
    refuse("the indices have rank ", call.operand(1).rank(), ", but x has ", last + 1);
  }
  const Term x = swap_axes(call.operand(0), call.axis(), last);
  const Term places =
      swap_axes(positions(call, call.operand(1), x.shape()[last]), call.axis(), last);
  const Ints batch = broadcast_shapes(sizes_of(x, 0, last), sizes_of(places, 0, last));
  const Term taken =
      gather(with_batch(x, batch, 1), last, with_batch(places, batch, 1), gather_rule(call), last);
  return swap_axes(taken, call.axis(), last);
}

Terms update_slice(FunctionCall& call) {
  refuse_fill(call);
  const Term x = call.operand(0);
  const Term update = call.operand(1);
  const Type& given = call.operand(2).type();
  if (!is_integer(given.dtype) && given.count() > 0) refuse("the starts must be integers");
  const Term starts = as_index(call.operand(2));
  Terms result = call.add_op({x, update, starts});
  if (call.integer("out_of_range") == SW_INDEX_CLAMP || x.rank() == 0) return result;
  // The error comes after the run, and x may be donated: an update that is out of range writes back
  // the old elements.
  Term old = x;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.shape()[axis];
    const int64_t length = update.shape()[axis];
    const Term start = slice(starts, 0, axis, 1);
    call.range_checks.push_back(
        {start, 0, size - length,
         join("an update of size ", length, " at {} does not fit an axis of size ", size)});
    if (length == size) continue;
    old = gather(old, axis, clamped(call, start, size - length) + call.iota({length}, 0));
  }
  return call.add_op({x, select(checks_pass(call), update, old), starts});
}

// One item of an index, other than "...".
struct IndexItem {
  std::string_view text = ":";
  std::optional<Term> array;  // For "?".
};

// A number too large for 64 bits is just another index that is out of range.
int64_t parse_integer(std::string_view text) {
  int64_t number = text.starts_with('-') ? -INT64_MAX : INT64_MAX;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) {
    bad_index("\"", text, "\" is no index");
  }
  return std::max(number, -INT64_MAX);
}

struct Span {
  int64_t start;
  int64_t size;
  int64_t step = 1;
};

// "1:-1" or "::-2", as Python reads it.
Span parse_span(std::string_view text, int64_t size) {
  std::vector<std::string_view> parts = split_text(text, ':');
  if (parts.size() > 3) bad_index("\"", text, "\" is no slice");
  parts.resize(3);
  const int64_t step = parts[2].empty() ? 1 : parse_integer(parts[2]);
  if (step == 0) bad_index("a slice's step is 0");
  const int64_t lowest = step < 0 ? -1 : 0;
  const auto bound = [&](std::string_view given, bool is_low_by_default) {
    if (given.empty()) return is_low_by_default ? lowest : size + lowest;
    const int64_t index = parse_integer(given);
    return std::clamp(index < 0 ? index + size : index, lowest, size + lowest);
  };
  const int64_t start = bound(parts[0], step > 0);
  const int64_t distance = (bound(parts[1], step < 0) - start) * (step < 0 ? -1 : 1);
  const int64_t count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  return {count > 0 ? start : 0, count, count > 1 ? step : 1};
}

bool is_mask(const Term& x) { return x.dtype() == SW_BOOL && x.value().constant != nullptr; }

// A mask stands for the coordinates of its true elements, with one array for each of its axes.
void add_mask(const Term& mask, const Term& x, int64_t axis, std::vector<IndexItem>& items) {
  if (mask.rank() == 0) bad_index("a single bool is no index");
  if (sizes_of(x, axis, axis + mask.rank()) != mask.shape()) {
    bad_index("a mask of shape ", list_text(mask.shape()), " does not fit ", x.type().text(),
              " at axis ", axis);
  }
  const Floats truths = elements_of(mask);
  for (int64_t own = 0; own < mask.rank(); ++own) {
    const int64_t stride = sw_element_count(mask.shape().data() + own + 1, mask.rank() - own - 1);
    Floats places;
    for (int64_t i = 0; i < std::ssize(truths); ++i) {
      const int64_t place = i / stride % mask.shape()[own];
      if (truths[i] != 0) places.push_back(static_cast<double>(place));
    }
    items.push_back({"?", x.expansion().literal({SW_I64, {std::ssize(places)}}, places)});
  }
}

// One item for each axis, with "None" where an axis is added, and "..." left as a separator.
std::vector<IndexItem> parse_index(const Term& x, std::string_view text, const Terms& arrays) {
  std::vector<std::string_view> parts = split_text(text, ',');
  const auto count = [&](std::string_view part) { return std::ranges::count(parts, part); };
  if (count("?") != std::ssize(arrays)) bad_index("there must be one array for each \"?\"");
  if (count("...") == 0) parts.emplace_back("...");
  int64_t unnamed = x.rank() - (std::ssize(parts) - count("None") - 1);
  for (const Term& array : arrays) unnamed -= is_mask(array) ? array.rank() - 1 : 0;
  if (unnamed < 0 || count("...") > 1) bad_index("too many indices for ", x.type().text());
  std::vector<IndexItem> items;
  auto array = arrays.begin();
  int64_t axis = 0;
  for (const std::string_view part : parts) {
    const size_t before = items.size();
    if (part == "...") items.resize(before + unnamed);
    if (part == "?" && is_mask(*array)) {
      add_mask(*array++, x, axis, items);
    } else {
      items.push_back({part, part == "?" ? std::optional(*array++) : std::nullopt});
    }
    axis += std::ssize(items) - before - (part == "..." || part == "None" ? 1 : 0);
  }
  return items;
}

// The arrays are the call's operands from `first_array` on.
Term pick_items(FunctionCall& call, const Term& x, int64_t first_array) {
  refuse_fill(call);
  const Terms arrays(call.operands().begin() + first_array, call.operands().end());
  const std::vector<IndexItem> items = parse_index(x, call.text("items"), arrays);
  const bool clamps = call.integer("out_of_range") == SW_INDEX_CLAMP;
  Ints starts, sizes, steps;
  Ints shape;     // After the slices, and with the new axes.
  Ints gathered;  // Its axes that arrays index. Beside an array, an integer counts as one.
  Ints positions_in_index;
  std::optional<Term> flat;
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    const auto& [text, array] = items[i];
    if (text == "None") shape.push_back(1);
    if (text == "None" || text == "...") continue;
    const int64_t size = x.shape()[sizes.size()];
    Span span{0, size};
    if (text.find(':') != text.npos) {
      span = parse_span(text, size);
      shape.push_back(span.size);
    } else {
      positions_in_index.push_back(i);
      if (array) {
        Term places = positions(call, *array, size);
        if (clamps) places = clamped(call, places, size - 1);
        flat = flat ? *flat * call.i64(size) + places : places;
        gathered.push_back(std::ssize(shape));
        shape.push_back(size);
      } else {
        int64_t index = parse_integer(text);
        if (clamps && size > 0) index = std::clamp(index, -size, size - 1);
        if (index < -size || index >= size) bad_index(out_of_range_text(text, size));
        span = {index < 0 ? index + size : index, 1};
      }
    }
    starts.push_back(span.start);
    sizes.push_back(span.size);
    steps.push_back(span.step);
  }
  Term sliced = x;
  if (sizes != x.shape() || steps != Ints(x.rank(), 1)) {
    sliced = call.add(SW_OP_SLICE, {x}, {{"starts", starts}, {"sizes", sizes}, {"steps", steps}});
  }
  sliced = reshape(sliced, shape);
  if (!flat) return sliced;
  // The arrays' axes stay where they were, unless something stands between them.
  const bool are_adjacent =
      positions_in_index.back() - positions_in_index[0] + 1 == std::ssize(positions_in_index);
  const int64_t at = are_adjacent ? gathered[0] : 0;
  Ints order;
  Ints merged;
  int64_t count = 1;
  for (int64_t axis = 0; axis < sliced.rank(); ++axis) {
    if (std::ranges::count(gathered, axis) > 0) {
      count *= shape[axis];
    } else {
      order.push_back(axis);
      merged.push_back(shape[axis]);
    }
  }
  order.insert(order.begin() + at, gathered.begin(), gathered.end());
  merged.insert(merged.begin() + at, count);
  return gather(reshape(transpose(sliced, order), merged), at, *flat, SW_INDEX_CLAMP);
}

Term update_items(FunctionCall& call) {
  const Term x = call.operand(0);
  Term places = pick_items(call, reshape(call.iota({x.type().count()}, 0), x.shape()), 2);
  // A call that will fail must leave a donated x unchanged.
  if (!call.range_checks.empty()) places = select(checks_pass(call), places, call.i64(-1));
  const Terms operands = {reshape(x, {-1}), places, broadcast(call.operand(1), places.shape())};
  const Terms flat =
      call.add_op(operands, {{"axis", 0}, {"batch_dims", 0}, {"out_of_range", SW_INDEX_DROP}});
  return reshape(flat[0], x.shape());
}

}  // namespace

FunctionDefs indexing_functions() {
  const std::string rule = "out_of_range: out_of_range = error)";
  const auto without_batch = [](FunctionCall& c) {
    return c.add_op(c.operands(), {{"batch_dims", 0}});
  };
  return {
      {"gather(x, indices: own, axis, out_of_range = clamp)", nullptr, without_batch},
      {"scatter(x, indices: own, updates, axis, reduction = replace) as scatter(out_of_range=drop)",
       nullptr, without_batch},
      {"take(x, indices: own, axis: int = None, *, " + rule,
       "The elements at the indices along an axis. For an index that is out of range, \"clamp\" "
       "takes the nearest element, and \"fill\" 0.",
       take},
      {"take_along_axis(x, indices: own, axis: int = -1, *, " + rule,
       "As `take`, with other indices for each position along the other axes.", take_along_axis},
      {"update_slice(x, update, starts: own, *, " + rule,
       "x, with `update` written at `starts`. With \"clamp\", a start is moved so that it fits.",
       update_slice},
      {"index(x, items: str, *arrays: own, " + rule,
       "NumPy's x[items], for a text such as \"..., 1:-1, None, 0, ?\". Each ? stands for the next "
       "array: indices, or a constant mask.",
       [](FunctionCall& c) { return pick_items(c, c.operand(0), 1); }},
      {"index_update(x, items: str, y, *arrays: own, reduction = replace, " + rule + " as scatter",
       "x, with y in place of the elements that `index` picks, or combined with them. Of equal "
       "indices, \"replace\" keeps the last.",
       update_items},
  };
}

}  // namespace samewise::core::array
