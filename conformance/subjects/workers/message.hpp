// The protocol between the suite and a worker process, which is the same for plugins and runners.
//
// The worker has a stream socket as descriptor 3. A message is a count n, then n sizes, then n
// fields of those sizes; every number is a little-endian 64-bit integer. A field is text, bytes
// or a list of numbers. A tensor is two fields: the numbers (sw_dtype, the byte offset of the
// first element, the sizes, the strides in elements) and the bytes that it spans. The tensors that
// a worker sends are dense.
//
//   worker, at its start:  "ready", name, version, device   or   "unavailable", reason
//                          or   "failed", an error of core's, which names the backend itself
//   suite:                 a request, which depends on the kind of subject
//   worker:                "ran", tensors...   or   status, cause, its parts...
//
// A status is "declined", "error" or "contract". A cause is two fields: its key in
// direct_causes.hpp, which may be empty, and a message. The worker exits when the socket is closed.
#pragma once

#include <chrono>
#include <samewise/cpp/tensor.hpp>

#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

constexpr int worker_socket = 3;

// The bytes that a view spans, from its origin. `low` is not positive.
struct Extent {
  int64_t low = 0;
  int64_t high = 0;

  explicit Extent(const sw_view& view);
  int64_t size() const { return high - low; }
};

// Fields are taken in the order in which they were added. Taking one that is not there throws.
class Message {
 public:
  using Deadline = std::chrono::steady_clock::time_point;
  enum class Transfer { done, closed, late, garbled };

  Message& add(std::string_view text);
  Message& add(const Ints& numbers);
  // Shares the elements, with their strides and their misalignment.
  Message& add(const Tensor& tensor);

  bool at_end() const { return next_ == fields_.size(); }
  std::string take_text();
  Ints take_ints();
  int64_t take_int();
  Tensor take_tensor();

  int64_t bytes() const;
  Transfer send(int socket, Deadline deadline = Deadline::max()) const;
  Transfer receive(int socket, Deadline deadline = Deadline::max());

 private:
  struct Field {
    std::shared_ptr<const void> owner;
    std::byte* data;
    int64_t size;
  };

  Message& add_copy(const void* data, size_t size);
  const Field& take();

  std::vector<Field> fields_;
  size_t next_ = 0;
};

Message message_of(const Outcome& outcome);
Outcome outcome_of(Message& reply);

// The request for a plugin. Ids and names are left out.
Message message_of(const Case& c);
Case case_of(Message& request);

}  // namespace samewise::conformance
