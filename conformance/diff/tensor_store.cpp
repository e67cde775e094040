#include "conformance/diff/tensor_store.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace samewise::conformance {
namespace {

constexpr int64_t most_held_bytes = 8 << 20;

std::string temporary_folder() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != 0 ? chosen : "/tmp";
}

[[noreturn]] void store_failed() {
  const std::string cause = std::strerror(errno);
  throw Error(SW_IO_ERROR, "cannot keep the model's intermediate results in " + temporary_folder() +
                               ": " + cause + "; TMPDIR chooses another folder");
}

}  // namespace

void TensorStore::put(const std::string& name, const Tensor& given) {
  const Tensor tensor = given.plain();
  const auto size = static_cast<size_t>(tensor.bytes());
  elements_ += tensor.count();
  if (held_bytes_ + tensor.bytes() <= most_held_bytes) {
    held_bytes_ += tensor.bytes();
    entries_[name] = {tensor, tensor.dtype(), tensor.shape(), 0};
    return;
  }
  if (!file_) {
    std::string path = temporary_folder() + "/samewise-XXXXXX";
    const int descriptor = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor < 0) store_failed();
    unlink(path.c_str());
    file_.reset(fdopen(descriptor, "w+b"));
  }
  if (!file_ || fseeko(file_.get(), file_bytes_, SEEK_SET) != 0 ||
      std::fwrite(tensor.data(), 1, size, file_.get()) != size || std::fflush(file_.get()) != 0) {
    store_failed();
  }
  entries_[name] = {{}, tensor.dtype(), tensor.shape(), file_bytes_};
  file_bytes_ += tensor.bytes();
}

Tensor TensorStore::get(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  if (entry.held) return entry.held;
  Tensor tensor = Tensor::empty(entry.dtype, entry.shape);
  const auto size = static_cast<size_t>(tensor.bytes());
  if (fseeko(file_.get(), entry.offset, SEEK_SET) != 0 ||
      std::fread(tensor.data(), 1, size, file_.get()) != size) {
    store_failed();
  }
  return tensor;
}

}  // namespace samewise::conformance
