#include "plan/builder.hpp"

#include <algorithm>
#include <ranges>
#include <samewise/sdk/host.hpp>

namespace samewise::cuda {
namespace {

// Whether a library call may swallow the term, so that it never exists by itself.
bool is_absorbable(const Term& term) { return !term.view && term.readers <= 1; }

bool is_pending(const Term& term, sw_op op) { return term.how.op == op && !term.view; }

bool is_held_back(const Term& term) { return term.deferred && is_absorbable(term); }

// The two operands of `sum + bias`, where the sum's library takes that bias.
std::optional<std::pair<Term*, Term*>> as_biased_sum(const Term& term) {
  if (!is_pending(term, SW_OP_ADD)) return std::nullopt;
  for (const int side : {0, 1}) {
    Term* sum = term.operands[side];
    Term* bias = term.operands[1 - side];
    if (!is_held_back(*sum)) continue;
    if (bias->is_literal() ||
        (bias->view && bias->view->varies_only_along(sum->deferred->channel_axis()))) {
      return std::pair(sum, bias);
    }
  }
  return std::nullopt;
}

}  // namespace

Builder::Builder(const sw_subgraph& subgraph, const Planners& planners)
    : subgraph_(subgraph),
      planners_(planners),
      values_(subgraph.value_count),
      uses_(subgraph.value_count) {
  int64_t position = 0;
  for (const sdk::Node node : sdk::nodes(subgraph)) {
    for (const sw_value* value : node.inputs()) {
      ++uses_[value->id].readers;
      uses_[value->id].last_reader = position;
    }
    for (const sw_value* value : node.outputs()) uses_[value->id].maker = position;
    ++position;
  }
  position = 0;
  for (const sw_value* value : sdk::outputs(subgraph)) {
    ++uses_[value->id].readers;
    uses_[value->id].outputs.push_back(position++);
  }
  position = 0;
  for (const sw_value* value : sdk::inputs(subgraph)) {
    define(*value, allocate(value->dtype, ints_of(sdk::shape(*value))));
    plan_.buffers.back().kind = Buffer::input;
    plan_.buffers.back().position = position++;
  }
}

// Where it can, the step that makes an output writes straight into the caller's tensor.
void Builder::write_outputs(const sw_value& value) {
  for (const int64_t position : std::exchange(uses_[value.id].outputs, {})) {
    View result = dense((*this)[value]);
    const Buffer& holder = plan_.buffers[result.buffer];
    if (holder.kind != Buffer::temporary || holder.bytes != sdk::byte_size(value)) {
      Term& source = load(result);
      result = allocate(result.dtype, result.shape);
      write(source, result);
    }
    plan_.buffers[result.buffer].kind = Buffer::output;
    plan_.buffers[result.buffer].position = position;
  }
}

Plan Builder::finish() && {
  for (const sw_value* value : sdk::outputs(subgraph_)) write_outputs(*value);
  lay_out_workspace(plan_);
  return std::move(plan_);
}

Term& Builder::operator[](const sw_value& value) {
  if (values_[value.id] == nullptr) define(value, constant(value));
  return *values_[value.id];
}

Term& Builder::constant(const sw_value& value) {
  const Ints shape = ints_of(sdk::shape(value));
  if (sdk::element_count(value) == 1) {
    Word bits = 0;
    std::memcpy(&bits, sdk::ConstantData(value).get(), sdk::byte_size(value));
    return literal(value.dtype, shape, bits);
  }
  const View view = allocate(value.dtype, shape);
  Buffer& buffer = plan_.buffers.back();
  buffer.kind = Buffer::weight;
  buffer.constant = &value;
  buffer.key = std::to_string(sdk::constant_id(value));
  return load(view);
}

void Builder::define(const sw_value& value, Term& term) {
  values_[value.id] = &term;
  term.readers += uses_[value.id].readers;
}

void Builder::define(const sw_value& value, std::shared_ptr<Deferred> result) {
  define(value, add({.how = {.type = static_cast<uint16_t>(value.dtype)},
                     .shape = ints_of(sdk::shape(value)),
                     .deferred = std::move(result)}));
  // Its operands live for as long as it waits: in training, a weight's gradient would keep all of a
  // layer's until the update.
  constexpr int64_t longest_wait = 16;
  Term& term = *values_[value.id];
  const Use& use = uses_[value.id];
  if (use.last_reader - use.maker > longest_wait && !term.deferred->original()) run_library(term);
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
  return add({{.op = static_cast<uint16_t>(op), .type = first.how.type},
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
    if (!result && is_held_back(part)) {
      result = part.deferred->compute_with(*this, {nullptr, addend, relu});
    }
  }
  return result;
}

View Builder::per_channel(Term& term, int64_t axis) {
  return prepared(load(view(term).transposed({axis})), {0});
}

// Gives the term its view, if that is a library's work.
void Builder::run_library(Term& term) {
  if (term.view) return;
  term.view = term.deferred ? term.deferred->compute(*this) : fuse(term);
}

std::vector<Term*> Builder::ready_terms(Term& term) {
  // The outermost part comes first, so that a library takes as much as it can. A part with many
  // readers, such as a mask, is computed once and not in each of them.
  const auto goes_to_memory = [&](Term* part) {
    if (part->view || part->is_literal()) return false;
    run_library(*part);
    if (part != &term && part->readers > 2) view(*part);
    return part->view.has_value();
  };
  while (std::ranges::any_of(terms_of(term) | std::views::reverse, goes_to_memory)) {
  }
  // A part that was computed since the term was made is one more operand.
  if (!fits_one_launch(terms_of(term))) {
    for (Term* operand : term.operands) view(*operand);
  }
  return terms_of(term);
}

View Builder::view(Term& term) {
  if (term.is_literal()) {
    return prepared(literal(term.dtype(), {}, term.how.bits), {}).broadcast(term.shape);
  }
  run_library(term);
  if (term.view) return *term.view;
  // Keeping an operand's order in memory lets a convolution's layout reach the next one.
  for (const Term* part : ready_terms(term)) {
    if (part->is_loaded() && !part->view->repeats()) return packed(term, part->view->order());
  }
  return dense(term);
}

View Builder::packed(Term& term, const Order& order) {
  run_library(term);
  if (term.view && term.view->is_packed(order) && term.view->is_aligned()) return *term.view;
  View target = allocate(term.dtype(), term.shape, order);
  write(term, target);
  if (!term.view) term.view = target;
  return target;
}

bool Builder::is_weight(const Term& term) const {
  return term.view && plan_.buffers[term.view->buffer].kind == Buffer::weight;
}

View Builder::prepared(Term& term, const Order& order) {
  const std::vector<Term*> terms = terms_of(term);
  const bool varies = std::ranges::any_of(
      terms, [&](const Term* part) { return part->is_loaded() && !is_weight(*part); });
  const bool is_ready = is_weight(term) && term.view->is_packed(order) && term.view->is_aligned();
  if (varies || is_ready || !fits_one_launch(terms)) return packed(term, order);

  View target = allocate(term.dtype(), term.shape, order);
  Step recipe = chain_step(terms, target);
  std::string key = std::get<KernelCall>(recipe.call).arguments;
  for (const Place& place : std::span(recipe.operands).subspan(1)) {
    if (place.buffer == View::no_buffer) continue;
    key += "(" + plan_.buffers[place.buffer].key + ")" + std::to_string(place.byte_offset);
  }
  Buffer& buffer = plan_.buffers[target.buffer];
  buffer.kind = Buffer::weight;
  buffer.recipe = std::move(recipe);
  buffer.key = std::move(key);
  return target;
}

View Builder::reshaped(const View& view, const Ints& shape) {
  if (auto result = view.reshaped(shape)) return *result;
  return *dense(load(view)).reshaped(shape);
}

View Builder::allocate(sw_dtype dtype, const Ints& shape, const Order& order) {
  plan_.buffers.push_back({.bytes = sdk::element_count(shape) * sdk::element_size(dtype)});
  return {static_cast<int>(plan_.buffers.size() - 1), dtype, shape, packed_strides(shape, order)};
}

void Builder::write(Term& term, const View& target) {
  if (target.count() > 0) emit(chain_step(ready_terms(term), target));
}

}  // namespace samewise::cuda
