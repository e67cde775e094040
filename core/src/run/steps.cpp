// Going through an executable's steps: parts, copies, branches and loops.
#include "run/stream.hpp"

using namespace samewise::core;

class sw_stream::StepRunner {
 public:
  StepRunner(Stream& stream, const Executable& executable)
      : stream_(stream),
        exe_(executable),
        bases_(stream.bases_.data()),
        views_(stream.views_.data()),
        total_(executable.routines[0].steps.size()) {}

  void run_all() {
    for (const BoundStep& step : exe_.routines[0].steps) {
      run_step(step);
      ++done_;
    }
  }

 private:
  void run_step(const BoundStep& step) {
    report_progress();
    if (step.run != nullptr && !stream_.profile_) [[likely]] {
      run_part(step);
    } else if (step.step->control) {
      run_control(step, step.step->control->signature);
    } else if (stream_.profile_) {
      run_timed(step);
    } else {
      copy(step);
    }
  }

  // Inside a loop the count does not advance, but the caller may cancel.
  void report_progress() const { stream_.progress_(done_, total_); }

  static int32_t is_cancelled(const sw_run_args* args) {
    const auto& self = *static_cast<const StepRunner*>(args->host_state);
    return self.stream_.progress_.callback(self.stream_.progress_.user, self.done_, self.total_);
  }

  static void note_kernel(const sw_run_args* args, const char* kernel, const sw_node* const* nodes,
                          uint64_t node_count) {
    static_cast<StepRunner*>(args->host_state)
        ->stream_.profile_.note_kernel(kernel, nodes, node_count);
  }

  void finish_host_copies() {
    if (!stream_.host_copies_pending_) return;
    stream_.host_copies_pending_ = false;
    for (const auto& queue : stream_.queues_) {
      if (queue->touches_host) queue->drain();
    }
  }

  void fill_views(const BoundStep& step) {
    const BoundOperand* operands = exe_.operands.data() + step.first_operand;
    for (size_t i = 0; i < step.operand_count; ++i) {
      const BoundOperand& operand = operands[i];
      views_[i] = operand.view;
      views_[i].data = bases_[operand.base];
      if (operand.strided_input < 0) continue;
      if (const int64_t* strides = stream_.input_strides_[operand.strided_input]) {
        views_[i].strides = strides;
      }
    }
  }

  void run_part(const BoundStep& step) {
    fill_views(step);
    if (step.memory == 0) finish_host_copies();
    const sw_run_args args{.struct_size = sizeof args,
                           .device = step.device_state,
                           .stream = stream_.device_queues_[step.device]->stream->state(),
                           .program = step.program,
                           .subgraph = step.subgraph,
                           .inputs = stream_.view_list_.data(),
                           .outputs = stream_.view_list_.data() + step.input_count,
                           .workspace = stream_.memory_queues_[step.memory]->workspace.data(),
                           .threads = stream_.run_threads_,
                           .note_kernel = stream_.profile_ ? note_kernel : nullptr,
                           .is_cancelled = stream_.progress_.callback ? is_cancelled : nullptr,
                           .host_state = this};
    const sw_status status = step.run(&args);
    if (status != SW_OK) [[unlikely]] {
      if (status == SW_CANCELLED && args.is_cancelled != nullptr) ProgressReport::stop();
      const Part& part = *step.step->part;
      part.device().raise(status, join("could not run ", part.label()));
    }
  }

  void run_timed(const BoundStep& step) {
    stream_.profile_.begin(*step.step);
    step.run != nullptr ? run_part(step) : copy(step);
    for (DeviceQueue* queue : stream_.memory_queues_) queue->drain();
    stream_.profile_.end();
  }

  void copy(const BoundStep& step) {
    fill_views(step);
    const Type& type = step.step->inputs[0].type;
    const sw_view& from = views_[0];
    const sw_view& to = views_[1];
    const auto* source = static_cast<const std::byte*>(sw_view_origin(&from));
    auto* target = static_cast<std::byte*>(sw_view_origin(&to));
    if (from.device == nullptr && to.device == nullptr) {
      finish_host_copies();
      return copy_to_dense(type, source, from.strides, target, stream_.run_threads_);
    }
    DeviceQueue& reader = *stream_.memory_queues_[exe_.operands[step.first_operand].memory];
    DeviceQueue& writer = *stream_.memory_queues_[exe_.operands[step.first_operand + 1].memory];
    DeviceQueue& queue = to.device != nullptr ? writer : reader;
    const bool with_host = from.device == nullptr || to.device == nullptr;
    const bool between_peers = !with_host && &reader != &writer;
    // Copies on one stream are in order, but another stream's may touch the same host memory.
    if (with_host && !queue.touches_host) finish_host_copies();
    if (between_peers) writer.stream->follow(*reader.stream);
    queue.stream->copy(target, to.device, source, from.device, type.bytes());
    if (between_peers) reader.stream->follow(*writer.stream);
    if (with_host) queue.touches_host = stream_.host_copies_pending_ = true;
  }

  std::byte* address(const BoundStep& step, size_t operand) const {
    const BoundOperand& bound = exe_.operands[step.first_operand + operand];
    return bases_[bound.base] + bound.view.byte_offset;
  }

  bool is_true(const BoundStep& step, size_t operand) {
    finish_host_copies();
    return *address(step, operand) != std::byte{0};
  }

  // Points the body's ports at the step's operands; for a scan, at row `t`. The carried outputs
  // need no address, as they are written to their inputs.
  void enter(const Routine& body, const BoundStep& step, const ControlSignature& signature,
             int64_t t = 0) {
    const auto row = [&](size_t operand, const Operand& whole) {
      return address(step, operand) + (t > 0 ? whole.type.bytes() / signature.length * t : 0);
    };
    for (size_t i = signature.first_input(); i < step.input_count; ++i) {
      const bool is_sequence =
          i >= signature.carried && i < signature.carried + signature.sequences;
      bases_[body.first_input + i - signature.first_input()] =
          is_sequence ? row(i, step.step->inputs[i]) : address(step, i);
    }
    if (signature.op == SW_OP_WHILE) return;
    for (size_t i = 0; i < step.operand_count - step.input_count; ++i) {
      bases_[body.first_output + signature.carried + i] =
          row(step.input_count + i, step.step->outputs[i]);
    }
  }

  void run_body(const Routine& body) {
    if (body.steps.empty()) report_progress();
    for (const BoundStep& step : body.steps) run_step(step);
  }

  void run_control(const BoundStep& step, const ControlSignature& signature) {
    const Routine& first = exe_.routines[step.first_body];
    if (signature.op == SW_OP_SCAN) {
      for (int64_t trip = 0; trip < signature.length; ++trip) {
        enter(first, step, signature, signature.reverse ? signature.length - 1 - trip : trip);
        run_body(first);
      }
      return;
    }
    const Routine& second = exe_.routines[step.first_body + 1];
    if (signature.op == SW_OP_COND) {
      const Routine& branch = is_true(step, 0) ? first : second;
      enter(branch, step, signature);
      return run_body(branch);
    }
    enter(first, step, signature);
    enter(second, step, signature);
    bases_[first.first_output] = address(step, step.input_count);
    for (run_body(first); is_true(step, step.input_count); run_body(first)) run_body(second);
  }

  Stream& stream_;
  const Executable& exe_;
  std::byte** bases_;
  sw_view* views_;
  size_t total_;
  size_t done_ = 0;
};

void sw_stream::run_steps(const Executable& exe) {
  set_last_error(SW_OK, "");
  StepRunner(*this, exe).run_all();
}
