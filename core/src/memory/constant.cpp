#include "memory/constant.hpp"

#include <array>
#include <boost/scope/scope_exit.hpp>

#include "base/fingerprint.hpp"

namespace samewise::core {
namespace {

// A constant that is read piece by piece keeps its elements once it has been computed this often.
constexpr int most_computations = 4;

uint64_t new_constant_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

// Frontends make literals anew at each trace. What is folded from them keeps its id all the same.
uint64_t id_for(const Tensor& tensor) {
  std::array<uint64_t, 8> words{};
  const Type& type = tensor.type();
  if (type.bytes() > static_cast<int64_t>(sizeof words)) return new_constant_id();
  copy_to_dense(type, tensor.origin(), tensor.strides().data(),
                reinterpret_cast<std::byte*>(words.data()), 1);
  return Fingerprint().add(type.dtype).add_list(type.shape).add_list(words).id();
}

}  // namespace

Ref<Constant> FoldedConstants::find(uint64_t id) {
  std::unique_lock lock(mutex_);
  const auto found = alive_.find(id);
  if (found != alive_.end() && found->second->try_retain())
    return Ref<Constant>::adopt(found->second);
  const auto kept = remembered_.find(id);
  if (kept == remembered_.end()) return {};
  Ref<Tensor> elements = kept->second;
  lock.unlock();
  return share(Ref<Constant>::make(std::move(elements), id));
}

void FoldedConstants::remember(uint64_t id, Ref<Tensor> elements) {
  constexpr int64_t most_bytes = 4 << 20;
  constexpr int64_t bytes_of_an_entry = 512;
  const int64_t bytes = elements->type().bytes() + bytes_of_an_entry;
  const std::lock_guard lock(mutex_);
  if (remembered_bytes_ + bytes > most_bytes) {
    remembered_.clear();
    remembered_bytes_ = 0;
  }
  if (remembered_.emplace(id, std::move(elements)).second) remembered_bytes_ += bytes;
}

Ref<Constant> FoldedConstants::share(Ref<Constant> constant) {
  const std::lock_guard lock(mutex_);
  Constant*& entry = alive_[constant->id()];
  if (entry != nullptr && entry->try_retain()) return Ref<Constant>::adopt(entry);
  entry = constant.get();
  constant->registry_ = shared_from_this();
  return constant;
}

Ref<Tensor> transient_tensor(const Type& type) {
  constexpr int64_t least_mapped_bytes = 128 << 10;
  if (type.bytes() < least_mapped_bytes) return Ref<Tensor>::make(type, nullptr);
  auto pages = std::make_unique<Pages>(-1, type.bytes());
  // The heap's error says how much memory is left.
  if (pages->data() == nullptr) return Ref<Tensor>::make(type, nullptr);
  auto tensor = Ref<Tensor>::make(view_of(type, pages->data()));
  tensor->on_destruction([](void* held) { delete static_cast<Pages*>(held); }, pages.release());
  return tensor;
}

Ref<Tensor> read_constant(Constant& constant) {
  const auto unpin = [](void* pinned) {
    static_cast<Constant*>(pinned)->unpin();
    release(static_cast<Constant*>(pinned));
  };
  sw_view view = view_of(constant.type(), constant.pin());
  view.flags = SW_VIEW_READ_ONLY;
  constant.retain();
  std::unique_ptr<void, void (*)(void*)> pinned(&constant, unpin);
  auto tensor = Ref<Tensor>::make(view);
  tensor->on_destruction(unpin, pinned.release());
  return tensor;
}

}  // namespace samewise::core

using namespace samewise::core;

sw_constant::sw_constant(Ref<Tensor> tensor, uint64_t id)
    : type_(tensor->type()), layout_{0, tensor->strides()}, origin_(tensor->origin()) {
  if (tensor->device() != nullptr) {
    invalid("a constant is made from host memory, but the tensor is on ", tensor->device()->name());
  }
  id_ = id != 0 ? id : id_for(*tensor);
  tensor_ = std::move(tensor);
}

sw_constant::sw_constant(Ref<File> file, uint64_t offset, Type type)
    : type_(std::move(type)), id_(new_constant_id()), layout_(StridedLayout::dense(type_.shape)) {
  const uint64_t size = file->bytes().size();
  if (offset > size || static_cast<uint64_t>(type_.bytes()) > size - offset) {
    fail(SW_IO_ERROR, file->path(), " has ", size, " bytes, but ", type_.text(), " needs ",
         type_.bytes(), " from offset ", offset, ". Was the file cut short?");
  }
  origin_ = file->bytes().data() + offset;
  file_ = std::move(file);
}

sw_constant::sw_constant(Ref<Constant> source, Type type, StridedLayout layout, uint64_t id)
    : type_(std::move(type)),
      id_(id),
      depth_(source->depth_ + 1),
      layout_(std::move(layout)),
      source_(std::move(source)) {}

sw_constant::sw_constant(Formula formula, Type type, int depth, uint64_t id)
    : type_(std::move(type)),
      id_(id),
      depth_(depth),
      layout_(StridedLayout::dense(type_.shape)),
      formula_(std::move(formula)) {}

sw_constant::~sw_constant() {
  if (!registry_) return;
  const std::lock_guard lock(registry_->mutex_);
  const auto found = registry_->alive_.find(id_);
  if (found != registry_->alive_.end() && found->second == this) registry_->alive_.erase(found);
}

Constant* sw_constant::transposed_source() const {
  if (!source_ || type_.rank() != 2) return nullptr;
  const Ints& shape = type_.shape;
  const bool is_transpose =
      source_->type_.shape == Ints{shape[1], shape[0]} && layout_.strides == Ints{1, shape[0]};
  return is_transpose ? source_.get() : nullptr;
}

const std::byte* sw_constant::pin() {
  const std::lock_guard lock(mutex_);
  if (pins_ == 0) {
    const int64_t element = element_size(type_.dtype);
    pinned_ = acquire_origin() + layout_.offset * element;
    if (pinned_ == nullptr || reinterpret_cast<uintptr_t>(pinned_) % element != 0 ||
        !is_dense(type_.shape, layout_.strides)) {
      const boost::scope::scope_exit done([this] { release_origin(); });
      copy_ = transient_tensor(type_);
      // One thread, since the caller may have been told to use no more.
      copy_to_dense(type_, pinned_, layout_.strides.data(), copy_->origin(), 1);
      pinned_ = copy_->origin();
    }
  }
  ++pins_;
  return pinned_;
}

void sw_constant::unpin() noexcept {
  const std::lock_guard lock(mutex_);
  if (--pins_ > 0) return;
  if (copy_) {
    copy_ = {};
  } else {
    release_origin();
  }
}

const std::byte* sw_constant::acquire_origin() {
  if (source_) return source_->pin();
  if (formula_ && !tensor_) {
    tensor_ = formula_();
    origin_ = tensor_->origin();
    ++computations_;
  }
  return origin_;
}

void sw_constant::release_origin() noexcept {
  if (formula_ && computations_ < most_computations) tensor_ = {};
  if (source_) source_->unpin();
  if (file_) file_->drop_pages(origin_, type_.bytes());
}
