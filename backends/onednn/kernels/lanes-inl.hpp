// Loops over vectors with an exact tail. Part of vector.cpp and tiles.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
using Floats = Vector<float>;

template <class T>
HWY_INLINE Vector<T> all(T value) {
  return hn::Set(Tag<T>(), value);
}

// A place in a run of elements: a whole vector, or the last few lanes.
template <bool Whole>
struct Place {
  int64_t start;
  size_t lanes;

  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const void* run) const {
    const auto* first = static_cast<const hn::TFromD<D>*>(run) + start;
    if constexpr (Whole) return hn::LoadU(d, first);
    return hn::LoadN(d, first, lanes);
  }
  HWY_INLINE Floats load(const float* run) const { return load(Tag<float>(), run); }

  template <class V>
  HWY_INLINE void store(V value, void* run) const {
    auto* first = static_cast<hn::TFromV<V>*>(run) + start;
    if constexpr (Whole) {
      hn::StoreU(value, hn::DFromV<V>(), first);
    } else {
      hn::StoreN(value, hn::DFromV<V>(), first, lanes);
    }
  }

  // `value`, with `filler` in the lanes past the end.
  template <class V>
  HWY_INLINE V padded(V value, V filler) const {
    if constexpr (Whole) return value;
    return hn::IfThenElse(hn::FirstN(hn::DFromV<V>(), lanes), value, filler);
  }
};

template <class T, class Visit>
HWY_INLINE void for_each_place(int64_t begin, int64_t end, const Visit& visit) {
  const auto step = static_cast<int64_t>(hn::Lanes(Tag<T>()));
  for (; begin + step <= end; begin += step) visit(Place<true>{begin, 0});
  if (begin < end) visit(Place<false>{begin, static_cast<size_t>(end - begin)});
}

// The function's result may have narrower lanes than `T`.
template <class T, class Function>
void vector_loop(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  for_each_place<T>(0, count, [=](auto at) HWY_ATTR {
    if constexpr (requires { Function{}(Vector<T>()); }) {
      at.store(Function{}(at.load(Tag<T>(), a)), out);
    } else {
      at.store(Function{}(at.load(Tag<T>(), a), at.load(Tag<T>(), b)), out);
    }
  });
}

// `Function` is a lambda with no captures, of one or two vectors.
template <class T = float, class Function>
Kernel kernel_of(Function /*function*/) {
  return vector_loop<T, Function>;
}

}  // namespace samewise::onednn::HWY_NAMESPACE
