// Elements are handled as bits. `infinity` is the bits of +inf, or 0 for integers and booleans.

#define EACH(i) for (i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x; i < size; i += i64(gridDim.x) * blockDim.x)

template <class U> struct Format {
  static constexpr U SIGN = U(U(1) << (8 * sizeof(U) - 1)), MAGNITUDE = U(SIGN - 1);
  U infinity;
  bool has_sign, signed_zero;
};

template <class U> DEVICE bool is_nan(Format<U> f, U bits) {
  return f.infinity && U(bits & f.MAGNITUDE) > f.infinity;
}

// An unsigned number in the order of the values.
template <class U> DEVICE U rank(Format<U> f, U bits) {
  if (f.infinity && (bits & f.SIGN)) return U(f.SIGN - U(bits & f.MAGNITUDE) - U(f.signed_zero));
  return f.has_sign ? U(bits ^ f.SIGN) : bits;
}

template <class U> DEVICE bool fits(Format<U> f, U got, U low, U high) {
  if (is_nan(f, low) || is_nan(f, high)) return is_nan(f, low) != is_nan(f, high) || is_nan(f, got);
  return rank(f, low) <= rank(f, got) && rank(f, got) <= rank(f, high);
}

// A NaN, a zero where a NaN is right, or the integer below the lowest right one.
template <class U> DEVICE U poison(Format<U> f, U low) {
  return !f.infinity ? U(low - 1) : is_nan(f, low) ? U(0) : U(~U(0));
}

#define ENTRY(name, U)                                                                                    \
  KERNEL(256, 1) name(U* __restrict__ got, const U* __restrict__ low, const U* __restrict__ high,         \
                      u8* __restrict__ failed, i64 size, i64 infinity, i64 has_sign, i64 signed_zero)
#define ENTRIES(bytes, U)                                                 \
  ENTRY(tuner_poison_##bytes, U) {                                        \
    Format<U> f = {U(infinity), has_sign != 0, signed_zero != 0};         \
    EACH(i) got[i] = poison(f, low[i]);                                   \
  }                                                                       \
  ENTRY(tuner_compare_##bytes, U) {                                       \
    Format<U> f = {U(infinity), has_sign != 0, signed_zero != 0};         \
    bool right = true;                                                    \
    EACH(i) right &= fits(f, got[i], low[i], high[i]);                    \
    if (!right) failed[blockIdx.x * blockDim.x + threadIdx.x] = 1;        \
  }
ENTRIES(1, u8)
ENTRIES(2, u16)
ENTRIES(4, u32)
ENTRIES(8, u64)
