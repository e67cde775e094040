// Code that is traced and compiled once for each set of input shapes.
#pragma once

#include <samewise/cpp/executable.hpp>
#include <samewise/cpp/shape_cache.hpp>

namespace samewise {

// Every graph has static shapes, but a Function takes any: batch and time may vary between calls.
// Many threads may call it at once, so the body must allow that.
class Function {
 public:
  using Body = std::function<Values(const Values& inputs)>;

  Function(Context context, Body body, CompileOptions options = {}, size_t cached_shapes = 16)
      : context_(std::move(context)),
        body_(std::move(body)),
        options_(std::move(options)),
        cache_(std::make_shared<detail::ShapeCache<Executable>>(cached_shapes)) {}

  Executable executable_for(const Tensors& inputs) const {
    return *cache_->find_or_make(detail::shape_key(inputs), [&] {
      const Graph graph;
      Values values;
      for (const Tensor& input : inputs) {
        values.push_back(graph.input("", input.dtype(), input.shape()));
      }
      for (const Value& result : body_(values)) graph.output("", result);
      return Executable(context_, graph, options_);
    });
  }

  Tensors operator()(const Stream& stream, const Tensors& inputs) const {
    return executable_for(inputs).run(stream, inputs);
  }

  // On a stream that belongs to the calling thread, and waits for it.
  Tensors operator()(const Tensors& inputs) const {
    thread_local const Stream stream;
    Tensors outputs = (*this)(stream, inputs);
    stream.wait();
    return outputs;
  }

 private:
  Context context_;
  Body body_;
  CompileOptions options_;
  std::shared_ptr<detail::ShapeCache<Executable>> cache_;
};

}  // namespace samewise
