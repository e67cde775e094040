#include "plan/builder.hpp"

#include <ranges>

#include "plan/placement.hpp"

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
  place_buffers(subgraph_, plan_);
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
  target = unless_repeated(target);
  if (!term.view) term.view = target;
  return target;
}

bool Builder::is_weight(const Term& term) const {
  return term.view && plan_.buffers[term.view->buffer].kind == Buffer::constant;
}

bool Builder::is_constant(Term& term) const {
  const std::vector<Term*> terms = terms_of(term);
  return fits_one_launch(terms) && std::ranges::none_of(terms, [&](const Term* part) {
           return part->is_loaded() && !is_weight(*part);
         });
}

View Builder::prepared(Term& term, const Ints& order) {
  const bool is_ready = is_weight(term) && term.view->is_dense(order) && is_aligned(*term.view);
  if (is_ready || !is_constant(term)) return packed(term, order);
  View target = allocate(term.dtype(), term.shape, order);
  assemble({{&term, target}});
  return target;
}

void Builder::assemble(const std::vector<Part>& parts) {
  if (!std::ranges::all_of(parts, [&](const Part& part) { return is_constant(*part.term); })) {
    for (const Part& part : parts) write(*part.term, part.place);
    return;
  }
  Buffer& buffer = plan_.buffers[parts[0].place.buffer];
  buffer.kind = Buffer::constant;
  buffer.key = std::to_string(buffer.bytes);
  for (const Part& part : parts) {
    const Step& step = buffer.recipe.emplace_back(chain_step(terms_of(*part.term), part.place));
    buffer.key += std::get<KernelCall>(step.call).arguments + std::to_string(part.place.offset);
    for (const BufferRef& place : std::span(step.operands).subspan(1)) {
      if (place.buffer == View::no_buffer) continue;
      buffer.key += "(" + plan_.buffers[place.buffer].key + ")" + std::to_string(place.byte_offset);
    }
  }
}

View Builder::unless_repeated(View result) {
  if (result.count() == 0) return result;
  const auto& call = std::get<KernelCall>(plan_.steps.back().call);
  std::string key =
      std::to_string(call.variant) + kernel_names[static_cast<int>(call.kernel)] + call.arguments;
  for (const BufferRef& place : plan_.steps.back().operands) {
    if (place.buffer != result.buffer)
      key += " " + std::to_string(place.buffer) + "+" + std::to_string(place.byte_offset);
  }
  const auto [entry, is_new] = results_.try_emplace(std::move(key), result.buffer);
  if (!is_new) plan_.steps.pop_back();
  result.buffer = entry->second;
  return result;
}

View Builder::reshaped(const View& view, const Ints& shape) {
  if (auto result = view.reshaped(shape)) return *result;
  return *dense(load(view)).reshaped(shape);
}

void Builder::write(Term& term, const View& target) {
  if (target.count() == 0) return;
  const std::vector<Term*> terms = resolved_terms(term);
  Views sources;
  for (const Term* part : terms) {
    if (part->is_loaded()) sources.push_back(*part->view);
  }
  emit_elementwise(chain_step(terms, target), sources, target);
  Step& step = plan_.steps.back();
  const auto fills = [&](int buffer) {
    return plan_.buffers[buffer].bytes == target.count() * target.element_size();
  };
  step.only_copies =
      terms.size() == 1 && !step.in_place.empty() && fills(step.in_place[0]) && fills(step.result);
}

void Builder::emit_elementwise(Step step, const Views& sources, const View& result) {
  const auto lies_alike = [&](const View& x) {
    Views both = {x, result};
    sdk::merge_axes(both);
    return x.element_size() == result.element_size() && x.offset == result.offset &&
           both[0].strides == both[1].strides;
  };
  for (const View& x : sources) {
    const auto alike = std::ranges::count_if(
        sources, [&](const View& other) { return other.buffer == x.buffer && lies_alike(other); });
    if (x.buffer != View::no_buffer &&
        alike == std::ranges::count(step.operands, x.buffer, &BufferRef::buffer))
      step.in_place.push_back(x.buffer);
  }
  step.result = result.buffer;
  emit(std::move(step));
}

}  // namespace samewise::cuda
