// Products of floats go to cuBLAS, unless they have a single row.
#include "libraries/gemm_selector.hpp"
#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

// Nothing if cuBLAS cannot read the view where it is.
std::optional<Matrices> as_matrices(const View& view) {
  const int64_t rows = view.shape.end()[-2];
  const int64_t columns = view.shape.back();
  const auto batched = view.reshaped({view.count() / rows / columns, rows, columns});
  if (!batched || !is_aligned(view)) return std::nullopt;
  const int64_t step = batched->shape[0] > 1 ? batched->strides[0] : 0;
  for (const bool is_column_major : {false, true}) {
    const int inner = is_column_major ? 1 : 2;
    const int outer = 3 - inner;
    const int64_t length = batched->shape[inner];
    const int64_t leading = batched->shape[outer] > 1 ? batched->strides[outer] : length;
    const bool is_adjacent = length == 1 || batched->strides[inner] == 1;
    if (is_adjacent && leading >= length && leading <= INT32_MAX && step >= 0) {
      return Matrices{is_column_major, static_cast<int>(leading), step};
    }
  }
  return std::nullopt;
}

View readable_by_cublas(Builder& b, Term& term) {
  if (term.view && as_matrices(*term.view)) return *term.view;
  return b.prepared(term, row_major(std::ssize(term.shape)));
}

// A constant gets a row for each column of the result, which suits both the thin kernel and cuBLAS.
// So a decoder's programs for prompts and for tokens share one copy.
Term& as_weight_rows(Builder& b, Term& right) {
  if (!b.is_constant(right) || !right.view) return right;
  const int64_t rank = right.view->rank();
  if (!right.view->varies_only_along({rank - 2, rank - 1})) return right;
  const View matrix = right.view->permuted({rank - 2, rank - 1});
  return b.load(b.prepared(b.load(matrix), {1, 0}).broadcast(right.shape));
}

class Product final : public Deferred {
 public:
  Product(Builder& b, const View& left, const View& right, const Ints& shape, sw_dtype result_type)
      : a_(left), b_(right), shape_(shape) {
    const auto size = [](int64_t x) { return static_cast<int>(x); };
    call_ = {a_.dtype,
             result_type,
             b.allow(),
             size(product_of(shape_, 0, a_.rank() - 2)),
             size(shape_.end()[-2]),
             size(a_.shape.back()),
             size(shape_.back()),
             *as_matrices(a_),
             *as_matrices(b_)};
    // A batch with one right factor is one tall product.
    const int64_t rows = int64_t{call_.batch} * call_.m;
    const std::optional<View> tall = a_.reshaped({rows, call_.k});
    if (call_.b.step != 0 || rows > INT32_MAX || !tall || !as_matrices(*tall)) return;
    call_.batch = 1;
    call_.m = size(rows);
    call_.a = *as_matrices(*tall);
  }

  int64_t channel_axis() const override { return std::ssize(shape_) - 1; }

  std::shared_ptr<Deferred> reshaped(const Ints& shape) const override {
    if (shape.size() == 0 || shape.back() != call_.n) return nullptr;
    auto same = std::make_shared<Product>(*this);
    same->shape_ = shape;
    return same;
  }

  View compute(Builder& b) override {
    View y = b.allocate(call_.result_type, shape_);
    b.emit({call_, {a_, b_, y}});
    return y;
  }

  // cuBLASLt says nothing of NaN in its relu.
  std::optional<View> compute_with(Builder& b, const Epilogue& epilogue) override {
    GemmSelector* selector = b.target().gemm;
    if (selector == nullptr || epilogue.relu || call_.batch > 1 || call_.dtype != call_.result_type)
      return std::nullopt;
    if (!epilogue.has_cheap_addend()) return std::nullopt;
    const auto engine =
        selector->select(call_, epilogue.bias != nullptr, epilogue.addend != nullptr);
    if (!engine) return std::nullopt;
    const View bias =
        epilogue.bias != nullptr ? b.per_channel(*epilogue.bias, channel_axis()) : View{};
    const View addend = epilogue.addend != nullptr ? b.dense(*epilogue.addend) : View{};
    View y = b.allocate(call_.result_type, shape_);
    const View workspace = b.allocate(SW_U8, {engine->workspace_size()});
    b.emit_elementwise({FusedGemmCall{engine}, {a_, b_, y, bias, addend, workspace}},
                       epilogue.addend != nullptr ? Views{addend} : Views{}, y);
    return y;
  }

 private:
  View a_, b_;
  Ints shape_;
  GemmCall call_;
};

}  // namespace

std::shared_ptr<Deferred> float_product(Builder& b, Term& left, Term& right, sw_dtype result_type) {
  const View x = readable_by_cublas(b, left);
  const View w = readable_by_cublas(b, as_weight_rows(b, right));
  Ints shape = x.shape;
  shape.back() = w.shape.back();
  auto thin = result_type == x.dtype ? thin_product(b, x, w, shape) : nullptr;
  return thin ? thin : std::make_shared<Product>(b, x, w, shape, result_type);
}

void lower_matmul(Builder& b, const Node& node) {
  const Ints shape = shape_of(node.output());
  const int64_t rank = std::ssize(shape);
  const sw_dtype result_type = node.output().dtype;
  const int64_t batch = product_of(shape, 0, rank - 2);
  const int64_t m = shape[rank - 2];
  const int64_t k = node.input(0).shape[rank - 1];
  const int64_t n = shape[rank - 1];
  if (k == 0) return b.define(node.output(), b.literal(result_type, shape, 0));

  const bool is_real = is_float(result_type);
  if (!is_real && lower_byte_matmul(b, node)) return;
  Term& left = is_real ? b[node.input(0)] : centred_operand(b, node, 0, rank - 2);
  Term& right = is_real ? b[node.input(1)] : centred_operand(b, node, 1, rank - 1);
  if (is_real && std::max({batch, m, k, n}) <= INT32_MAX) {
    return b.define(node.output(), float_product(b, left, right, result_type));
  }
  const View y = b.allocate(result_type, shape);
  b.launch(MatmulArguments{{}, m, k, n, left.dtype(), result_type}, y.count(),
           {b.prepared(left, row_major(rank)), b.prepared(right, row_major(rank)), y});
  b.define(node.output(), y);
}

}  // namespace samewise::cuda
