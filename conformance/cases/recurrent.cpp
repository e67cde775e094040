// Cases for lstm and gru.
#include "conformance/cases/catalogue.hpp"

namespace samewise::conformance {
namespace {

// The recurrent weights are small enough that the bands do not grow from step to step.
Form recurrence(sw_op op, const char* name, int64_t times, int64_t batch, int64_t width,
                int64_t size) {
  const int64_t rows = (op == SW_OP_LSTM ? 4 : 3) * size;
  const auto weights = [&](int64_t columns, double reach) {
    return Slot{{rows, columns}, uniformly(-reach, reach)};
  };
  const Slot state{{batch, size}, uniformly(-1, 1)};
  const Slot w = weights(width, 1 / std::sqrt(width + 1));
  const Slot r = weights(size, 2 / static_cast<double>(size + 1));
  const Slot bias{{rows}, uniformly(-1, 1)};
  const Slot x{{times, batch, width}};
  if (op == SW_OP_LSTM) return {name, {x, state, state, w, r, bias}};
  return {name, {x, state, w, r, bias, bias}};
}

}  // namespace

void add_recurrent_cases(Catalogue& catalogue) {
  for (const sw_op op : {SW_OP_LSTM, SW_OP_GRU}) {
    for (const sw_dtype dtype : dtypes_of(op)) {
      const Level rare = quick_if(dtype == SW_F32);
      const std::vector<Variant> variants = variants_of(op);
      const Form usual = recurrence(op, "", 5, 3, 7, 19);
      for (const Variant& variant : variants) {
        catalogue.add(op, dtype, varied(usual, variant), data::random());
      }
      const Form last = varied(usual, variants.back());
      catalogue.add_each(op, dtype, last,
                         {data::scaled("saturated", 200), data::with("nan", nans, 60)}, rare);
      catalogue.add(op, dtype, last, data::random(), rare, Presentation::constants);
      catalogue.add(op, dtype, last, data::random(), rare, Presentation::permuted);
      for (const Form& form :
           {recurrence(op, "one", 1, 1, 1, 1), recurrence(op, "no_steps", 0, 2, 3, 4),
            recurrence(op, "no_rows", 2, 0, 3, 4), recurrence(op, "no_input", 2, 2, 0, 4),
            recurrence(op, "long", 60, 2, 33, 8)}) {
        catalogue.add(op, dtype, varied(form, variants[0]), data::random(), rare);
      }
    }
  }
}

}  // namespace samewise::conformance
