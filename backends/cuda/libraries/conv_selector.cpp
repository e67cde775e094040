#include "libraries/conv_selector.hpp"

#include <algorithm>

namespace samewise::cuda {
namespace {

bool is_transform(cudnnBackendNumericalNote_t note) {
  return note == CUDNN_NUMERICAL_NOTE_FFT || note == CUDNN_NUMERICAL_NOTE_WINOGRAD ||
         note == CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4 ||
         note == CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6;
}

bool permits(const ConvProblem& problem, cudnnBackendNumericalNote_t note) {
  const auto allows = [&](sw_allow mode) { return (problem.allow & mode) != 0; };
  // On 16-bit data the transformed tiles may be rounded to 16 bits, which no mode allows.
  if (is_transform(note))
    return allows(SW_ALLOW_TRANSFORMS) && sdk::element_size(problem.dtype) > 2;
  switch (note) {
    // On f32 this means TF32, though such an engine does not say that it converts its inputs.
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return problem.dtype != SW_F32 || allows(SW_ALLOW_TF32);
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return allows(SW_ALLOW_NONDETERMINISTIC);
    case CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP: return true;
    // Inputs converted to f16, narrow sums, the largest tiles, and whatever a later cuDNN adds.
    default: return false;
  }
}

template <class Note>
std::vector<Note> notes_of(const Descriptor& engine, Descriptor::Name name, Descriptor::Type type) {
  std::vector<Note> notes(engine.read(name, type, 0, nullptr));
  if (!notes.empty()) engine.read(name, type, notes.size(), notes.data());
  return notes;
}

// The engine's numerical notes, if the problem's modes permit it.
std::optional<ConvEngine::Notes> permitted_notes(const ConvProblem& problem,
                                                 const Descriptor& configuration) {
  const Descriptor engine =
      configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const auto behaviour = notes_of<cudnnBackendBehaviorNote_t>(
      engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
  if (std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0)
    return std::nullopt;
  auto numerical = notes_of<cudnnBackendNumericalNote_t>(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                         CUDNN_TYPE_NUMERICAL_NOTE);
  // Engine 0 of a fused graph is cuDNN's plain loop, which it offers where it has nothing better.
  int64_t index = 0;
  engine.read(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index);
  if (problem.bias && index == 0) return std::nullopt;
  for (const auto note : numerical) {
    if (!permits(problem, note)) return std::nullopt;
  }
  return numerical;
}

}  // namespace

Ints ConvProblem::strides_of(const Ints& shape) const {
  const Ints order = row_major(std::ssize(shape));
  return strides_in_order(shape, channels_last ? moved_last(order, {1}) : order);
}

ConvEngine::ConvEngine(Descriptor plan, Notes notes, int rank)
    : plan_(std::move(plan)), notes_(std::move(notes)), rank_(rank) {
  plan_.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_size_);
}

bool ConvEngine::has(cudnnBackendNumericalNote_t note) const {
  return std::ranges::count(notes_, note) > 0;
}

bool ConvEngine::transforms() const { return std::ranges::any_of(notes_, is_transform); }

void ConvEngine::enqueue(cudnnHandle_t handle, char* const* operands) const {
  check(execute(handle, operands), "cudnnBackendExecute");
}

bool ConvEngine::try_to_enqueue(cudnnHandle_t handle, char* const* operands) const {
  const cudnnStatus_t status = execute(handle, operands);
  if (is_refusal(status) || CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_EXECUTION_FAILED)
    return false;
  check(status, "cudnnBackendExecute");
  return true;
}

cudnnStatus_t ConvEngine::execute(cudnnHandle_t handle, char* const* operands) const {
  Ints ids;
  std::vector<void*> addresses;
  for (int role = conv_x; role < conv_workspace; ++role) {
    if (operands[role] == nullptr) continue;
    ids.push_back(role + 1);
    addresses.push_back(operands[role]);
  }
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, ids.size(), addresses.data())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, operands[conv_workspace])
      .finalize();
  const std::lock_guard lock(mutex_);
  return cudnnBackendExecute(handle, plan_.get(), pack.get());
}

ConvSelector::ConvSelector(std::string_view profile)
    : profile_(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR) {
  profile_
      ->set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, profile.size(),
            profile.data())
      .finalize();
}

std::shared_ptr<const ConvEngine> ConvSelector::select(const ConvProblem& problem) {
  const std::lock_guard lock(mutex_);
  if (const auto found = known_.find(problem); found != known_.end()) return found->second;
  if (!profile_ && !handle_) {
    cudnnHandle_t handle = nullptr;
    SW_CHECKED(cudnnCreate, &handle);
    handle_.reset(handle);
  }
  if (known_.size() >= max_cached_problems) known_.clear();
  return known_[problem] = search(problem);
}

std::vector<Descriptor> ConvSelector::candidates(const Descriptor& graph,
                                                 cudnnBackendHeurMode_t mode) const {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (profile_) heuristic.refer(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, {*profile_});
  if (!heuristic.try_to_finalize()) return {};
  const int64_t count =
      heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  return heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

// cuDNN 9 deprecates the attributes that take a handle. They are still what its own frontend sets
// when a card is there, so they are the path that has been tried most.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
std::shared_ptr<const ConvEngine> ConvSelector::search(const ConvProblem& problem) {
  const auto operations = operations_of(problem);
  if (!operations) return nullptr;
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, *operations);
  if (handle_) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_.get());
  if (!graph.try_to_finalize()) return nullptr;

  int rank = 0;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (mode == CUDNN_HEUR_MODE_FALLBACK && problem.bias) break;
    for (const Descriptor& configuration : candidates(graph, mode)) {
      const auto notes = permitted_notes(problem, configuration);
      if (!notes) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
      if (profile_) plan.refer(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, {*profile_});
      if (handle_) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_.get());
      if (!plan.try_to_finalize()) continue;
      auto engine = std::make_shared<ConvEngine>(plan, *notes, rank++);
      const bool keeps_meaning =
          trial_ ? trial_(handle_.get(), problem, *engine)
                 : !problem.relu || engine->has(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);
      if (keeps_meaning) return engine;
      if (problem.bias) return nullptr;
    }
  }
  return nullptr;
}
#pragma GCC diagnostic pop

}  // namespace samewise::cuda
