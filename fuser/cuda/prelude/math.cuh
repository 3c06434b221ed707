// NumPy's integers wrap, where C++ leaves overflow undefined.
template <class T> using Wrapping = typename Unsigned<sizeof(T) < 4 ? 4 : sizeof(T)>::type;
template <class T> DEVICE T wrapping_add(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
template <class T> DEVICE T wrapping_subtract(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
template <class T> DEVICE T wrapping_multiply(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
template <class T> DEVICE T wrapping_negative(T a) { return T(-Wrapping<T>(a)); }
template <class T> DEVICE T wrapping_absolute(T a) { return a < 0 ? wrapping_negative(a) : a; }
template <class T> DEVICE Wrapping<T> magnitude(T a) { return a > 0 || T(-1) > 0 ? a : -Wrapping<T>(a); }
template <class T> DEVICE T wrapping_power(T a, T b) {
  T r = 1;
  for (; b > 0; b >>= 1, a = wrapping_multiply(a, a)) r = b & 1 ? wrapping_multiply(r, a) : r;
  return r;
}

// No operand traps. As in NumPy, dividing by zero gives 0, and a shift past the width shifts everything out.
template <class T> DEVICE bool is_minus_one(T a) { return T(-1) < 1 && a == T(-1); }
template <class T> DEVICE T truncated_remainder(T a, T b) { return b == 0 || is_minus_one(b) ? 0 : a % b; }
template <class T> DEVICE T floor_remainder(T a, T b) {
  T r;
  if constexpr (T(0.5) > 0) r = fmod(a, b), r = r == 0 ? copysign(r, b) : r;
  else r = truncated_remainder(a, b);
  return r != 0 && (r > 0) != (b > 0) ? r + b : r;
}
template <class T> DEVICE T floor_divide(T a, T b) {
  if constexpr (T(0.5) > 0) {
    T r = fmod(a, b), q = (a - r) / b - T(r != 0 && (r > 0) != (b > 0));
    return b == 0 ? a / b : q == 0 ? copysign(q, a / b) : q - floor(q) > T(0.5) ? floor(q) + 1 : floor(q);
  } else return b == 0 ? 0 : is_minus_one(b) ? wrapping_negative(a) : a / b - (a % b && (a > 0) != (b > 0));
}
template <class T> DEVICE T shift_left(T a, T b) { return u64(b) < 8 * sizeof(T) ? Wrapping<T>(a) << b : 0; }
template <class T> DEVICE T shift_right(T a, T b) { return u64(b) < 8 * sizeof(T) ? a >> b : a >> (8 * sizeof(T) - 1) >> 1; }
template <class T> DEVICE T common_divisor(T a, T b) {
  Wrapping<T> x = magnitude(a), y = magnitude(b), r;
  while (y) r = x % y, x = y, y = r;
  return x;
}
template <class T> DEVICE T common_multiple(T a, T b) { return a ? magnitude(a) / magnitude(common_divisor(a, b)) * magnitude(b) : 0; }
template <class T> DEVICE u8 count_bits(T a) {
  Wrapping<T> x = magnitude(a), all = ~Wrapping<T>(0);
  x -= x >> 1 & all / 3;
  x = (x & all / 5) + (x >> 2 & all / 5);
  return ((x + (x >> 4)) & all / 17) * (all / 255) >> (8 * sizeof x - 8);
}

template <class T> DEVICE T maximum(T a, T b) { return a > b ? a : b; }
template <class T> DEVICE T minimum(T a, T b) { return a < b ? a : b; }
DEVICE double maximum(double a, double b) { return a != a || b != b ? a + b : a == b && a == 0 ? a + b : a > b ? a : b; }
DEVICE double minimum(double a, double b) { return -maximum(-a, -b); }

template <class T> DEVICE T log_add_exp(T a, T b) { return maximum(a, b) + log1p(exp(a == b ? 0 : -fabs(a - b))); }
template <class T> DEVICE T log_add_exp2(T a, T b) { return maximum(a, b) + (a == b ? 1 : log1p(exp2(-fabs(a - b))) * T(1.4426950408889634)); }
template <class T> DEVICE i32 binary_exponent(T a) {
  int exponent = 0;
  frexp(a, &exponent);
  return a - a == 0 ? exponent : 0;
}
template <class Narrow> DEVICE float next_narrow(Narrow from, float to) {
  float a = widen(from);
  from.bits = a == 0 ? (to < 0 ? 0x8001 : 1) : from.bits + ((a < to) == (a > 0) ? 1 : -1);
  return a != a || to != to ? a + to : a == to ? to : widen(from);
}

// The library may be an ulp too high, which at the largest number is an infinity.
template <class T> DEVICE T hypotenuse(T a, T b) {
  a = a < 0 ? -a : a, b = b < 0 ? -b : b;
  if (b < a * T(0x1p-28) || a < b * T(0x1p-28)) return a > b ? a : b;
  if constexpr (sizeof(T) == 4) return hypotf(a, b);
  else return hypot(a, b);
}

// A word of Philox4x32-10. Once inlined, calls that differ only in `word` share their rounds.
template <class Word> DEVICE u32 philox(u64 key, u64 draw, u64 block, Word word) {
  u32 a = block, b = block >> 32, c = draw, d = draw >> 32;
#pragma unroll
  for (u32 step = 0; step < 10; step++) {
    u32 p = __umulhi(a, 0xD2511F53u) ^ d ^ (u32(key >> 32) + step * 0xBB67AE85u);
    d = a * 0xD2511F53u, a = __umulhi(c, 0xCD9E8D57u) ^ b ^ (u32(key) + step * 0x9E3779B9u);
    b = c * 0xCD9E8D57u, c = p;
  }
  return word & 2 ? (word & 1 ? d : c) : (word & 1 ? b : a);
}

DEVICE float rough_exp(float x) { return rough_exp2(x * 1.44269504f); }
