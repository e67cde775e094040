// Slips in ops that take or give indices.
#include <numeric>

#include "packing.hpp"

namespace samewise::mutants {
namespace {

void arg_reduce(const Job& job) {
  Rows rows(job, job.integer("axis"));
  const float sign = job.integer("reduction") == SW_REDUCE_MAX ? 1 : -1;
  const bool last = job.integer("tie") == SW_TIE_LAST || job.slips("argmax_always_last_tie");
  const bool skips_nan = job.slips("argmax_skips_nan");
  // A long row is searched in blocks. The mutant merges them with >=.
  const int64_t block = job.slips("argmax_later_block_wins_tie") ? 256 : rows.length;
  for (int64_t row = 0; row < rows.count; ++row) {
    const std::span<float> x = rows[row];
    int64_t best = 0;
    for (int64_t i = 1; i < rows.length; ++i) {
      if (std::isnan(x[best]) && !skips_nan) break;
      const bool wins_tie = last || i / block > best / block;
      const bool by_nan = skips_nan ? std::isnan(x[best]) && !std::isnan(x[i]) : std::isnan(x[i]);
      if (by_nan || sign * x[i] > sign * x[best] || (wins_tie && x[i] == x[best])) best = i;
    }
    job.out<int64_t>()[row] = best;
  }
}

void sort(const Job& job) {
  Rows rows(job, job.integer("axis"));
  const bool descending = job.flag("descending");
  const bool reverses = descending && job.slips("sort_descends_by_reversing");
  const bool nan_last = descending && job.slips("sort_always_puts_nan_last");
  Ints indices(job.count());
  for (int64_t row = 0; row < rows.count; ++row) {
    const std::vector<float> x(rows[row].begin(), rows[row].end());
    const std::span<int64_t> order(indices.data() + row * rows.length, rows.length);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
      if (descending && !reverses) std::swap(i, j);
      if (!std::isnan(x[i]) && !std::isnan(x[j])) return x[i] < x[j];
      return nan_last ? !std::isnan(x[j]) : !std::isnan(x[i]);
    });
    if (reverses) std::ranges::reverse(order);
    for (int64_t i = 0; i < rows.length; ++i) rows[row][i] = x[order[i]];
  }
  rows.unpack(job.out(0));
  rows.unpack(indices.data(), job.out<int64_t>(1));
}

void cumulative_sum(const Job& job) {
  Rows rows(job, job.integer("axis"));
  const bool exclusive = job.flag("exclusive") && !job.slips("cumulative_ignores_exclusive");
  const bool reverse = job.flag("reverse");
  const bool restarts = job.slips("cumulative_loses_carry");
  for (int64_t row = 0; row < rows.count; ++row) {
    float total = 0;
    for (int64_t i = 0; i < rows.length; ++i) {
      if (restarts && i % 1024 == 0) total = 0;
      float& x = rows[row][reverse ? rows.length - 1 - i : i];
      const float before = total;
      total += x;
      x = exclusive ? before : total;
    }
  }
  rows.unpack(job.out());
}

bool sums_floats(const sdk::Node& node) { return node.integer("reduction") == SW_REDUCE_SUM; }

// For each element that is gathered or scattered, its offset in x, or -1.
Ints places_in_x(const Job& job) {
  const auto axis = static_cast<size_t>(job.integer("axis"));
  const auto batch_dims = static_cast<size_t>(job.integer("batch_dims"));
  const int64_t outer = sdk::element_count(job.shape().first(axis));
  const int64_t per_batch = sdk::element_count(job.shape().subspan(batch_dims, axis - batch_dims));
  const int64_t size = job.shape()[axis];
  const int64_t inner = sdk::element_count(job.shape().subspan(axis + 1));
  const int64_t picks = sdk::element_count(job.shape(1).subspan(batch_dims));
  const bool clamps =
      job.integer("out_of_range") == SW_INDEX_CLAMP || job.slips("gather_always_clamps");
  Ints places;
  for (int64_t i = 0; i < outer * picks; ++i) {
    const int64_t at = i / picks / per_batch * picks + i % picks;
    int64_t index = job.input(1).dtype == SW_I32 ? job.in<int32_t>(1)[at] : job.in<int64_t>(1)[at];
    if (job.slips("gather_narrows_index")) index = static_cast<int32_t>(index);
    if (job.slips("gather_wraps_negative") && index < 0) index += size;
    if (clamps) index = std::min(std::max<int64_t>(index, 0), size - 1);
    for (int64_t j = 0; j < inner; ++j) {
      places.push_back(index < 0 || index >= size ? -1 : (i / picks * size + index) * inner + j);
    }
  }
  return places;
}

void gather(const Job& job) {
  float* y = job.out();
  for (const int64_t place : places_in_x(job)) *y++ = place < 0 ? 0 : job.in()[place];
}

void scatter(const Job& job) {
  const Ints places = places_in_x(job);
  const bool sums = job.integer("reduction") == SW_REDUCE_SUM;
  const bool backwards = job.slips("scatter_first_duplicate_wins");
  // A vector gather, add and scatter loses all but one of the duplicates.
  const float* old = job.slips("scatter_sum_loses_duplicates") ? job.in() : job.out();
  std::copy_n(job.in(), job.count(), job.out());
  for (size_t step = 0; step < places.size(); ++step) {
    const size_t i = backwards ? places.size() - 1 - step : step;
    if (places[i] >= 0) job.out()[places[i]] = sums ? old[places[i]] + job.in(2)[i] : job.in(2)[i];
  }
}

bool replaces_or_sums(const sdk::Node& node) {
  return node.integer("reduction") == SW_REDUCE_REPLACE || sums_floats(node);
}

}  // namespace

Mutants index_mutants() {
  return {
      {"argmax_always_last_tie", {SW_OP_ARG_REDUCE}, arg_reduce},
      {"argmax_later_block_wins_tie", {SW_OP_ARG_REDUCE}, arg_reduce},
      {"argmax_skips_nan", {SW_OP_ARG_REDUCE}, arg_reduce},
      {"sort_descends_by_reversing", {SW_OP_SORT}, sort},
      {"sort_always_puts_nan_last", {SW_OP_SORT}, sort},
      {"cumulative_ignores_exclusive", {SW_OP_CUMULATIVE}, cumulative_sum, SW_F32, 0, sums_floats},
      {"cumulative_loses_carry", {SW_OP_CUMULATIVE}, cumulative_sum, SW_F32, 0, sums_floats},
      {"gather_always_clamps", {SW_OP_GATHER}, gather},
      {"gather_wraps_negative", {SW_OP_GATHER}, gather},
      {"gather_narrows_index", {SW_OP_GATHER}, gather},
      {"scatter_first_duplicate_wins", {SW_OP_SCATTER}, scatter, SW_F32, 0, replaces_or_sums},
      {"scatter_sum_loses_duplicates", {SW_OP_SCATTER}, scatter, SW_F32, 0, replaces_or_sums},
  };
}

}  // namespace samewise::mutants
