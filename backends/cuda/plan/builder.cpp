#include "plan/builder.hpp"

#include <ranges>

namespace samewise::cuda {
namespace {

// Whether a library call may absorb the term, so that it is never written to memory.
bool is_absorbable(const Term& term) { return !term.view && term.readers <= 1; }

bool is_pending(const Term& term, sw_op op) { return term.instr.op == op && !term.view; }

bool is_deferred(const Term& term) { return term.deferred && is_absorbable(term); }

// The two operands of `sum + bias`, where the sum's library takes that bias.
std::optional<std::pair<Term*, Term*>> as_biased_sum(const Term& term) {
  if (!is_pending(term, SW_OP_ADD)) return std::nullopt;
  for (const int side : {0, 1}) {
    Term* sum = term.operands[side];
    Term* bias = term.operands[1 - side];
    if (!is_deferred(*sum)) continue;
    if (bias->is_literal() ||
        (bias->view && bias->view->varies_only_along({sum->deferred->channel_axis()}))) {
      return std::pair(sum, bias);
    }
  }
  return std::nullopt;
}

}  // namespace

Builder::Builder(const sw_subgraph& subgraph, const Target& target)
    : subgraph_(subgraph),
      target_(target),
      flow_(subgraph),
      values_(subgraph.value_count),
      output_indices_(subgraph.value_count, -1) {
  int64_t index = 0;
  for (const sw_value* value : sdk::outputs(subgraph)) output_indices_[value->id] = index++;
  index = 0;
  for (const sw_value* value : sdk::inputs(subgraph)) {
    define(*value, add_buffer(plan_.buffers, value->dtype, sdk::shape(*value),
                              row_major(value->rank), {{Buffer::input, index++}}));
  }
}

void Builder::write_if_output(const sw_value& value) {
  const int64_t index = output_indices_[value.id];
  if (index < 0) return;
  const View y = dense((*this)[value]);
  if (make_output(plan_.buffers[y.buffer], y, index)) return;
  write(load(y), add_buffer(plan_.buffers, y.dtype, y.shape, row_major(y.rank()),
                            {{Buffer::output, index}}));
}

Plan Builder::finish() && {
  sdk::Liveness liveness(plan_.buffers.size());
  for (int64_t step = 0; step < std::ssize(plan_.steps); ++step) {
    for (const BufferRef& place : plan_.steps[step].operands) liveness.use(place.buffer, step);
  }
  plan_.workspace_size = liveness.place(plan_.buffers, aligned_size(1));
  return std::move(plan_);
}

Term& Builder::operator[](const sw_value& value) {
  if (values_[value.id] == nullptr) define(value, constant(value));
  return *values_[value.id];
}

Term& Builder::constant(const sw_value& value) {
  const Ints shape = sdk::shape(value);
  if (sdk::element_count(value) == 1) {
    Word bits = 0;
    std::memcpy(&bits, sdk::ConstantData(value).get(), sdk::byte_size(value));
    return literal(value.dtype, shape, bits);
  }
  return load(
      add_buffer(plan_.buffers, value.dtype, shape, row_major(value.rank),
                 {{Buffer::constant}, &value, {}, std::to_string(sdk::constant_id(value))}));
}

void Builder::define(const sw_value& value, Term& term) {
  values_[value.id] = &term;
  term.readers += std::ssize(flow_.readers(value));
}

void Builder::define(const sw_value& value, std::shared_ptr<Deferred> result) {
  define(value, add({.instr = {.type = static_cast<uint16_t>(value.dtype)},
                     .shape = sdk::shape(value),
                     .deferred = std::move(result)}));
  // A deferred result keeps its operands alive: in training, a weight's gradient would keep a
  // layer's tensors until the update.
  constexpr size_t max_wait = 16;
  Term& term = *values_[value.id];
  const auto is_late = [&](size_t reader) {
    return reader != sdk::outside && reader - flow_.producer(value) > max_wait;
  };
  if (std::ranges::any_of(flow_.readers(value), is_late) && !term.deferred->original())
    run_library(term);
}

Term& Builder::add(Term term) {
  Term& added = terms_.emplace_back(std::move(term));
  if (!fits_one_launch(terms_of(added))) {
    for (Term* operand : added.operands) view(*operand);
  }
  return added;
}

Term& Builder::literal(sw_dtype dtype, const Ints& shape, Word bits) {
  return add({{.bits = bits, .op = SW_OP_CONSTANT, .type = static_cast<uint16_t>(dtype)}, shape});
}

Term& Builder::apply(sw_op op, std::vector<Term*> operands) {
  const Term& first = *operands[0];
  return add({{.op = static_cast<uint16_t>(op), .type = first.instr.type},
              first.shape,
              std::move(operands)});
}

Term& Builder::cast(Term& x, sw_dtype to) { return x.dtype() == to ? x : add(cast_term(x, to)); }

std::optional<View> Builder::fuse(Term& term) {
  const bool relu = is_pending(term, SW_OP_RELU);
  Term& total = relu ? *term.operands[0] : term;
  if (!is_pending(total, SW_OP_ADD) || (relu && !is_absorbable(total))) return std::nullopt;
  const auto attempt = [&](const Term& biased, Term* addend) -> std::optional<View> {
    const auto parts = as_biased_sum(biased);
    if (!parts) return std::nullopt;
    return parts->first->deferred->compute_with(*this, {parts->second, addend, relu});
  };
  std::optional<View> result = attempt(total, nullptr);
  for (const int side : {0, 1}) {
    Term& part = *total.operands[side];
    Term* addend = total.operands[1 - side];
    if (!result && is_absorbable(part)) result = attempt(part, addend);
    if (!result && is_deferred(part)) {
      result = part.deferred->compute_with(*this, {nullptr, addend, relu});
    }
  }
  return result;
}

View Builder::per_channel(Term& term, int64_t axis) {
  return prepared(load(view(term).permuted({axis})), {0});
}

// Gives the term its view, if that is a library's work.
void Builder::run_library(Term& term) {
  if (term.view) return;
  term.view = term.deferred ? term.deferred->compute(*this) : fuse(term);
}

std::vector<Term*> Builder::resolved_terms(Term& term) {
  // The outermost part comes first, so that a library takes as much as it can. A part with many
  // readers, such as a mask, is computed once and not in each of them.
  const auto materialises = [&](Term* part) {
    if (part->view || part->is_literal()) return false;
    run_library(*part);
    if (part != &term && part->readers > 2) view(*part);
    return part->view.has_value();
  };
  while (std::ranges::any_of(terms_of(term) | std::views::reverse, materialises)) {
  }
  // A part that was computed since the term was made is one more operand.
  if (!fits_one_launch(terms_of(term))) {
    for (Term* operand : term.operands) view(*operand);
  }
  return terms_of(term);
}

View Builder::view(Term& term) {
  if (term.is_literal()) {
    return prepared(literal(term.dtype(), {}, term.instr.bits), {}).broadcast(term.shape);
  }
  run_library(term);
  if (term.view) return *term.view;
  // Keeping an operand's order in memory lets a convolution's layout reach the next one.
  for (const Term* part : resolved_terms(term)) {
    if (part->is_loaded() && part->view->distinct_count() >= part->view->count())
      return packed(term, part->view->order());
  }
  return dense(term);
}

View Builder::packed(Term& term, const Ints& order) {
  run_library(term);
  if (term.view && term.view->is_dense(order) && is_aligned(*term.view)) return *term.view;
  View target = allocate(term.dtype(), term.shape, order);
  write(term, target);
  if (!term.view) term.view = target;
  return target;
}

bool Builder::is_weight(const Term& term) const {
  return term.view && plan_.buffers[term.view->buffer].kind == Buffer::constant;
}

View Builder::prepared(Term& term, const Ints& order) {
  const std::vector<Term*> terms = terms_of(term);
  const bool varies = std::ranges::any_of(
      terms, [&](const Term* part) { return part->is_loaded() && !is_weight(*part); });
  const bool is_ready = is_weight(term) && term.view->is_dense(order) && is_aligned(*term.view);
  if (varies || is_ready || !fits_one_launch(terms)) return packed(term, order);

  View target = allocate(term.dtype(), term.shape, order);
  Step recipe = chain_step(terms, target);
  std::string key = std::get<KernelCall>(recipe.call).arguments;
  for (const BufferRef& place : std::span(recipe.operands).subspan(1)) {
    if (place.buffer == View::no_buffer) continue;
    key += "(" + plan_.buffers[place.buffer].key + ")" + std::to_string(place.byte_offset);
  }
  Buffer& buffer = plan_.buffers[target.buffer];
  buffer.kind = Buffer::constant;
  buffer.recipe = std::move(recipe);
  buffer.key = std::move(key);
  return target;
}

View Builder::reshaped(const View& view, const Ints& shape) {
  if (auto result = view.reshaped(shape)) return *result;
  return *dense(load(view)).reshaped(shape);
}

void Builder::write(Term& term, const View& target) {
  if (target.count() > 0) emit(chain_step(resolved_terms(term), target));
}

}  // namespace samewise::cuda
