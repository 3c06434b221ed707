// Elements are handled as their bits, `U`. `infinity` is the bits of +inf, or 0 for integers and booleans.
constexpr U SIGN = U(U(1) << (8 * sizeof(U) - 1)), MAGNITUDE = U(SIGN - 1);

struct Format {
  U infinity;
  bool has_sign, signed_zero;
};

DEVICE bool holds_nan(Format f, U bits) { return f.infinity && U(bits & MAGNITUDE) > f.infinity; }

// An unsigned number in the order of the values. NaN ranks outside the infinities.
DEVICE U rank_of(Format f, U bits) {
  if (f.infinity && (bits & SIGN)) return U(SIGN - U(bits & MAGNITUDE) - U(f.signed_zero));
  return f.has_sign ? U(bits ^ SIGN) : bits;
}

DEVICE bool fits(Format f, U got, U low, U high) {
  if (holds_nan(f, low) != holds_nan(f, high)) return true;
  if (holds_nan(f, low)) return holds_nan(f, got);
  return rank_of(f, low) <= rank_of(f, got) && rank_of(f, got) <= rank_of(f, high);
}

#define EACH(i) for (i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x; i < size; i += i64(gridDim.x) * blockDim.x)

// A NaN, a zero where a NaN is right, or the integer below the lowest right one.
KERNEL(256, 1) tuner_poison(U* __restrict__ got, const U* __restrict__ low, const U*, u8*, i64 size, i64 infinity, i64,
                            i64) {
  Format f = {U(infinity), false, false};
  EACH(i) got[i] = !f.infinity ? U(low[i] - 1) : holds_nan(f, low[i]) ? U(0) : U(~U(0));
}

KERNEL(256, 1) tuner_compare(const U* got, const U* low, const U* high, u8* failed, i64 size, i64 infinity,
                             i64 has_sign, i64 signed_zero) {
  Format f = {U(infinity), has_sign != 0, signed_zero != 0};
  bool right = true;
  EACH(i) right &= fits(f, got[i], low[i], high[i]);
  if (!right) failed[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}
