#include "ops/layout.hpp"
#include "ops/vocabulary.hpp"

namespace samewise::core {
namespace {

Types check_pool(const Call& call) {
  const Ints& x = call.operands[0].shape;
  const Layout layout = Layout::of(call, "layout", 0);
  const Windows windows = Windows::of(call, call.sized("window", std::ssize(layout.spatial), 1));
  const Ints sizes = windows.output_sizes(layout.spatial_sizes(x));
  const Ints y = layout.shape(x[layout.outer], x[layout.channel], sizes);
  if (any_negative(sizes)) {
    throw DetailedError(join("the output would be ", shape_text(y), "\n  input   ", shape_text(x),
                             "  read as ", layout.letters, "\n  window  ", shape_text(windows.taps),
                             ", ", windows.padding_text(), other_layout_hint(layout, x, windows)));
  }
  return {{call.operands[0].dtype, y}};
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
       .attributes = pool_attributes(
           {flag_attribute("count_padding", "Taps in the padding count as zeros.")}),
       .accuracy = SW_ACCURACY_SUM,
       .check = check_pool},
  };
}

}  // namespace samewise::core
