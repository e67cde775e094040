#include "conformance/subjects/workers/interposer.hpp"

#include <dlfcn.h>
#include <samewise/plugin.h>

#include <array>
#include <cfenv>
#include <cstring>
#include <deque>

#include "conformance/subjects/workers/message.hpp"

#if defined(__x86_64__)
#include <fpu_control.h>
#include <xmmintrin.h>
#endif

namespace samewise::conformance {
namespace {

// The plugin's table has no room for a pointer of ours, so these are static.
const sw_plugin* (*real_entry)(const sw_host*);
const sw_host* core_host;
sw_plugin real_table;
thread_local Watch* current_watch;

void note_breach(CauseKey cause) {
  if (current_watch != nullptr && !current_watch->breach) current_watch->breach = cause;
}

std::array<unsigned, 2> float_controls() {
#if defined(__x86_64__)
  constexpr unsigned exception_flags = 0x3F;
  fpu_control_t x87 = 0;
  _FPU_GETCW(x87);
  return {_mm_getcsr() & ~exception_flags, x87};
#else
  return {static_cast<unsigned>(std::fegetround()), 0};
#endif
}

template <class Call>
sw_status watching_float_mode(const Call& call) {
  const auto before = float_controls();
  const sw_status status = call();
  if (float_controls() != before) note_breach("float-mode-changed");
  return status;
}

// One run, on copies of its tensors that lie between guard pages.
class GuardedRun {
 public:
  GuardedRun(const sw_run_args& args, const Watch& watch, uint64_t workspace_size)
      : original_(args), args_(args), input_count_(args.subgraph->input_count) {
    const size_t count = input_count_ + args.subgraph->output_count;
    while (buffers().size() <= count) buffers().emplace_back();
    views_.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      list_.push_back(&views_.emplace_back(given(i)));
      if (!is_in_place(i)) move_to_guarded_buffer(i, watch);
    }
    args_.inputs = list_.data();
    args_.outputs = list_.data() + input_count_;
    args_.workspace = buffers()[count].place(Role::workspace, workspace_size, SW_ALIGNMENT);
    std::memset(args_.workspace, watch.workspace_poison, workspace_size);
  }

  sw_status run(const Watch& watch) {
    GuardedBuffer& first_output = buffers()[input_count_];
    if (watch.on_pause && !is_in_place(input_count_)) first_output.arm(watch.on_pause);
    const sw_status status = real_table.run(&args_);
    first_output.disarm();
    for (size_t i = 0; i < views_.size(); ++i) {
      if (!is_in_place(i)) inspect(i);
    }
    if (!buffers()[views_.size()].is_intact())
      note_breach(out_of_bounds_cause(Role::workspace, true));
    return status;
  }

 private:
  static std::deque<GuardedBuffer>& buffers() {
    thread_local std::deque<GuardedBuffer> of_this_thread;
    return of_this_thread;
  }

  const sw_view& given(size_t i) const {
    return i < input_count_ ? *original_.inputs[i] : *original_.outputs[i - input_count_];
  }
  Role role_of(size_t i) const { return i < input_count_ ? Role::input : Role::output; }
  static std::byte* first_byte(const sw_view& view) {
    return static_cast<std::byte*>(sw_view_origin(&view)) + Extent(view).low;
  }

  // An output and the input that it reuses must keep their one address.
  bool is_in_place(size_t i) const {
    const size_t count = input_count_ + original_.subgraph->output_count;
    const bool is_input = i < input_count_;
    for (size_t j = is_input ? input_count_ : 0; j < (is_input ? count : input_count_); ++j) {
      if (sw_view_origin(&given(i)) == sw_view_origin(&given(j))) return true;
    }
    return false;
  }

  void move_to_guarded_buffer(size_t i, const Watch& watch) {
    const Extent extent(given(i));
    std::byte* block = buffers()[i].place(role_of(i), extent.size(), element_size(given(i).dtype));
    if (i < input_count_) {
      std::memcpy(block, first_byte(given(i)), extent.size());
    } else {
      std::memset(block, watch.output_poison, extent.size());
    }
    // With an offset that is not 0, so that a plugin which ignores it goes wrong.
    constexpr int64_t offset = 64;
    views_[i].data = block - extent.low - offset;
    views_[i].byte_offset = offset;
  }

  void inspect(size_t i) {
    const size_t size = Extent(given(i)).size();
    if (!buffers()[i].is_intact()) note_breach(out_of_bounds_cause(role_of(i), true));
    if (i >= input_count_) {
      std::memcpy(first_byte(given(i)), first_byte(views_[i]), size);
    } else if (std::memcmp(first_byte(given(i)), first_byte(views_[i]), size) != 0) {
      note_breach("input-modified");
    }
  }

  const sw_run_args& original_;
  sw_run_args args_;
  size_t input_count_;
  std::vector<sw_view> views_;
  std::vector<const sw_view*> list_;
};

struct WatchedProgram {
  void* state = nullptr;
  uint64_t workspace_size = 0;
};

sw_status watched_compile(void* device, const sw_subgraph* subgraph, sw_compiled* out_compiled) {
  const sw_status status = watching_float_mode([&] {
    return real_table.compile != nullptr ? real_table.compile(device, subgraph, out_compiled)
                                         : SW_OK;
  });
  if (status != SW_OK) return status;
  out_compiled->program = new WatchedProgram{out_compiled->program, out_compiled->workspace_size};
  return SW_OK;
}

void watched_release(void* program) {
  const std::unique_ptr<WatchedProgram> watched(static_cast<WatchedProgram*>(program));
  if (real_table.compile != nullptr && real_table.destroy_program != nullptr) {
    real_table.destroy_program(watched->state);
  }
}

sw_status watched_run(const sw_run_args* given) try {
  const auto& program = *static_cast<const WatchedProgram*>(given->program);
  sw_run_args args = *given;
  args.program = program.state;
  const Watch* watch = current_watch;
  return watching_float_mode([&] {
    if (watch == nullptr || !watch->uses_guards || real_table.memory != nullptr) {
      return real_table.run(&args);
    }
    return GuardedRun(args, *watch, program.workspace_size).run(*watch);
  });
} catch (const std::bad_alloc&) {
  return core_host->fail(SW_OUT_OF_MEMORY, "no memory for guarded copies of the tensors");
}

const sw_plugin* watched_entry(const sw_host* host) {
  core_host = host;
  const sw_plugin* given = real_entry(host);
  std::memcpy(&real_table, given, std::min<size_t>(given->struct_size, sizeof real_table));
  static sw_plugin table = real_table;
  table.struct_size = sizeof table;
  table.name = "under-test";
  table.compile = watched_compile;
  table.destroy_program = watched_release;
  table.run = watched_run;
  return &table;
}

}  // namespace

Watch::Watch(const RunSettings& settings) : RunSettings(settings) { current_watch = this; }
Watch::~Watch() { current_watch = nullptr; }

WatchedDevice open_watched(const std::string& backend) {
  WatchedDevice watched;
  {
    // Core finds, loads and checks the plugin, and words what is wrong with it.
    const Device direct = Context().open(backend);
    watched.name = direct.name();
    void* library = dlopen(direct.info().backend->path, RTLD_NOW | RTLD_NOLOAD);
    if (library == nullptr) throw Error(SW_INTERNAL_ERROR, "the loaded plugin was not found again");
    real_entry = reinterpret_cast<decltype(real_entry)>(dlsym(library, "sw_plugin_entry"));
  }
  watched.context.add_plugin(watched_entry);
  const size_t colon = watched.name.rfind(':');
  watched.device = watched.context.open(
      "under-test" + (colon == std::string::npos ? "" : watched.name.substr(colon)));
  return watched;
}

}  // namespace samewise::conformance
