#include "conformance/subjects/subject.hpp"

#include <samewise/cpp/executable.hpp>

namespace samewise::conformance {
namespace {

class InProcess final : public Subject {
 public:
  InProcess(const Context& context, const std::string& backend, const SubjectOptions& options,
            uint32_t flags)
      : context_(context),
        stream_(options.threads),
        options_{.devices = {context.open(backend)},
                 .allow = options.allow,
                 .flags = flags | SW_COMPILE_VERBATIM,
                 .max_threads = options.threads} {
    const sw_device_info& device = options_.devices[0].info();
    info_ = {device.name, device.backend->version, device.description, false, backend};
  }

  Outcome run(const Case& c) override {
    const Graph graph = c.graph();
    try {
      const Executable executable(context_, graph, options_);
      if (const auto idle = outcome_if_idle(executable)) return *idle;
      return {.outputs = executable.run(stream_, c.inputs())};
    } catch (const Error& error) {
      const bool declined = error.status() == SW_DECLINED;
      return {.status = declined ? Outcome::Status::declined : Outcome::Status::error,
              .cause = {.message = std::string(error.message())}};
    }
  }

 private:
  Context context_;
  Stream stream_;
  CompileOptions options_;
};

}  // namespace

Verdict Outcome::verdict() const {
  switch (status) {
    case Status::declined: return Verdict::declined;
    case Status::error: return Verdict::error;
    case Status::crash: return Verdict::crash;
    case Status::hang: return Verdict::hang;
    default: return Verdict::drift;
  }
}

std::optional<Outcome> outcome_if_idle(const Executable& executable) {
  const Placement placement = executable.placement();
  if (std::ranges::count(placement.entries(), sw_place_kind{SW_PLACE_COMPUTED}, &sw_place::kind) >
      0) {
    return std::nullopt;
  }
  return Outcome{.status = Outcome::Status::declined, .cause = {"/idle"}};
}

std::unique_ptr<Subject> open_in_process(const Context& context, const std::string& backend,
                                         const SubjectOptions& options, uint32_t compile_flags) {
  return std::make_unique<InProcess>(context, backend, options, compile_flags);
}

}  // namespace samewise::conformance
