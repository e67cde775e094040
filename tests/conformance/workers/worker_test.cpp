#include "conformance/subjects/workers/worker.hpp"

#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>
#include <set>

#include "conformance/reports/sentences.hpp"
#include "conformance/subjects/workers/listing.hpp"

using namespace samewise;
using namespace samewise::conformance;
using Catch::Matchers::ContainsSubstring;
using Status = Outcome::Status;

namespace {

std::unique_ptr<Subject> breaker(const char* fault, const SubjectOptions& options = {}) {
  setenv("BREAKER_FAULT", fault, 1);
  return open_plugin_worker(TEST_PLUGIN_DIR "/libsamewise_breaker.so", options);
}

Case negation(const std::vector<float>& x = {1, 2, 3, 4, 5}) {
  return Case::of({SW_OP_NEG}, {Tensor::of({std::ssize(x)}, x)});
}

}  // namespace

TEST_CASE("a plugin that keeps the contract runs, also behind a lock") {
  const auto subject = breaker(GENERATE("none", "share-with-lock"));
  CHECK(subject->info().name == "breaker");
  CHECK(subject->info().version == "7");
  const Outcome outcome = subject->run(negation());
  REQUIRE(outcome.ran());
  CHECK(outcome.outputs.at(0).to_vector<float>() == std::vector<float>{-1, -2, -3, -4, -5});
}

TEST_CASE("each breach of the contract is named") {
  const auto [fault, cause] = GENERATE(table<const char*, std::string>({
      {"write-after", "write-out-of-bounds"},
      {"write-before", "write-out-of-bounds"},
      {"read-after", "read-out-of-bounds"},
      {"small-workspace", "workspace-overrun"},
      {"change-input", "input-modified"},
      {"skip-tail", "output-not-written"},
      {"old-output", "reads-old-output"},
      {"old-workspace", "reads-old-workspace"},
      {"vary", "nondeterministic"},
      {"round-up", "float-mode-changed"},
      {"own-thread", "tied-to-thread"},
      {"share", "not-thread-safe"},
      {"keep-input", "stale-input"},
  }));
  CAPTURE(fault);
  const Outcome outcome = breaker(fault)->run(negation());
  CHECK(outcome.status == Status::broke_contract);
  CHECK(outcome.cause.id() == cause);
}

TEST_CASE("other bits on each run are fine when the user allows them") {
  CHECK(breaker("vary", {.allow = SW_ALLOW_NONDETERMINISTIC})->run(negation()).ran());
}

TEST_CASE("a crash is an outcome, and the next case gets a new worker") {
  const auto subject = breaker("abort");
  const Outcome outcome = subject->run(negation({1, 2, 3}));
  CHECK(outcome.status == Status::crash);
  CHECK_THAT(cause_text(outcome.cause),
             ContainsSubstring("SIGABRT") && ContainsSubstring("giving up"));
  CHECK(subject->run(negation()).ran());
}

TEST_CASE("an error that sticks to its process spoils no later case") {
  const auto subject = breaker("sticky-error");
  CHECK(subject->run(negation({1, 2, 3})).status == Status::error);
  CHECK(subject->run(negation()).ran());
}

TEST_CASE("a hang is an outcome") {
  CHECK(breaker("hang", {.timeout_seconds = 0.2})->run(negation({1, 2, 3})).status == Status::hang);
}

TEST_CASE("a refusal and an error keep their reasons") {
  const auto subject = breaker("fail");
  const Outcome declined = subject->run(Case::of({SW_OP_ABS}, {Tensor::of<float>({1}, {1})}));
  CHECK(declined.status == Status::declined);
  CHECK(cause_text(declined.cause) == "only neg");
  const Outcome failed = subject->run(negation());
  CHECK(failed.status == Status::error);
  CHECK(cause_text(failed.cause) == "could not run neg: no luck");
}

TEST_CASE("a plugin that cannot start is unavailable, with the cause") {
  CHECK_THROWS_WITH(breaker("abort-at-load"),
                    ContainsSubstring("is unavailable") && ContainsSubstring("SIGABRT"));
  CHECK_THROWS_WITH(open_plugin_worker("absent", {}), ContainsSubstring("libsamewise_absent.so"));
}

TEST_CASE("the plugins that are listed from outside are those that core finds") {
  setenv("BREAKER_FAULT", "", 1);
  const std::string folder = std::filesystem::path(list_plugin("legacy").path).parent_path();
  const std::string copies =
      std::filesystem::temp_directory_path() / ("samewise-listing-" + std::to_string(getpid()));
  std::filesystem::create_directory(copies);
  for (const char* name : {"/libsamewise_legacy.so", "/libother.so", "/notes.txt"}) {
    std::filesystem::copy(folder + "/libsamewise_legacy.so", copies + name);
  }
  setenv("SAMEWISE_PLUGIN_PATH", (copies + "::relative:" + folder).c_str(), 1);
  std::multiset<std::string> ours;
  std::multiset<std::string> cores;
  for (const PluginListing& plugin : list_plugins(60)) {
    ours.insert(plugin.name + " " + plugin.path + " " + plugin.reason);
  }
  const Context context;
  for (const sw_backend_info* info : context.backends()) {
    cores.insert(info->name + (" " + std::string(info->path)) + " " +
                 (info->reason != nullptr ? info->reason : ""));
  }
  unsetenv("SAMEWISE_PLUGIN_PATH");
  std::filesystem::remove_all(copies);
  CHECK(ours == cores);
}

TEST_CASE("a message keeps strides, misalignment and every kind of attribute") {
  alignas(8) std::byte bytes[1 + 6 * 4] = {};
  const std::vector<float> numbers = {0, 1, 2, 3, 4, 5};
  std::copy_n(reinterpret_cast<const std::byte*>(numbers.data()), 24, bytes + 1);
  Case c = Case::of({SW_OP_NEG}, {Tensor::wrap(SW_F32, {2, 2}, {-1, 3}, bytes + 5)});
  c.nodes[0].attributes = {
      {"a", 1}, {"b", 0.5}, {"c", "NC"}, {"d", Ints{}}, {"e", std::vector<double>{1, 2}}};

  Message message = message_of(c);
  const Case copy = case_of(message);
  const Tensor& x = copy.sources.at(0).tensor;
  CHECK(x.strides() == Ints{-1, 3});
  CHECK(reinterpret_cast<uintptr_t>(x.data()) % 4 == 1);
  CHECK(x.to_vector<float>() == std::vector<float>{1, 4, 0, 3});
  CHECK(copy.nodes.at(0).attributes == c.nodes[0].attributes);
  CHECK(copy.outputs == c.outputs);
}

TEST_CASE("a tensor that lacks elements is refused") {
  Message reply;
  reply.add("ran").add(Ints{SW_F32, 0, 3, 1}).add("too short");
  CHECK_THROWS_WITH(outcome_of(reply), ContainsSubstring("lacks some of its elements"));
}

TEST_CASE("a cause that is not registered is refused") {
  Message reply;
  reply.add("contract").add("made-up-id").add("");
  CHECK_THROWS_WITH(outcome_of(reply), ContainsSubstring("not registered"));
}
