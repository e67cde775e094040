// sort and top_k.
#include <bit>
#include <cmath>

#include "kernels/scalar_loop.hpp"
#include "lower/strips.hpp"

namespace samewise::onednn {
namespace {

template <class T>
using SortKey = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

// Rises with the value. NaN is the largest, and the two zeros are equal.
template <class T>
SortKey<T> key_of(T x) {
  using Key = SortKey<T>;
  if constexpr (std::is_floating_point_v<T>) {
    const Key bits = std::bit_cast<Key>(x);
    const Key magnitude = bits & std::numeric_limits<Key>::max();
    const Key key = bits < 0 ? -magnitude : magnitude;
    return magnitude > std::bit_cast<Key>(T{INFINITY}) ? std::numeric_limits<Key>::max() : key;
  } else {
    return static_cast<Key>(x) ^ (std::is_signed_v<T> ? 0 : std::numeric_limits<Key>::min());
  }
}

constexpr int64_t key_group = 16;
constexpr int64_t few_keys = 128;

// The places of the keys in their stable order. Counting for each how many precede it takes no
// branch that could be mispredicted. It reads on to a whole group.
template <class Key>
void order_few(const Key* keys, int64_t count, int64_t* order) {
  for (Key first = 0; first < count; first += key_group) {
    Key ranks[key_group] = {};
    for (Key other = 0; other < count; ++other) {
      const Key key = keys[other];
#pragma omp simd
      for (Key i = 0; i < Key{key_group}; ++i) {
        const Key own = keys[first + i];
        ranks[i] += Key{key < own} | (Key{key == own} & Key{other < first + i});
      }
    }
    for (int64_t i = 0; i < std::min(key_group, count - first); ++i) order[ranks[i]] = first + i;
  }
}

// With the index as the second key, any sort is stable, and none needs to allocate.
template <class Key>
using Entry = std::pair<Key, int64_t>;

// Lists the keys up to `limit`, and gives their count.
template <class Key>
int64_t shortlist(const Key* keys, int64_t count, Key limit, Entry<Key>* entries) {
  constexpr int64_t group = 32;
  int64_t listed = 0;
  for (int64_t first = 0; first < count; first += group) {
    uint32_t passing = 0;
#pragma omp simd reduction(| : passing)
    for (uint32_t i = 0; i < group; ++i) passing |= uint32_t{keys[first + i] <= limit} << i;
    if (count - first < group) passing &= (1U << (count - first)) - 1;
    for (; passing != 0; passing &= passing - 1) {
      const int64_t index = first + std::countr_zero(passing);
      entries[listed++] = {keys[index], index};
    }
  }
  return listed;
}

// Finds the `k` least keys of a line, in order.
template <class Key>
struct Selection {
  int64_t length, k;
  Reducers minima = integer_reducers(SW_REDUCE_MIN, sizeof(Key) == 8 ? SW_I64 : SW_I32);
  // The loops over the keys read past their end.
  int64_t key_bytes = aligned_size((length + 32) * int64_t{sizeof(Key)});

  int64_t scratch_size() const { return key_bytes + length * int64_t{sizeof(Entry<Key>)}; }

  // Cuts the line into rows. At least `k` keys are within the k-th least of the columns' minima,
  // and seldom many more.
  Key limit(const Key* keys, Key* spare) const {
    const int64_t columns = round_up(std::max<int64_t>(2 * k, length > 4096 ? 64 : 0), key_group);
    if (length < 2 * columns) return std::numeric_limits<Key>::max();
    reduce_rows(minima, reinterpret_cast<const std::byte*>(keys), columns * int64_t{sizeof(Key)},
                length / columns, spare, columns);
    if (columns > few_keys) {
      std::nth_element(spare, spare + k - 1, spare + columns);
      return spare[k - 1];
    }
    std::array<int64_t, few_keys> order;
    widest<order_few<Key>>()(spare, columns, order.data());
    return spare[order[k - 1]];
  }

  // The keys start the scratch memory.
  void run(std::byte* scratch, int64_t* indices) const {
    auto* keys = reinterpret_cast<Key*>(scratch);
    auto* entries = reinterpret_cast<Entry<Key>*>(scratch + key_bytes);
    std::array<int64_t, few_keys> order;
    if (length <= 2 * key_group) {
      widest<order_few<Key>>()(keys, length, order.data());
      for (int64_t i = 0; i < k; ++i) indices[i] = order[i];
      return;
    }
    const Key greatest = limit(keys, reinterpret_cast<Key*>(entries));
    const int64_t count = widest<shortlist<Key>>()(keys, length, greatest, entries);
    if (count <= few_keys) {
      for (int64_t i = 0; i < count; ++i) keys[i] = entries[i].first;
      widest<order_few<Key>>()(keys, count, order.data());
      for (int64_t i = 0; i < k; ++i) indices[i] = entries[order[i]].second;
      return;
    }
    std::nth_element(entries, entries + k, entries + count);
    std::sort(entries, entries + k);
    for (int64_t i = 0; i < k; ++i) indices[i] = entries[i].second;
  }
};

template <class T>
Kernel key_kernel(bool descending) {
  using Key = SortKey<T>;
  return descending ? loop_of<T, Key>([](T value) { return ~key_of(value); })
                    : loop_of<T, Key>([](T value) { return key_of(value); });
}

constexpr int64_t most_inserted = 16;
constexpr int64_t inserted_lines = 64;

// An insertion sort with a line in each lane, which takes no branch. It keeps the `k` least keys.
template <class Key>
struct Leaders {
  Key keys[most_inserted][inserted_lines];
  Key places[most_inserted][inserted_lines];

  static void insert(Leaders* best, int64_t k, const Key* row, Key place) {
    // Clang takes no structured binding into a loop of OpenMP.
    auto& keys = best->keys;
    auto& places = best->places;
    if (place < k) {
      std::copy_n(row, inserted_lines, keys[place]);
      std::fill_n(places[place], inserted_lines, place);
    }
    for (int64_t rank = std::min<int64_t>(place, k - 1); rank > 0; --rank) {
#pragma omp simd
      for (int64_t i = 0; i < inserted_lines; ++i) {
        const Key key = row[i], own = keys[rank][i], above = keys[rank - 1][i];
        const Key own_place = places[rank][i], place_above = places[rank - 1][i];
        const Key stays = key < own ? place : own_place;
        places[rank][i] = key < above ? place_above : stays;
        keys[rank][i] = std::max(above, std::min(key, own));
      }
    }
#pragma omp simd
    for (int64_t i = 0; i < inserted_lines; ++i) {
      const Key key = row[i], own = keys[0][i], own_place = places[0][i];
      places[0][i] = key < own ? place : own_place;
      keys[0][i] = std::min(key, own);
    }
  }
};

// Writes the indices.
template <class T>
void select_in_strip(const Strip& strip, int64_t length, int64_t k, Kernel make_keys) {
  using Key = SortKey<T>;
  const auto insert = widest<Leaders<Key>::insert>();
  alignas(SW_ALIGNMENT) Leaders<Key> best;
  alignas(SW_ALIGNMENT) Key row[inserted_lines] = {};
  for (int64_t first = 0; first < strip.lines; first += inserted_lines) {
    const int64_t count = std::min(inserted_lines, strip.lines - first);
    for (int64_t place = 0; place < length; ++place) {
      make_keys(reinterpret_cast<const T*>(strip.x) + place * strip.pitch + first, nullptr, nullptr,
                row, count);
      insert(&best, k, row, static_cast<Key>(place));
    }
    for (int64_t rank = 0; rank < k; ++rank) {
      std::copy_n(best.places[rank], count,
                  reinterpret_cast<int64_t*>(strip.y) + rank * strip.pitch + first);
    }
  }
}

// Each element passes all `k` leaders. On long lines that only pays if most lanes are in use.
bool suits_insertion(const Lines& lines, int64_t k) {
  if (lines.length <= 128) return k <= most_inserted && suits_strips(lines, 128);
  return 5 * (k + 1) <= std::min(lines.inner, inserted_lines) && lines.length <= INT32_MAX;
}

template <class T>
void sort_by_strips(Plan& plan, std::string_view name, const View& x, const Lines& lines,
                    const View& values, const View& indices, bool descending) {
  const int64_t k = values.count() / lines.count();
  const Kernel make_keys = key_kernel<T>(descending);
  plan.add(strip_step(name, x, lines, indices, [=](const RunContext&, const Strip& strip) {
    select_in_strip<T>(strip, lines.length, k, make_keys);
  }));
  const auto run = [=](const RunContext& ctx) {
    const T* from = ctx.at<T>(x);
    const int64_t* places = ctx.at<int64_t>(indices);
    T* to = ctx.at<T>(values);
    ctx.for_each(lines.outer, k * lines.inner, [=](int64_t outer, uint32_t) {
      for (int64_t at = outer * k * lines.inner, rank = 0; rank < k; ++rank) {
        for (int64_t i = 0; i < lines.inner; ++i, ++at) {
          to[at] = from[(outer * lines.length + places[at]) * lines.inner + i];
        }
      }
    });
  };
  plan.add({.name = "gather", .reads = {x, indices}, .writes = {values}, .run = run});
}

template <class T>
Step sort_step(const Plan& plan, const View& x, const View& values, const View& indices,
               int64_t axis, bool descending) {
  using Key = SortKey<T>;
  const Selection<Key> selection{x.shape[axis], values.shape[axis]};
  const Kernel make_keys = key_kernel<T>(descending);
  const int64_t lines = x.count() / selection.length;
  const auto run = [=](const RunContext& ctx) {
    const int64_t k = selection.k;
    ctx.for_each(lines, selection.length + 16 * k, [&](int64_t line, uint32_t worker) {
      std::byte* scratch = ctx.scratch_of(lines == 1 ? 0 : worker);
      const T* from = ctx.at<T>(x) + line * selection.length;
      T* to = ctx.at<T>(values) + line * k;
      int64_t* order = ctx.at<int64_t>(indices) + line * k;
      make_keys(from, nullptr, nullptr, scratch, selection.length);
      selection.run(scratch, order);
      for (int64_t i = 0; i < k; ++i) to[i] = from[order[i]];
    });
  };
  // A single line needs one worker's scratch memory, however many threads share the total.
  const int64_t sharers = lines == 1 ? static_cast<int64_t>(plan.threads) : 1;
  return {.reads = {x},
          .writes = {values, indices},
          .run = run,
          .scratch_size = divide_up(selection.scratch_size(), sharers)};
}

}  // namespace

Views lower_sort(Plan& plan, const Node& node, const Views& in) {
  const int64_t axis = node.integer("axis");
  const Lines lines(in[0].shape, in[0].order(), {axis});
  const bool by_strips = suits_insertion(lines, result_shape(node)[axis]);
  const Ints order = by_strips ? in[0].order() : moved_last(in[0].order(), {axis});
  const View x = working_copy(plan, in[0], order);
  const View values = plan.allocate(x.dtype, result_shape(node), order);
  const View indices = plan.allocate(SW_I64, values.shape, order);
  const bool descending = node.flag(node.op() == SW_OP_SORT ? "descending" : "largest");
  with_number(x.dtype, [&]<class T>(T) {
    if (by_strips) {
      return sort_by_strips<T>(plan, node.op_name(), x, lines, values, indices, descending);
    }
    Step step = sort_step<T>(plan, x, values, indices, axis, descending);
    step.name = node.op_name();
    plan.add(std::move(step));
  });
  return {converted(plan, values, in[0].dtype), indices};
}

}  // namespace samewise::onednn
