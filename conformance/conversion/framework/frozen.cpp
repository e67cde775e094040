#include "conformance/conversion/framework/frozen.hpp"

#include "conformance/conversion/gap.hpp"

namespace samewise::conformance::conversion {
namespace {

using HostReads = std::vector<HostRead>;

// Each trial is a run of the whole program.
constexpr size_t most_single_trials = 8;

// The other samples on which the converted model is right, since it may have been traced on one.
std::vector<size_t> donors_for(const Exports& exports, size_t sample, const Tolerance& tolerance) {
  constexpr size_t most_donors = 2;
  std::vector<size_t> donors;
  for (size_t other = 0; other < exports.samples().size() && donors.size() < most_donors; ++other) {
    if (other == sample) continue;
    const Tensors outputs = exports.run_converted(other);
    if (!outputs.empty() && tolerance.compare(exports.samples()[other].outputs, outputs).agrees) {
      donors.push_back(other);
    }
  }
  return donors;
}

HostReads reads_that_differ(HostReads donors, const HostReads& own) {
  std::erase_if(donors, [&](const HostRead& read) {
    const auto same = std::ranges::find(own, read.place, &HostRead::place);
    return same != own.end() && same->values == read.values;
  });
  return donors;
}

class FreezingTrial {
 public:
  FreezingTrial(const Exports& exports, size_t sample, const Tensors& actual,
                const Tolerance& tolerance)
      : exports_(exports),
        sample_(sample),
        actual_(actual),
        tolerance_(tolerance),
        error_(Gap::between(exports.samples()[sample].outputs, actual).rms) {}

  // Outputs that were just out of the tolerance must not come within it by chance.
  bool explains(const HostReads& reads, std::optional<size_t> donor) const {
    const Tensors outputs = exports_.compared(
        exports_.program().replay(sample_, list_of(reads, &HostRead::place), donor));
    return !outputs.empty() && tolerance_.compare(outputs, actual_).agrees &&
           Gap::between(outputs, actual_).rms < error_ / 4;
  }

  // One alone, or else as few of all as will do.
  HostReads explaining(HostReads reads, std::optional<size_t> donor) const {
    for (size_t i = 0; i < std::min(reads.size(), most_single_trials); ++i) {
      if (explains({reads[i]}, donor)) return {reads[i]};
    }
    if (!donor || reads.size() < 2 || !explains(reads, donor)) return {};
    for (size_t i = reads.size(); i-- > 0;) {
      HostReads fewer = reads;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
      if (explains(fewer, donor)) reads = std::move(fewer);
    }
    return reads;
  }

 private:
  const Exports& exports_;
  size_t sample_;
  const Tensors& actual_;
  const Tolerance& tolerance_;
  double error_;
};

}  // namespace

std::vector<HostRead> frozen_reads(const Exports& exports, size_t sample, const Tensors& actual,
                                   const Tolerance& tolerance) {
  const SourceProgram& program = exports.program();
  const FreezingTrial trial(exports, sample, actual, tolerance);
  HostReads own = program.reads(sample);
  if (own.empty()) return {};
  HostReads found;
  for (const size_t donor : donors_for(exports, sample, tolerance)) {
    found = trial.explaining(reads_that_differ(program.reads(donor), own), donor);
    if (!found.empty()) break;
  }
  if (found.empty()) {
    // Most branches on sizes only check the input.
    std::erase_if(own, [](const HostRead& read) { return read.kind > HostRead::size_branch; });
    std::ranges::stable_sort(own, {}, &HostRead::kind);
    found = trial.explaining(own, std::nullopt);
  }
  // A program may compute something else whenever it is traced.
  return found.empty() || trial.explains({}, std::nullopt) ? HostReads() : found;
}

std::optional<HostRead> frozen_size_read(const Exports& exports, size_t sample,
                                         const Tolerance& tolerance) {
  const std::vector<size_t> donors = donors_for(exports, sample, tolerance);
  if (donors.empty()) return {};
  const SourceProgram& program = exports.program();
  HostReads reads = reads_that_differ(program.reads(donors[0]), program.reads(sample));
  std::erase_if(reads, [](const HostRead& read) {
    return read.kind != HostRead::size && read.kind != HostRead::size_branch;
  });
  const Tensors& expected = exports.samples()[sample].outputs;
  for (size_t i = 0; i < std::min(reads.size(), most_single_trials); ++i) {
    const Tensors outputs = exports.compared(program.replay(sample, {reads[i].place}, donors[0]));
    if (outputs.empty() || !tolerance.compare(expected, outputs).agrees) {
      return reads[i];
    }
  }
  return {};
}

}  // namespace samewise::conformance::conversion
