// Ops that turn indices into marks or counts.
#include "import/families.hpp"
#include "import/lookup.hpp"

namespace samewise::onnx {
namespace {

// The other axes of `indices` stay, and one of `depth` comes at `axis`.
Value marks_at(const Value& indices, int64_t axis, int64_t depth) {
  return equal(expand_dims(indices, axis),
               positions(indices.graph(), depth, indices.rank() - axis));
}

Values lower_one_hot(Call& call) {
  const double asked = call.known_real(1);
  if (!(asked >= 1 && asked < 0x1p53)) invalid("the depth is {}", asked);
  const auto depth = static_cast<int64_t>(asked);
  Value indices = cast(call.operand(0), SW_I64);
  if (call.version() >= 11) indices = select(indices < 0, indices + depth, indices);
  const Value values = with_shape(call.operand(2), {2}, "the values");
  const int64_t axis = resolve_axis(call.integer("axis"), indices.rank() + 1);
  return {select(marks_at(indices, axis, depth), pick(values, 0, 1), pick(values, 0, 0))};
}

Values lower_hardmax(Call& call) {
  const Value x = call.operand(0);
  int64_t axis = resolve_axis(call.integer("axis"), x.rank());
  if (element_count(x.shape()) == 0) return {x};
  // Before opset 13, the axis and all later ones form one row.
  const Value rows = call.version() >= 13 ? x : as_matrix(x, std::exchange(axis, 1));
  const Value marks = marks_at(arg_reduce(rows, SW_REDUCE_MAX, axis), axis, size_of(rows, axis));
  return {reshape(cast(marks, x.dtype()), x.shape())};
}

Values lower_eye_like(Call& call) {
  const Value x = with_rank(call.operand(0), 2, "the input");
  const sw_dtype dtype = call.has("dtype") ? call.dtype("dtype") : x.dtype();
  const int64_t rows = size_of(x, 0);
  const int64_t k = std::clamp(call.integer("k"), -rows, size_of(x, 1));
  const Value zeros = full(call.graph(), dtype, x.shape(), 0);
  if (element_count(x.shape()) == 0) return {zeros};
  return {scatter_per_sample(zeros, positions(call.graph(), rows) + k,
                             full(call.graph(), dtype, {rows}, 1), 1)};
}

// Finds n-grams an item at a time. A prefix is named by the last n-gram that starts with it.
class GramSearch {
 public:
  // `items` lists the n-grams one after another.
  GramSearch(const Ints& items, int64_t n) : tokens_(items), token_count_(std::ssize(items)) {
    std::map<int64_t, int64_t> token_of;
    for (int64_t i = 0; i < token_count_; ++i) token_of[items[i]] = i;
    names.assign(token_count_ / n, 0);
    for (int64_t i = 0; i < n; ++i) {
      Ints keys;
      std::map<int64_t, int64_t> name_of;
      for (int64_t gram = 0; gram < std::ssize(names); ++gram) {
        name_of[keys.emplace_back(names[gram] * token_count_ + token_of[items[gram * n + i]])] =
            gram;
      }
      for (size_t gram = 0; gram < names.size(); ++gram) names[gram] = name_of[keys[gram]];
      prefixes_.emplace_back(keys);
    }
  }

  // The name of the n-gram that starts at each place, with its items `gap` apart; or -1.
  Value find(const Value& rows, int64_t gap) const {
    const Value tokens = tokens_.place_of(rows);
    const int64_t starts = size_of(rows, 1) - (std::ssize(prefixes_) - 1) * gap;
    Value name;
    for (int64_t i = 0; i < std::ssize(prefixes_); ++i) {
      const Value token = slice(tokens, 1, i * gap, starts);
      // A prefix that was not found gives a negative key.
      name =
          prefixes_[i].place_of(name ? select(token < 0, -1, name * token_count_ + token) : token);
    }
    return name;
  }

  Ints names;  // Of the n-grams.

 private:
  KeyPlaces tokens_;
  int64_t token_count_;
  std::vector<KeyPlaces> prefixes_;
};

// [rows, n-grams of the pool].
Value count_grams(Call& call, const Value& rows) {
  const Ints pool = call.ints("pool_int64s");
  const Ints starts = joined(call.ints("ngram_counts"), {std::ssize(pool)});
  if (starts[0] < 0 || !std::ranges::is_sorted(starts)) invalid("\"ngram_counts\" does not fit");
  const int64_t shortest = call.positive_integer("min_gram_length");
  const int64_t longest = call.positive_integer("max_gram_length");
  const int64_t skips = call.integer("max_skip_count");
  constexpr int64_t most_comparisons = 1 << 14;
  int64_t comparisons = 0;
  Values counts = {full(call.graph(), SW_I32, {size_of(rows, 0), 0}, 0)};
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const Ints items(pool.begin() + starts[n - 1], pool.begin() + starts[n]);
    if (std::ssize(items) % n != 0) invalid("{} items do not form {}-grams", items.size(), n);
    Value total = full(call.graph(), SW_I32, {size_of(rows, 0), std::ssize(items) / n}, 0);
    const bool is_counted = n >= shortest && n <= longest && !items.empty();
    const int64_t fitting = n == 1 ? 1 : (size_of(rows, 1) - 1) / (n - 1);
    const int64_t widest = std::min(fitting - 1, n == 1 ? 0 : skips) + 1;
    const int64_t gaps = is_counted && size_of(rows, 1) > 0 ? widest : 0;
    comparisons += std::max<int64_t>(gaps, 0) * n;
    if (comparisons > most_comparisons) {
      unsupported("it would unroll to at least {} comparisons; the limit is {}", comparisons,
                  most_comparisons);
    }
    if (gaps > 0) {
      const GramSearch search(items, n);
      for (int64_t gap = 1; gap <= gaps; ++gap) {
        const Value found = search.find(rows, gap);
        total = scatter_per_sample(total, found, full(call.graph(), SW_I32, found.shape(), 1), 1,
                                   SW_REDUCE_SUM);
      }
      total = gather(total, integer_list(call.graph(), search.names), 1);
    }
    counts.push_back(total);
  }
  return concat(counts, 1);
}

Values lower_tf_idf(Call& call) {
  const Value x = call.operand(0);
  if (x.rank() > 2) invalid("the input has the shape {}, not 1 or 2 axes", list_text(x.shape()));
  const Value rows = as_matrix(cast(x, SW_I64), std::max<int64_t>(x.rank() - 1, 0));
  const Ints places = call.ints("ngram_indexes");
  if (places.empty() || std::ranges::min(places) < 0) invalid("\"ngram_indexes\" does not fit");
  const int64_t width = checked_add(std::ranges::max(places), 1);
  const Value counts = count_grams(call, rows);
  enum Weighting : int64_t { tf, idf, tf_idf };
  const int64_t mode = call.choice("mode", {{"TF", tf}, {"IDF", idf}, {"TFIDF", tf_idf}});
  Value scores = cast(mode == idf ? minimum(counts, 1) : counts, SW_F32);
  call.ignore("weights");
  // The weights are in the pool's order, and not in that of the result.
  if (mode != tf && call.has("weights")) {
    const Tensor weights =
        Tensor::from_doubles(SW_F32, {std::ssize(places)}, call.reals("weights"));
    scores = scores * call.graph().constant(weights);
  }
  const Value none = full(call.graph(), SW_F32, {size_of(rows, 0), width}, 0);
  const Value y = scatter(none, integer_list(call.graph(), places), scores, 1, SW_REDUCE_SUM);
  return {x.rank() == 2 ? y : reshape(y, {width})};
}

}  // namespace

Lowerings encoding_lowerings() {
  return {
      {"OneHot", lower_one_hot, {1}},
      {"Hardmax", lower_hardmax},
      {.op_type = "EyeLike", .lower = lower_eye_like, .first_unread = 0},
      {"TfIdfVectorizer", lower_tf_idf},
  };
}

}  // namespace samewise::onnx
