#include "interpreter.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <samewise/cpp/error.hpp>
#include <thread>
#include <utility>

#include "conformance/reports/printable.hpp"

namespace samewise::python {
namespace {

using Clock = std::chrono::steady_clock;

// Taking the GIL may mean waiting for another thread's whole turn.
constexpr std::chrono::milliseconds signal_interval(50);

struct GilRelease {
  PyThreadState* thread = nullptr;
  Clock::time_point next_signal_check = Clock::now() + signal_interval;
  bool has_raised = false;
};

struct PendingDecref {
  PyObject* object;
  PendingDecref* next;
};

thread_local GilRelease* current_release = nullptr;
thread_local bool is_dropping = false;
std::atomic<int> threads_without_gil = 0;
std::atomic<bool> is_exiting = false;
// References that were dropped without the GIL. It takes no lock, so a fork cannot catch it in one.
std::atomic<PendingDecref*> pending_decrefs = nullptr;

// Only this one runs signal handlers.
bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

bool must_exit() { return is_exiting && !is_main_thread(); }

void run_pending_decrefs() {
  if (is_dropping) return;
  is_dropping = true;
  while (pending_decrefs.load(std::memory_order_relaxed) != nullptr) {
    for (PendingDecref* pending = pending_decrefs.exchange(nullptr); pending != nullptr;) {
      Py_DECREF(pending->object);
      delete std::exchange(pending, pending->next);
    }
  }
  is_dropping = false;
}

// A daemon thread that came back to a finalised interpreter would abort the process.
void stop_other_threads() {
  is_exiting = true;
  const nb::gil_scoped_release released;
  while (threads_without_gil > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type =
        nb::module_::import_("samewise.errors").attr("_error_type")(error.status());
    PyErr_SetObject(type.ptr(), text(conformance::printable_message(error.message())).ptr());
  }
}

}  // namespace

void detail::call_without_gil(void (*work)(const void*), const void* user) {
  std::exception_ptr failure;
  GilRelease release;
  if (!must_exit()) {
    GilRelease* const outer = std::exchange(current_release, &release);
    ++threads_without_gil;
    release.thread = PyEval_SaveThread();
    try {
      work(user);
    } catch (...) {
      failure = std::current_exception();
    }
    PyEval_RestoreThread(release.thread);
    --threads_without_gil;
    current_release = outer;
  }
  if (must_exit()) PyErr_SetNone(PyExc_SystemExit);
  if (release.has_raised || must_exit()) throw nb::python_error();
  run_pending_decrefs();
  if (failure) std::rethrow_exception(failure);
}

void call_back(const std::function<void()>& call) {
  GilRelease& release = *current_release;
  if (release.has_raised) return;
  PyEval_RestoreThread(release.thread);
  try {
    call();
  } catch (nb::python_error& error) {
    error.restore();
    release.has_raised = true;
  }
  PyEval_SaveThread();
}

bool keep_going(uint64_t /*done*/, uint64_t /*total*/) {
  GilRelease* const release = current_release;
  if (release == nullptr) return true;
  if (release->has_raised || must_exit()) return false;
  if (Clock::now() < release->next_signal_check) return true;
  if (is_main_thread()) {
    call_back([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  }
  release->next_signal_check = Clock::now() + signal_interval;
  return !release->has_raised;
}

std::shared_ptr<const void> kept_alive(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (Py_IsInitialized() == 0) return;
            // Tensors that went back and forth between two libraries own each other in a chain.
            if (PyGILState_Check() != 0 && !is_dropping) {
              is_dropping = true;
              Py_DECREF(held);
              is_dropping = false;
              return run_pending_decrefs();
            }
            auto* pending = new PendingDecref{held, pending_decrefs.load()};
            while (!pending_decrefs.compare_exchange_weak(pending->next, pending)) {
            }
          }};
}

nb::str text(std::string_view bytes) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given.
  PyObject* made = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace");
  if (made == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(made);
}

nb::tuple texts(const std::vector<std::string>& list) {
  nb::list made;
  for (const std::string& bytes : list) made.append(text(bytes));
  return nb::tuple(made);
}

void bind_interpreter(nb::module_& module) {
  nb::register_exception_translator(translate);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(stop_other_threads));
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("after_in_child") = nb::cpp_function([] { threads_without_gil = 0; }));
  module.attr("version") = sw_version();
}

}  // namespace samewise::python
