// Sequences and optionals. No graph has either: they only say which tensor goes where.
#include "trace/routine.hpp"

namespace samewise::onnx {
namespace {

// `spare` is 1 where the place after the last element counts too.
size_t position_in(Machine& machine, Site& site, size_t operand, int64_t spare) {
  const int64_t length = std::ssize(site[0].elements());
  const int64_t position =
      site.has(operand) ? machine.integer_of(site[operand], "the position") : length + spare - 1;
  if (position < -length || position >= length + spare) {
    invalid("the position {} is out of range for a sequence of {}", position, length);
  }
  return position < 0 ? position + length : position;
}

void require_one_type(const Item& first, const Item& other) {
  if (first.dtype() != other.dtype()) {
    invalid("a sequence of {} cannot hold {}", dtype_name(first.dtype()),
            dtype_name(other.dtype()));
  }
}

Items sequence_empty(Machine&, Site&) { return {Item::sequence_of({})}; }

Items sequence_construct(Machine&, Site& site) {
  Items elements = site.operands();
  for (const Item& element : elements) require_one_type(elements[0], element);
  return {Item::sequence_of(std::move(elements))};
}

Items sequence_at(Machine& machine, Site& site) {
  return {site[0].elements()[position_in(machine, site, 1, 0)]};
}

Items sequence_length(Machine& machine, Site& site) {
  return {machine.adopt(Tensor::of({}, Ints{std::ssize(site[0].elements())}))};
}

Items sequence_insert(Machine& machine, Site& site) {
  const size_t position = position_in(machine, site, 2, 1);
  Item sequence = site[0];
  const std::span<Item> elements = sequence.elements();
  require_one_type(elements.empty() ? site[1] : elements[0], site[1]);
  if (position != sequence.storage->size() || position != sequence.length) {
    sequence = Item::sequence_of({elements.begin(), elements.end()});
  }
  sequence.storage->insert(sequence.storage->begin() + position, site[1]);
  ++sequence.length;
  return {sequence};
}

Items sequence_erase(Machine& machine, Site& site) {
  const size_t position = position_in(machine, site, 1, 0);
  const std::span<Item> elements = site[0].elements();
  Items rest(elements.begin(), elements.end());
  rest.erase(rest.begin() + position);
  return {Item::sequence_of(std::move(rest))};
}

// Each part takes a node and some memory, even if it has no elements.
void check_part_count(int64_t count) {
  constexpr int64_t most = 1 << 20;
  if (count > most) unsupported("the sequence would have {} tensors; the limit is {}", count, most);
}

Ints split_sizes(Machine& machine, Site& site, int64_t total) {
  if (site.has(1) && !site[1].shape().empty()) {
    check_part_count(element_count(site[1].shape()));
    Ints sizes = integers_of(machine.elements_of(site[1]));
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }) ||
        std::accumulate(sizes.begin(), sizes.end(), int64_t{0}, checked_add) != total) {
      invalid("an axis of size {} does not split as {}", total, list_text(sizes));
    }
    return sizes;
  }
  const int64_t each = site.has(1) ? machine.integer_of(site[1], "the split") : 1;
  if (each < 1) invalid("the size of each part is {}", each);
  check_part_count(count_steps(0, total, each));
  Ints sizes(total / each, each);
  if (total % each != 0) sizes.push_back(total % each);
  return sizes;
}

Items split_to_sequence(Machine& machine, Site& site) {
  const Shape shape = site[0].shape();
  const int64_t axis = resolve_axis(site.integer("axis"), std::ssize(shape));
  const bool drops_axis = !site.has(1) && !site.flag("keepdims");
  Items parts;
  int64_t start = 0;
  for (const int64_t size : split_sizes(machine, site, shape[axis])) {
    parts.push_back(machine.part(site[0], axis, start, size, drops_axis));
    start += size;
  }
  return {Item::sequence_of(std::move(parts))};
}

Items concat_from_sequence(Machine& machine, Site& site) {
  return {machine.checked_join(site[0].elements(), site.integer("axis"), site.flag("new_axis"))};
}

Items sequence_map(Machine& machine, Site& site) {
  const Items operands = site.operands();
  const size_t length = operands[0].elements().size();
  machine.expect_trips(static_cast<int64_t>(length));
  std::vector<Items> columns(site.body().outputs.size());
  for (size_t i = 0; i < length; ++i) {
    Items arguments = operands;
    for (Item& argument : arguments) {
      if (argument.kind != Item::Kind::sequence) continue;
      if (argument.length != length) {
        invalid("the sequences have {} and {} tensors", length, argument.length);
      }
      argument = Item(argument.elements()[i]);
    }
    site.begin_trip(machine, static_cast<int64_t>(i));
    const Items results = machine.call(site.body(), std::move(arguments), site.frame);
    for (size_t k = 0; k < results.size(); ++k) {
      results[k].require_tensor();
      columns[k].push_back(results[k]);
    }
  }
  Items sequences;
  for (Items& column : columns) sequences.push_back(Item::sequence_of(std::move(column)));
  return sequences;
}

Items same_item(Machine&, Site& site) {
  if (site[0].kind == Item::Kind::foreign) site[0].require_tensor();
  return {site[0]};
}

Items make_optional(Machine& machine, Site& site) {
  if (site.has(0)) return same_item(machine, site);
  return {Item{Item::Kind::none}};
}

Items optional_has_element(Machine& machine, Site& site) {
  const bool has_element = make_optional(machine, site)[0].kind != Item::Kind::none;
  return {machine.adopt(Tensor::of({}, std::vector{has_element}))};
}

Items optional_get_element(Machine& machine, Site& site) {
  if (site[0].kind == Item::Kind::none) invalid("the optional is empty");
  return same_item(machine, site);
}

}  // namespace

std::vector<Routine> sequence_routines() {
  return {
      {"SequenceEmpty", sequence_empty},
      {"SequenceConstruct", sequence_construct},
      {"SequenceAt", sequence_at},
      {"SequenceLength", sequence_length},
      {"SequenceInsert", sequence_insert},
      {"SequenceErase", sequence_erase},
      {"SplitToSequence", split_to_sequence},
      {"ConcatFromSequence", concat_from_sequence},
      {"SequenceMap", sequence_map, Routine::Kind::calls},
      {"Identity", same_item},
      {"Optional", make_optional},
      {"OptionalHasElement", optional_has_element},
      {"OptionalGetElement", optional_get_element},
  };
}

}  // namespace samewise::onnx
