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

struct Absence {
  PyThreadState* thread = nullptr;
  Clock::time_point next_look = Clock::now() + signal_interval;
  bool has_raised = false;
};

struct Orphan {
  PyObject* object;
  Orphan* next;
};

thread_local Absence* current_absence = nullptr;
std::atomic<int> absent_threads = 0;
std::atomic<bool> is_exiting = false;
// References that were dropped without the GIL. It takes no lock, so a fork cannot catch it in one.
std::atomic<Orphan*> orphans = nullptr;

// Only this one runs signal handlers.
bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

bool must_exit() { return is_exiting && !is_main_thread(); }

void release_orphans() {
  if (orphans.load(std::memory_order_relaxed) == nullptr) return;
  for (Orphan* orphan = orphans.exchange(nullptr); orphan != nullptr;) {
    Py_DECREF(orphan->object);
    delete std::exchange(orphan, orphan->next);
  }
}

// A daemon thread that came back to a finalised interpreter would abort the process.
void stop_other_threads() {
  is_exiting = true;
  const nb::gil_scoped_release released;
  while (absent_threads > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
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
  Absence absence;
  if (!must_exit()) {
    Absence* const outer = std::exchange(current_absence, &absence);
    ++absent_threads;
    absence.thread = PyEval_SaveThread();
    try {
      work(user);
    } catch (...) {
      failure = std::current_exception();
    }
    PyEval_RestoreThread(absence.thread);
    --absent_threads;
    current_absence = outer;
  }
  if (must_exit()) PyErr_SetNone(PyExc_SystemExit);
  if (absence.has_raised || must_exit()) throw nb::python_error();
  release_orphans();
  if (failure) std::rethrow_exception(failure);
}

void call_back(const std::function<void()>& call) {
  Absence& absence = *current_absence;
  if (absence.has_raised) return;
  PyEval_RestoreThread(absence.thread);
  try {
    call();
  } catch (nb::python_error& error) {
    error.restore();
    absence.has_raised = true;
  }
  PyEval_SaveThread();
}

bool keep_going(uint64_t /*done*/, uint64_t /*total*/) {
  Absence* const absence = current_absence;
  if (absence == nullptr) return true;
  if (absence->has_raised || must_exit()) return false;
  if (Clock::now() < absence->next_look) return true;
  if (is_main_thread()) {
    call_back([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  }
  absence->next_look = Clock::now() + signal_interval;
  return !absence->has_raised;
}

std::shared_ptr<const void> kept_alive(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (Py_IsInitialized() == 0) return;
            if (PyGILState_Check() != 0) {
              Py_DECREF(held);
              return;
            }
            auto* orphan = new Orphan{held, orphans.load()};
            while (!orphans.compare_exchange_weak(orphan->next, orphan)) {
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
      nb::arg("after_in_child") = nb::cpp_function([] { absent_threads = 0; }));
  module.attr("version") = sw_version();
}

}  // namespace samewise::python
