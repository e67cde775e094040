#include "conformance/subjects/workers/message.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <climits>
#include <cstring>

#include "conformance/driver/interruption.hpp"

namespace samewise::conformance {
namespace {

using Transfer = Message::Transfer;

// How long an interruption may go unnoticed.
constexpr int most_idle_ms = 100;

[[noreturn]] void malformed(const std::string& why) {
  throw Error(SW_IO_ERROR, "a worker's message is malformed: " + why);
}

// Moves every byte of the pieces, in either direction.
Transfer transfer_all(int socket, std::vector<iovec> pieces, bool sending,
                      Message::Deadline deadline) {
  std::erase_if(pieces, [](const iovec& piece) { return piece.iov_len == 0; });
  for (size_t first = 0; first < pieces.size();) {
    stop_if_interrupted();
    msghdr header{};
    header.msg_iov = &pieces[first];
    header.msg_iovlen = std::min<size_t>(pieces.size() - first, IOV_MAX);
    ssize_t moved = sending ? sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : recvmsg(socket, &header, MSG_DONTWAIT);
    if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR)) return Transfer::closed;
    if (moved < 0) {
      const auto left =
          std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
      if (left.count() <= 0) return Transfer::late;
      pollfd waiting{socket, static_cast<short>(sending ? POLLOUT : POLLIN), 0};
      poll(&waiting, 1, static_cast<int>(std::min<int64_t>(left.count(), most_idle_ms)));
    }
    while (moved > 0) {
      iovec& piece = pieces[first];
      const size_t step = std::min<size_t>(moved, piece.iov_len);
      piece = {static_cast<char*>(piece.iov_base) + step, piece.iov_len - step};
      moved -= static_cast<ssize_t>(step);
      if (piece.iov_len == 0) ++first;
    }
  }
  return Transfer::done;
}

Ints ref_numbers(const Refs& refs) {
  Ints numbers;
  for (const Ref& ref : refs) numbers.insert(numbers.end(), {ref.node, ref.index});
  return numbers;
}

Refs refs_from(const Ints& numbers) {
  Refs refs;
  for (size_t i = 0; i + 1 < numbers.size(); i += 2) {
    refs.push_back({static_cast<int>(numbers[i]), static_cast<int>(numbers[i + 1])});
  }
  return refs;
}

void add_attribute_fields(Message& message, const Attribute& attribute) {
  const sw_attribute a = attribute.exposed();
  message.add(attribute.name).add(Ints{a.kind});
  switch (a.kind) {
    case SW_ATTRIBUTE_INT: message.add(Ints{a.int_value}); break;
    case SW_ATTRIBUTE_FLOAT: message.add(Tensor::of<double>({}, {a.float_value})); break;
    case SW_ATTRIBUTE_STRING: message.add(std::string_view(a.string)); break;
    case SW_ATTRIBUTE_INTS: message.add(std::get<Ints>(attribute.value)); break;
    default: message.add(Tensor::of({a.count}, std::get<std::vector<double>>(attribute.value)));
  }
}

Attribute take_attribute_fields(Message& message) {
  const std::string name = message.take_text();
  switch (message.take_int()) {
    case SW_ATTRIBUTE_INT: return {name, message.take_int()};
    case SW_ATTRIBUTE_FLOAT: return {name, message.take_tensor().to_doubles().at(0)};
    case SW_ATTRIBUTE_STRING: return {name, message.take_text()};
    case SW_ATTRIBUTE_INTS: return {name, message.take_ints()};
    default: return {name, message.take_tensor().to_doubles()};
  }
}

void add_case_fields(Message& request, const Case& c) {
  request.add(Ints{c.is_bulk ? 1 : 0, std::ssize(c.sources), std::ssize(c.nodes),
                   c.as_deployed ? 1 : 0, std::ssize(c.earlier_calls)});
  for (const Source& source : c.sources) {
    request.add(Ints{source.is_constant ? 1 : 0}).add(source.tensor);
  }
  for (const Node& node : c.nodes) {
    request.add(Ints{node.op, std::ssize(node.attributes), std::ssize(node.bodies)})
        .add(ref_numbers(node.inputs));
    for (const Attribute& attribute : node.attributes) add_attribute_fields(request, attribute);
    for (const auto& body : node.bodies) add_case_fields(request, *body);
  }
  request.add(ref_numbers(c.outputs));
  for (const Tensors& inputs : c.earlier_calls) {
    request.add(Ints{std::ssize(inputs)});
    for (const Tensor& input : inputs) request.add(input);
  }
}

Cause take_cause(Message& message) {
  const std::string key = message.take_text();
  Cause cause{.entry = find_direct_cause(key), .message = message.take_text()};
  if (!key.empty() && !cause.entry) malformed("its cause is not registered");
  return cause;
}

}  // namespace

Extent::Extent(const sw_view& view) {
  if (sw_element_count(view.shape, view.rank) == 0) return;
  high = element_size(view.dtype);
  for (uint32_t axis = 0; axis < view.rank; ++axis) {
    const int64_t reach = view.strides[axis] * (view.shape[axis] - 1) * element_size(view.dtype);
    (reach < 0 ? low : high) += reach;
  }
}

Message& Message::add_copy(const void* data, size_t size) {
  const auto copy = std::make_shared<std::string>(size, '\0');
  if (size > 0) std::memcpy(copy->data(), data, size);
  fields_.push_back({copy, reinterpret_cast<std::byte*>(copy->data()), std::ssize(*copy)});
  return *this;
}

Message& Message::add(std::string_view text) { return add_copy(text.data(), text.size()); }
Message& Message::add(const Ints& numbers) { return add_copy(numbers.data(), numbers.size() * 8); }

Message& Message::add(const Tensor& tensor) {
  const sw_view& view = tensor.view();
  const Extent extent(view);
  std::byte* first = static_cast<std::byte*>(tensor.data()) + extent.low;
  const auto skew =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(first)) % element_size(view.dtype);
  Ints numbers = {view.dtype, skew - extent.low};
  numbers.insert(numbers.end(), view.shape, view.shape + view.rank);
  numbers.insert(numbers.end(), view.strides, view.strides + view.rank);
  add(numbers);
  if (skew != 0) {
    return add(std::string(skew, '\0').append(reinterpret_cast<char*>(first), extent.size()));
  }
  fields_.push_back({std::make_shared<Tensor>(tensor), first, extent.size()});
  return *this;
}

const Message::Field& Message::take() {
  if (at_end()) malformed("it has too few fields");
  return fields_[next_++];
}

std::string Message::take_text() {
  const Field& field = take();
  return {reinterpret_cast<const char*>(field.data), static_cast<size_t>(field.size)};
}

Ints Message::take_ints() {
  const Field& field = take();
  Ints numbers(field.size / 8);
  if (!numbers.empty()) std::memcpy(numbers.data(), field.data, numbers.size() * 8);
  return numbers;
}

int64_t Message::take_int() {
  const Ints numbers = take_ints();
  if (numbers.size() != 1) malformed("a field is not one number");
  return numbers[0];
}

Tensor Message::take_tensor() {
  const Ints numbers = take_ints();
  const Field& field = take();
  if (numbers.size() < 2 || numbers.size() % 2 != 0 || numbers[1] < 0 || numbers[1] > field.size) {
    malformed("a tensor's description is broken");
  }
  const auto strides = numbers.begin() + std::ssize(numbers) / 2 + 1;
  Tensor tensor = Tensor::wrap(static_cast<sw_dtype>(numbers[0]), {numbers.begin() + 2, strides},
                               {strides, numbers.end()}, field.data + numbers[1], field.owner);
  const Extent extent(tensor.view());
  if (numbers[1] + extent.low < 0 || extent.high > field.size - numbers[1]) {
    malformed("a tensor lacks some of its elements");
  }
  return tensor;
}

int64_t Message::bytes() const {
  int64_t total = 0;
  for (const Field& field : fields_) total += field.size;
  return total;
}

Transfer Message::send(int socket, Deadline deadline) const {
  Ints head = {std::ssize(fields_)};
  for (const Field& field : fields_) head.push_back(field.size);
  std::vector<iovec> pieces = {{head.data(), head.size() * 8}};
  for (const Field& field : fields_)
    pieces.push_back({field.data, static_cast<size_t>(field.size)});
  return transfer_all(socket, std::move(pieces), true, deadline);
}

Transfer Message::receive(int socket, Deadline deadline) {
  *this = {};
  constexpr uint64_t most_fields = 1U << 22U;
  constexpr uint64_t most_bytes = uint64_t{1} << 40U;
  uint64_t count = 0;
  Transfer state = transfer_all(socket, {{&count, 8}}, false, deadline);
  if (state != Transfer::done) return state;
  if (count > most_fields) return Transfer::garbled;
  std::vector<uint64_t> sizes(count);
  state = transfer_all(socket, {{sizes.data(), count * 8}}, false, deadline);
  if (state != Transfer::done) return state;
  std::vector<iovec> pieces;
  for (const uint64_t size : sizes) {
    if (size > most_bytes) return Transfer::garbled;
    const auto block = std::make_shared<Tensor>(Tensor::empty(SW_U8, {static_cast<int64_t>(size)}));
    fields_.push_back({block, static_cast<std::byte*>(block->data()), block->bytes()});
    pieces.push_back({block->data(), size});
  }
  return transfer_all(socket, std::move(pieces), false, deadline);
}

Message message_of(const Outcome& outcome) {
  using Status = Outcome::Status;
  Message reply;
  if (outcome.ran()) {
    reply.add("ran");
    for (const Tensor& output : outcome.outputs) reply.add(output);
    return reply;
  }
  reply.add(outcome.status == Status::declined         ? "declined"
            : outcome.status == Status::broke_contract ? "contract"
                                                       : "error");
  const auto add_cause = [&](const Cause& cause) {
    reply.add(cause.entry ? cause.entry->key : "").add(cause.message);
  };
  add_cause(outcome.cause);
  std::ranges::for_each(outcome.cause.parts, add_cause);
  return reply;
}

Outcome outcome_of(Message& reply) {
  using Status = Outcome::Status;
  const std::string status = reply.take_text();
  Outcome outcome;
  if (status == "ran") {
    while (!reply.at_end()) outcome.outputs.push_back(reply.take_tensor().plain());
    return outcome;
  }
  outcome.status = status == "declined"   ? Status::declined
                   : status == "contract" ? Status::broke_contract
                                          : Status::error;
  outcome.cause = take_cause(reply);
  while (!reply.at_end()) outcome.cause.parts.push_back(take_cause(reply));
  return outcome;
}

Message message_of(const Case& c) {
  Message request;
  add_case_fields(request, c);
  return request;
}

Case case_of(Message& request) {
  Case c;
  const Ints counts = request.take_ints();
  c.is_bulk = counts.at(0) != 0;
  c.as_deployed = counts.at(3) != 0;
  for (int64_t i = 0; i < counts.at(1); ++i) {
    const bool is_constant = request.take_int() != 0;
    c.sources.push_back({request.take_tensor(), is_constant});
  }
  for (int64_t i = 0; i < counts.at(2); ++i) {
    const Ints head = request.take_ints();
    Node node{static_cast<sw_op>(head.at(0)), refs_from(request.take_ints())};
    for (int64_t k = 0; k < head.at(1); ++k) {
      node.attributes.push_back(take_attribute_fields(request));
    }
    for (int64_t k = 0; k < head.at(2); ++k) {
      node.bodies.push_back(std::make_shared<const Case>(case_of(request)));
    }
    c.nodes.push_back(std::move(node));
  }
  c.outputs = refs_from(request.take_ints());
  for (int64_t call = 0; call < counts.at(4); ++call) {
    Tensors& inputs = c.earlier_calls.emplace_back();
    for (int64_t left = request.take_int(); left > 0; --left)
      inputs.push_back(request.take_tensor());
  }
  return c;
}

}  // namespace samewise::conformance
