// Several vectors that go through a formula interleaved. A polynomial is one long dependency chain,
// and the CPU's out-of-order window does not reach the next one.
// Part of vector.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

template <int Count>
struct Batch {
  Floats parts[Count];

  Batch() = default;
  HWY_INLINE Batch(Floats each) {
    HWY_UNROLL(4)
    for (Floats& part : parts) part = each;
  }
  HWY_INLINE Batch(float number) : Batch(all(number)) {}

  // function(this one's part, the others' parts...), for each part.
  template <class Function, class... Others>
  HWY_INLINE Batch map(const Function& function, const Others&... others) const {
    Batch result;
    HWY_UNROLL(4)
    for (int i = 0; i < Count; ++i) result.parts[i] = function(parts[i], others.parts[i]...);
    return result;
  }

  using V = Floats;
  HWY_INLINE Batch operator+(Batch b) const {
    return map([](V x, V y) HWY_ATTR { return hn::Add(x, y); }, b);
  }
  HWY_INLINE Batch operator-(Batch b) const {
    return map([](V x, V y) HWY_ATTR { return hn::Sub(x, y); }, b);
  }
  HWY_INLINE Batch operator*(Batch b) const {
    return map([](V x, V y) HWY_ATTR { return hn::Mul(x, y); }, b);
  }
  HWY_INLINE Batch operator/(Batch b) const {
    return map([](V x, V y) HWY_ATTR { return hn::Div(x, y); }, b);
  }
  HWY_INLINE Batch mul_add(Batch b, Batch c) const {
    return map([](V x, V y, V z) HWY_ATTR { return hn::MulAdd(x, y, z); }, b, c);
  }
  HWY_INLINE Batch abs() const {
    return map([](V x) HWY_ATTR { return hn::Abs(x); });
  }
  // For a sign that is not set yet, or is to be set anyway.
  HWY_INLINE Batch with_sign_of(Batch b) const {
    return map([](V x, V y) HWY_ATTR { return hn::CopySignToAbs(x, y); }, b);
  }
  // These two keep a NaN: the CPU's maximum and minimum give their second operand if it is one.
  HWY_INLINE Batch at_least(Batch b) const {
    return map([](V x, V y) HWY_ATTR { return hn::Max(y, x); }, b);
  }
  HWY_INLINE Batch at_most(Batch b) const {
    return map([](V x, V y) HWY_ATTR { return hn::Min(y, x); }, b);
  }
  HWY_INLINE Batch if_below(Batch limit, Batch then, Batch otherwise) const {
    return map([](V x, V y, V a, V b) HWY_ATTR { return hn::IfThenElse(hn::Lt(x, y), a, b); },
               limit, then, otherwise);
  }
};

// Calls visit(load, store) on batches that cover `count` floats: load(run), and store(batch, run).
template <class Visit>
HWY_INLINE void for_each_batch(int64_t count, const Visit& visit) {
  constexpr int parts = 4;
  const auto step = static_cast<int64_t>(hn::Lanes(Tag<float>()));
  int64_t i = 0;
  for (; i + parts * step <= count; i += parts * step) {
    visit(
        [=](const void* run) HWY_ATTR {
          Batch<parts> x;
          HWY_UNROLL(4)
          for (int k = 0; k < parts; ++k)
            x.parts[k] = Place<true>{i + k * step}.load(Tag<float>(), run);
          return x;
        },
        [=](const Batch<parts>& y, void* run) HWY_ATTR {
          HWY_UNROLL(4)
          for (int k = 0; k < parts; ++k) Place<true>{i + k * step}.store(y.parts[k], run);
        });
  }
  for_each_place<float>(i, count, [&](auto at) HWY_ATTR {
    visit([=](const void* run) HWY_ATTR { return Batch<1>(at.load(Tag<float>(), run)); },
          [=](const Batch<1>& y, void* run) HWY_ATTR { at.store(y.parts[0], run); });
  });
}

// Everything is inlined, or the batches would pass through memory.
template <class Function>
HWY_FLATTEN void batch_loop(const void* a, const void* b, const void* /*c*/, void* out,
                            int64_t count) {
  for_each_batch(count, [=](const auto& load, const auto& store) HWY_ATTR {
    if constexpr (std::is_invocable_v<Function, Batch<1>>) {
      store(Function{}(load(a)), out);
    } else {
      store(Function{}(load(a), load(b)), out);
    }
  });
}

// `Function` is a generic lambda with no captures, of one or two batches.
template <class Function>
Kernel batched_kernel(Function /*function*/) {
  return batch_loop<Function>;
}

}  // namespace samewise::onednn::HWY_NAMESPACE
