// The ways in which one graph can be computed.
#pragma once

#include <array>
#include <map>

#include "conformance/cases/random.hpp"
#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

struct RunOptions {
  std::vector<std::string> devices;  // The reference comes after them.
  Ints preferences = {};             // For each node, the device that it prefers; or empty.
  uint32_t flags = 0;
  uint32_t threads = 1;
  bool donates = false;          // Each input that has the type and shape of some output.
  bool stays_on_device = false;  // Inputs and outputs are in the first device's memory.

  std::string text() const;
};

// Streams are kept from graph to graph, so that each run finds the garbage of others.
class Harness {
 public:
  Harness();

  // Of the shipped backends, those that this build has. A name may stand for options too.
  const std::vector<std::string>& backends() const { return backends_; }
  const Judge& judge() const { return judge_; }

  // These give what went wrong, or "".
  std::string check(const Case& c, const Expectation& expected, const RunOptions& way);
  // Results of the nodes that ONNX has no op for become inputs first.
  std::string check_round_trip(const Case& c, const std::string& backend);

  RunOptions random_way(const Case& c, Random& random) const;

  int64_t runs = 0;
  int64_t exported_nodes = 0;

 private:
  std::vector<Device> open(const std::vector<std::string>& names);
  Case exportable(const Case& c) const;

  Context context_;
  Judge judge_{context_, 0, 1};
  std::array<Stream, 2> streams_{Stream(1), Stream(2)};
  std::vector<std::string> backends_;
  std::map<std::string, Device> devices_;
};

}  // namespace samewise::conformance
