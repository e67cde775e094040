#include "tests/robustness/properties/harness.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <samewise/cpp/node_copy.hpp>
#include <samewise/onnx/export.hpp>
#include <samewise/onnx/session.hpp>

#include "conformance/judge/numbers.hpp"
#include "tests/robustness/properties/random_graph.hpp"

namespace samewise::conformance {
namespace {

Graph with_preferences(const Case& c, const Ints& preferences) {
  const BuiltGraph built = c.build();
  if (preferences.empty()) return built.graph;
  Case sources_alone{.sources = c.sources};
  const BuiltGraph copy = sources_alone.build();
  std::vector<const sw_value*> values(built.graph.info().value_count);
  for (size_t i = 0; i < c.sources.size(); ++i) {
    values[built.sources[i].get()->id] = copy.sources[i].get();
  }
  for (size_t i = 0; i < c.nodes.size(); ++i) {
    std::vector<const sw_value*> operands;
    for (const Ref ref : c.nodes[i].inputs) operands.push_back(values[built[ref].get()->id]);
    check(sw_graph_prefer_device(copy.graph.get(), preferences[i]));
    const sw_node& node = detail::add_copy(copy.graph, *built.graph.nodes()[i], operands);
    std::copy_n(node.outputs, node.output_count, &values[built.results[i][0].get()->id]);
  }
  for (const Ref ref : c.outputs) copy.graph.output("", {copy.graph, values[built[ref].get()->id]});
  return copy.graph;
}

Ints donations_for(const Tensors& inputs, const Expectation& expected) {
  Ints donations;
  for (const Expected& output : expected.outputs) {
    int64_t donor = std::ssize(inputs) - 1;
    const auto fits = [&] {
      return inputs[donor].dtype() == output.value.dtype() &&
             inputs[donor].shape() == output.value.shape() &&
             std::ranges::count(donations, donor) == 0;
    };
    while (donor >= 0 && !fits()) --donor;
    donations.push_back(donor);
  }
  return donations;
}

std::string fault_in(const Expectation& expected, const Tensors& outputs) {
  const Judgement judgement = compare(expected, outputs);
  if (judgement.fault != Judgement::Fault::bound) return judgement.detail;
  const Expected& e = expected.outputs[judgement.output];
  const int64_t i = judgement.index;
  return fmt::format(
      "{} of {} elements are wrong; element {} of output {} is {}, and the reference gives {}{}",
      judgement.wrong, judgement.count, i, judgement.output,
      element_text(outputs[judgement.output].plain(), i), element_text(e.value, i),
      e.is_exact() ? "" : fmt::format(", within [{}, {}]", e.low[i], e.high[i]));
}

bool can_export(const Case& c) {
  try {
    onnx::export_graph(c.graph(), c.inputs());
    return true;
  } catch (const Error& error) {
    if (error.status() != SW_DECLINED) throw;
    return false;
  }
}

}  // namespace

std::string RunOptions::text() const {
  return fmt::format("on {}, preferences {}, flags {}, {} threads{}{}", devices, preferences, flags,
                     threads, donates ? ", donating" : "",
                     stays_on_device ? ", staying there" : "");
}

Harness::Harness() {
  for (const sw_backend_info* info : context_.backends()) {
    const std::string name = info->name;
    if (name == "reference" || name == "onednn" || name == "openblas") backends_.push_back(name);
    if (name != "onednn") continue;
    for (const char* products : {"own", "library"}) {
      devices_[fmt::format("onednn/{}", products)] = context_.open(name, {{"products", products}});
    }
    backends_.back() = "onednn/own";
    backends_.emplace_back("onednn/library");
  }
  const std::string gpu = TEST_PLUGIN_DIR "/libsamewise_simulated-gpu.so";
  for (int card = 0; card < 2 && std::filesystem::exists(gpu); ++card) {
    backends_.push_back(fmt::format("gpu:{}", card));
    devices_[backends_.back()] = context_.open(fmt::format("{}:{}", gpu, card));
  }
}

std::vector<Device> Harness::open(const std::vector<std::string>& names) {
  std::vector<Device> list;
  for (const std::string& name : names) {
    list.push_back(devices_.contains(name) ? devices_.at(name) : context_.open(name));
  }
  list.push_back(context_.open("reference"));
  return list;
}

RunOptions Harness::random_way(const Case& c, Random& random) const {
  RunOptions way{backends_};
  random.shuffle(way.devices);
  // Runs of nodes stay together as often as not, so that backends still fuse.
  for (int64_t seat = 0; way.preferences.size() < c.nodes.size(); way.preferences.push_back(seat)) {
    if (random.one_in(2)) seat = random.between(0, std::ssize(backends_) - 1);
  }
  if (random.one_in(4)) way.preferences.clear();
  way.flags = random.one_in(2) ? 0 : random.between(1, 3);
  way.threads = random.between(1, 2);
  way.donates = random.one_in(2);
  way.stays_on_device = random.one_in(2);
  return way;
}

std::string Harness::check(const Case& c, const Expectation& expected, const RunOptions& way) try {
  const Tensors inputs = c.inputs();
  CompileOptions options{.devices = open(way.devices), .flags = way.flags};
  options.max_threads = way.threads;
  const Device home = way.stays_on_device ? options.devices[0] : Device();
  options.input_devices.assign(inputs.size(), home);
  options.output_devices.assign(c.outputs.size(), home);
  if (way.donates) options.donations = donations_for(inputs, expected);
  const Executable executable(context_, with_preferences(c, way.preferences), options);

  Expectation unchanged;
  for (const Tensor& input : inputs) unchanged.outputs.push_back({input.copy()});
  const Stream& stream = streams_.at(way.threads - 1);
  // A GPU records its second run, and replays that.
  for (int run = 0; run < 2; ++run, ++runs) {
    Tensors given = inputs;
    for (size_t i = 0; i < given.size(); ++i) {
      // A strided input that is donated has to be left as it is.
      const bool is_overwritten =
          std::ranges::count(options.donations, i) != 0 && (run == 0 || inputs[i].is_plain());
      if (home || is_overwritten) given[i] = inputs[i].copy(home);
    }
    const Tensors outputs = executable.run(stream, given);
    stream.wait();
    if (std::string fault = fault_in(expected, outputs); !fault.empty()) return fault;
  }
  return compare(unchanged, inputs).passed() ? "" : "an input was changed";
} catch (const Error& error) {
  return error.what();
}

Case Harness::exportable(const Case& c) const {
  if (can_export(c)) return c;
  const BuiltGraph built = c.build();
  Case cut = c;
  for (int index = 0; index < std::ssize(c.nodes); ++index) {
    Case head = cut;
    head.outputs.clear();
    for (int i = 0; i < std::ssize(built.results[index]); ++i) head.outputs.push_back({index, i});
    head.nodes.resize(index + 1);
    head = head.pruned();
    if (can_export(head)) continue;
    const Tensors results = judge_.compute(head);
    for (int i = 0; i < std::ssize(results); ++i) {
      const Ref stand_in = cut.input(results[i]);
      for (Node& node : cut.nodes) std::ranges::replace(node.inputs, Ref{index, i}, stand_in);
      std::ranges::replace(cut.outputs, Ref{index, i}, stand_in);
    }
  }
  return cut.pruned();
}

std::string Harness::check_round_trip(const Case& c, const std::string& backend) {
  const Case cut = exportable(c);
  exported_nodes += std::ssize(cut.nodes);
  std::string fault;
  try {
    const std::string bytes = onnx::serialize(onnx::export_graph(cut.graph(), cut.inputs()));
    const onnx::Session session(context_, onnx::Model::parse(bytes, "exported"),
                                {.devices = open({backend}), .max_threads = 1});
    fault = fault_in(judge_.expect(cut), session.run(streams_[0], cut.inputs()));
  } catch (const Error& error) {
    fault = error.what();
  }
  return fault.empty() ? "" : fault + "\nin this part of the graph:\n" + graph_text(cut);
}

}  // namespace samewise::conformance
