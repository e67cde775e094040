// Running a model that keeps its own cache, such as a decoder's keys and values.
#pragma once

#include <samewise/onnx/session.hpp>

namespace samewise::onnx {

struct StatefulOptions {
  // For each cache input, the output that replaces it. With none, they are paired by their names,
  // as "past_key_values.0.key" is with "present.0.key".
  std::map<std::string, std::string> caches = {};
  // Sizes for the caches' open dimensions, by name. One that another input has needs none.
  std::map<std::string, int64_t> sizes = {};
};

// A cache starts empty if it has an axis that grows, and else as zeros. Where the model only adds
// entries to it, it is updated in place, and its capacity doubles when it is full. States of one
// session share what is compiled. Only one thread may use a state at a time.
class Stateful {
 public:
  explicit Stateful(Session session, const StatefulOptions& options = {});
  // A copy has a cache of its own, and goes on from the same point.
  Stateful(const Stateful& other);
  Stateful& operator=(const Stateful& other);
  Stateful(Stateful&&) noexcept;
  Stateful& operator=(Stateful&&) noexcept;
  ~Stateful();

  // The model's, without the caches.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  // After an error the state is as before, but for the entries at which the call itself told the
  // model to write. It is an error to change a fixed size of a cache, or to give a
  // GroupQueryAttention whose cache grows a total below that cache's length and the new tokens.
  Tensors run(const Stream& stream, const Tensors& inputs);

  // Starts again, for any batch size.
  void reset();
  // How many entries the first cache that grows holds. Nothing if none grows.
  std::optional<int64_t> length() const;
  // Copies of what the next call would get, by the inputs' names. Empty before the first call.
  std::map<std::string, Tensor> cache() const;
  // A line that says whether the last call that succeeded was padded and in place, or why not.
  std::string explain_padding() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace samewise::onnx
