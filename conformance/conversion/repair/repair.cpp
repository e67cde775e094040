#include "conformance/conversion/repair/repair.hpp"

#include <fmt/format.h>

#include <samewise/onnx/files.hpp>
#include <samewise/onnx/rewrite.hpp>
#include <unordered_set>

#include "conformance/conversion/repair/search.hpp"
#include "conformance/conversion/repair/weight_bytes.hpp"
#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance::conversion {
namespace {

[[noreturn]] void refuse_repair(const std::string& obstacle) { throw Error(SW_DECLINED, obstacle); }

// Loading turns a classical model's strings and maps into numbers, and nothing turns them back.
void require_plain_ports(const onnx::Model& model) {
  for (const auto* ports : {&model.inputs(), &model.outputs()}) {
    for (const onnx::Port& port : *ports) {
      if (port.strings.empty() && port.keys.index() == 0) continue;
      refuse_repair(fmt::format("the labels of \"{}\" would become numbers", port.name));
    }
  }
}

void require_one_file(uint64_t weight_bytes) {
  if (weight_bytes < uint64_t{1} << 31U) return;
  refuse_repair(
      fmt::format("its weights take {} bytes, and one ONNX file holds 2 GiB", weight_bytes));
}

onnx::Model model_of_bytes(std::string bytes, const std::string& label) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  const Tensor file = Tensor::wrap(SW_U8, {std::ssize(*owner)}, {}, owner->data(), owner);
  return onnx::Model::from_files({{"", Constant(file)}}, label);
}

class Repairer {
 public:
  explicit Repairer(const RepairJob& job)
      : job_(job), converted_(job.alignment.converted().file()) {}

  void run(Repair& result) {
    if (converted_.files().empty()) {
      refuse_repair("a weight of the converted model was given as an input, and would be lost");
    }
    require_one_file(result.bytes_before);
    OpenSizes sizes;
    Trials trials(job_, sizes);
    const onnx::Model unchanged =
        converted_.files().size() == 1 ? converted_ : as_file(converted_.definition());
    std::optional<Check> failed = first_failed(trials, unchanged, trials.checks_of_converted(),
                                               [](const Check&) { return 1.0; });
    if (!failed) return write(unchanged, false, result);

    require_plain_ports(converted_);
    require_plain_ports(job_.alignment.original().file());
    sizes = OpenSizes::of(job_.alignment);
    const Splicer splicer(job_.alignment, sizes, outputs_without_region());
    RepairSearch search(job_, splicer, trials);
    for (RegionSet regions; search.require(*failed);) {
      regions = search.improve(regions);
      const onnx::Model repaired = as_file(splicer.splice(regions));
      failed = first_failed(trials, repaired, trials.checks_of_repair(),
                            [&](const Check& check) { return search.allowed_share(check); });
      if (failed) continue;
      write(repaired, true, result);
      return list_changes(splicer.with_neighbours(regions), repaired, result);
    }
    refuse_repair("the repaired model agrees in memory, but not once it is read back");
  }

 private:
  // The places of the original's outputs that differ, and have another shape or are constants.
  std::vector<size_t> outputs_without_region() const {
    const Alignment& alignment = job_.alignment;
    std::vector<size_t> places;
    for (const Distance& difference : job_.gap.differences) {
      const size_t k = difference.output;
      const onnx::Port& port = converted_.outputs()[alignment.ports().outputs()[k].value_or(0)];
      if (alignment.matches_output(k)) continue;
      const Tensor& wanted = job_.expected[job_.worst_sample][k];
      if (!fits(port, wanted.shape()) || is_float(port.dtype) != is_float(wanted.dtype())) {
        refuse_repair(fmt::format(
            "the converted model declares \"{}\" as {}, which a repair keeps, "
            "and the original gives {} {}",
            port.name, port.type_text(), dtype_name(wanted.dtype()), shape_text(wanted.shape())));
      }
      places.push_back(k);
    }
    return places;
  }

  // The model that is read from the very bytes that would be written.
  onnx::Model as_file(const onnx::Definition& definition) const {
    require_plain_ports(converted_);
    require_one_file(WeightBytes::of(definition).all);
    return model_of_bytes(onnx::serialize_like(definition, converted_.files()), job_.path);
  }

  std::optional<Check> first_failed(Trials& trials, const onnx::Model& model,
                                    const std::vector<Check>& checks,
                                    const std::function<double(const Check&)>& allowed_share) {
    worst_ = {};
    for (const Check& check : checks) {
      const Score score = trials.score(model, check);
      if (!(score.share <= allowed_share(check))) return check;
      if (check.kind != Check::sample_on_reference) continue;
      worst_.distance.relative = std::max(worst_.distance.relative, score.gap.distance.relative);
      worst_.cosine = std::min(worst_.cosine, score.gap.cosine);
    }
    return std::nullopt;
  }

  void write(const onnx::Model& model, bool is_changed, Repair& result) const {
    // The search may have taken minutes.
    check_repair_path(job_.path, job_.alignment.original().file(), converted_, is_changed);
    const Tensor bytes = model.files().at("").read();
    onnx::write_file(job_.path,
                     {static_cast<const char*>(bytes.data()), static_cast<size_t>(bytes.bytes())});
    const WeightBytes weights = WeightBytes::of(model.definition());
    result.is_written = true;
    result.bytes_after = weights.all;
    result.narrow_bytes_after = weights.narrow;
    result.error = worst_.distance.relative;
    result.cosine = worst_.cosine;
  }

  // A region is also gone if its outputs could not be given the original's form.
  void list_changes(const RegionSet& chosen, const onnx::Model& repaired, Repair& result) const {
    const auto names_in = [](const onnx::Model& model) {
      const onnx::Names names = list_of(model.nodes(), &onnx::Node::name);
      return std::unordered_set(names.begin(), names.end());
    };
    const std::unordered_set<std::string> before = names_in(converted_);
    const std::unordered_set<std::string> after = names_in(repaired);
    const std::vector<onnx::Node>& nodes = job_.alignment.converted().model().nodes();
    std::set<size_t> replaced;
    for (size_t index = 0; index < job_.alignment.regions().size(); ++index) {
      const MatchedRegion& region = job_.alignment.regions()[index];
      const onnx::Node& principal = nodes[region.principal];
      const bool is_gone = before.contains(principal.name) && !after.contains(principal.name) &&
                           !only_converts(principal) && !only_moves(principal);
      if (!chosen.contains(index) && !is_gone) continue;
      ++result.regions;
      replaced.insert(region.nodes.begin(), region.nodes.end());
    }
    if (const size_t outputs = outputs_without_region().size(); outputs > 0) {
      result.regions += outputs;
      for (const Step& step : job_.alignment.converted().steps()) {
        if (before.contains(nodes[step.node].name)) replaced.insert(step.node);
      }
    }
    for (const size_t index : replaced) {
      if (!after.contains(nodes[index].name)) result.nodes.push_back(nodes[index].name);
    }
  }

  const RepairJob& job_;
  const onnx::Model& converted_;
  OutputsGap worst_;  // On the reference, of the model that was checked last.
};

}  // namespace

Repair repair(const RepairJob& job) {
  Repair result{job.path};
  result.bytes_before = WeightBytes::of(job.alignment.converted().file().definition()).all;
  try {
    Repairer(job).run(result);
  } catch (const Error& error) {
    if (error.status() == SW_CANCELLED || error.status() == SW_OUT_OF_MEMORY) throw;
    result.obstacle = error.what();
  }
  return result;
}

}  // namespace samewise::conformance::conversion
