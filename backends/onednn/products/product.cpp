#include "products/worker.hpp"

namespace samewise::onednn {
namespace {

// Gives views of a step that reads a product's whole result the axes of that result.
class Realignment {
 public:
  Realignment(const View& result, const View& read)
      : order_(read.order()),
        result_order_(result.order()),
        shape_(picked(result.shape, result_order_)),
        is_whole_(read.offset == 0 && read.count() == result.count() && read.is_dense(order_) &&
                  result.offset == 0 && result.is_dense(result_order_)) {}

  // Fails if no strides can express it.
  bool apply(View& view) const {
    const std::optional<View> in_memory_order =
        is_whole_ ? view.permuted(order_).reshaped(shape_) : std::nullopt;
    if (in_memory_order) view = in_memory_order->permuted(inverse(result_order_));
    return in_memory_order.has_value();
  }

 private:
  Ints order_, result_order_, shape_;
  bool is_whole_;
};

bool has_contiguous_columns(const View& view) {
  return view.shape.back() == 1 || view.strides.back() == 1;
}

std::optional<ProductJob> followed_by(ProductJob job, const Step& next, uint64_t threads) {
  View& y = job.product.y;
  const int buffer = y.buffer;
  const Realignment realignment(y, *std::ranges::find(next.reads, buffer, &View::buffer));
  y = next.writes[0];
  if (!realignment.apply(y) || !has_contiguous_columns(y)) return std::nullopt;
  if (next.is_copy) return job;
  // A narrow tile would not repay the calls of the chain's kernels.
  if (job.tape || y.shape[column_axis] < 16) return std::nullopt;
  std::vector<Tape::Load>& loads = job.tape.emplace(*next.tape).loads;
  const auto sum = std::ranges::find(
      loads, buffer, [](const Tape::Load& load) { return load.source.view->buffer; });
  job.sum_term = sum->term;
  loads.erase(sum);
  for (Tape::Load& load : loads) {
    View& view = *load.source.view;
    if (!realignment.apply(view) || std::abs(view.strides[column_axis]) > 1) return std::nullopt;
    // A vector along the columns then stays in its register from tile to tile.
    if (view.distinct_count() == view.shape[column_axis])
      job.schedule = {job.product, threads, true};
  }
  return job;
}

std::optional<ProductJob> with_rounding(ProductJob job, const Step& rounding, bool is_sole_reader) {
  const View& y = job.product.y;
  const Realignment realignment(y, rounding.reads[0]);
  View& rounded = job.rounded.emplace(rounding.writes[0]);
  if (!realignment.apply(rounded)) return std::nullopt;
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    if (y.shape[axis] > 1 && rounded.strides[axis] != y.strides[axis]) return std::nullopt;
  }
  job.writes_y = !is_sole_reader;
  return job;
}

Step step_of(const Plan& plan, ProductJob made) {
  const auto job = std::make_shared<const ProductJob>(std::move(made));
  const Product& product = job->product;
  Step step{.run = [job](const Frame& frame) { job->run(frame); },
            .scratch_size = job->scratch_size(),
            .product = job};
  if (job->writes_y) step.writes.push_back(product.y);
  if (job->rounded) step.writes.push_back(*job->rounded);
  if (product.addend) step.reads.push_back(*product.addend);
  if (job->tape) {
    for (const Tape::Load& load : job->tape->loads) step.reads.push_back(*load.source.view);
  }
  if (product.y.count() * product.y.element_size() == plan.buffers[product.y.buffer].bytes) {
    step.overwritable = step.reads.size();
  }
  step.reads.insert(step.reads.end(), {product.x, product.panels});
  if (product.bias) step.reads.push_back(*product.bias);
  if (job->tape) {
    for (const Tape::Load& load : job->tape->uniforms) {
      if (load.source.view) step.reads.push_back(*load.source.view);
    }
  }
  if (job->rounded) return step;
  if (is_bf16(product.arithmetic) && !job->tape) {
    step.absorb = [job, &plan](const Step& rounding, bool is_sole_reader) -> std::optional<Step> {
      std::optional<ProductJob> both = with_rounding(*job, rounding, is_sole_reader);
      if (!both) return std::nullopt;
      return step_of(plan, std::move(*both));
    };
  }
  step.merge = [job, &plan](const Step& next) -> std::optional<Step> {
    std::optional<ProductJob> merged = followed_by(*job, next, plan.threads);
    if (!merged) return std::nullopt;
    return step_of(plan, std::move(*merged));
  };
  return step;
}

// [batch, M, N] with the axes of a product's result.
View as_result(const View& matrices) {
  const View rows_first = matrices.permuted(Ints{1, 0, 2});
  return rows_first.broadcast(joined({1, 1, 1}, rows_first.shape));
}

}  // namespace

std::optional<View> bias_of(Plan& plan, const std::vector<double>& shift, const Ints& shape) {
  if (shift.empty()) return std::nullopt;
  const View vector = plan.constant(SW_F32, std::vector<float>(shift.begin(), shift.end()));
  return plan.reshape(vector, {vector.count() / shape.back(), shape.back()}).broadcast(shape);
}

Product matrix_product(Plan& plan, Arithmetic arithmetic, const View& a, const View& y,
                       const Epilogue& epilogue) {
  const int64_t per_word = 4 / a.element_size();
  const bool is_usable =
      has_contiguous_columns(a) && a.strides[0] % per_word == 0 && a.strides[1] % per_word == 0;
  const View x = is_usable ? a : plan.dense(a);
  const int64_t depth = x.shape[2] / per_word;
  Product product{.arithmetic = arithmetic,
                  .x = x,
                  .x_group_stride = x.strides[0] / per_word,
                  .depth = depth,
                  .regions = {{.size = {1, 1, 1, x.shape[1]},
                               .x_strides = {0, 0, 0, x.strides[1] / per_word},
                               .segments = {{0, 0, depth}}}},
                  .y = as_result(y),
                  .clamp = epilogue.clamp};
  product.bias = bias_of(plan, epilogue.shift, product.y.shape);
  if (const std::optional<View>& addend = epilogue.addend) {
    product.addend = as_result(has_contiguous_columns(*addend) ? *addend : plan.dense(*addend));
  }
  return product;
}

Step product_step(const Plan& plan, Product product) {
  Schedule schedule(product, plan.threads);
  return step_of(plan, {std::move(product), std::move(schedule)});
}

void add_product(Plan& plan, std::string name, Product product) {
  if (is_bf16(product.arithmetic)) name += " [bf16]";
  Step step = product_step(plan, std::move(product));
  step.name = std::move(name);
  plan.add(std::move(step));
}

}  // namespace samewise::onednn
