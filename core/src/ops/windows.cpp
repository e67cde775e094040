#include "ops/layout.hpp"
#include "ops/unpooling.hpp"
#include "ops/vocabulary.hpp"

namespace samewise::core {
namespace {

Type pooled_type(const Call& call, const Ints& x) {
  const Layout layout = Layout::of(call, "layout", 0);
  const Windows windows = Windows::of(call, call.sized("window", std::ssize(layout.spatial), 1));
  const Ints sizes = windows.output_sizes(layout.spatial_sizes(x));
  const Ints y = layout.shape(x[layout.outer], x[layout.channel], sizes);
  if (any_negative(sizes)) {
    throw DetailedError(join("the output would be ", shape_text(y), "\n  input   ", shape_text(x),
                             "  read as ", layout.letters, "\n  window  ", shape_text(windows.taps),
                             ", ", windows.padding_text(), other_layout_hint(layout, x, windows)));
  }
  return {call.operands[0].dtype, y};
}

Types check_pool(const Call& call) { return {pooled_type(call, call.operands[0].shape)}; }

Types check_max_pool_grad(const Call& call) {
  call.need_type(1, "dy", pooled_type(call, call.operands[0].shape));
  return {call.operands[0]};
}

Types check_avg_pool_grad(const Call& call) {
  const Type& dy = call.operands[0];
  const Layout layout = Layout::of(call, "layout", 0);
  const Ints x = layout.shape(dy.shape[layout.outer], dy.shape[layout.channel],
                              call.sized("input_size", std::ssize(layout.spatial), 0));
  call.need_type(0, "dy", pooled_type(call, x));
  return {{dy.dtype, x}};
}

std::vector<AttributeDef> pool_attributes(const std::vector<AttributeDef>& own) {
  std::vector<AttributeDef> list = {
      data_layout_attribute("layout"),
      ints_attribute("window", "The number of taps along each spatial axis.")};
  for (AttributeDef& attribute : window_attributes()) list.push_back(std::move(attribute));
  list.push_back(ints_attribute("overhang", "Room past pad_high, for ceil mode. It never counts."));
  list.insert(list.end(), own.begin(), own.end());
  return list;
}

}  // namespace

OpDefs window_ops() {
  const AttributeDef count_padding =
      flag_attribute("count_padding", "Taps in the padding count as zeros.");
  return {
      {.op = SW_OP_MAX_POOL,
       .name = "max_pool",
       .signature = "(x) -> y",
       .meaning = "The largest element of each window, which slides as in `conv`. A NaN gives "
                  "NaN. Padding never wins: a window of padding alone gives -inf, or the lowest "
                  "integer.",
       .operands = {1},
       .dtypes = numbers(),
       .attributes = pool_attributes({}),
       .traits = SW_TRAIT_ANY_ZERO_SIGN,
       .check = check_pool},
      {.op = SW_OP_AVG_POOL,
       .name = "avg_pool",
       .signature = "(x) -> y",
       .meaning = "The mean of each window, which slides as in `conv`. A window in which no tap "
                  "counts gives NaN.",
       .operands = {1},
       .dtypes = floats(),
       .attributes = pool_attributes({count_padding}),
       .accuracy = SW_ACCURACY_SUM,
       .check = check_pool},
      {.op = SW_OP_MAX_POOL_GRAD,
       .name = "max_pool_grad",
       .signature = "(x, dy) -> dx",
       .meaning = "The gradient of `max_pool`. Each window adds its dy to its first largest "
                  "element, in the order D, H, W, or to its first NaN. The two zeros tie. A window "
                  "of padding alone adds nothing.",
       .operands = {2},
       .dtypes = floats(),
       .attributes = pool_attributes({}),
       .accuracy = SW_ACCURACY_SUM,
       .check = check_max_pool_grad,
       .decompose = expand_max_pool_grad},
      {.op = SW_OP_AVG_POOL_GRAD,
       .name = "avg_pool_grad",
       .signature = "(dy) -> dx",
       .meaning = "The gradient of `avg_pool`. Each window adds its dy, over the number of taps "
                  "that count, to each of its elements.",
       .operands = {1},
       .dtypes = floats(),
       .attributes = pool_attributes(
           {count_padding, ints_attribute("input_size", "The result's spatial sizes.")}),
       .accuracy = SW_ACCURACY_SUM,
       .check = check_avg_pool_grad,
       .decompose = expand_avg_pool_grad},
  };
}

}  // namespace samewise::core
