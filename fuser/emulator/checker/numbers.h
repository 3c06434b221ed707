// The GPU's conversions, and the functions of CUDA's math library that libm lacks or defines more loosely.
#pragma once
#include <math.h>

#include "job.h"

constexpr float GPU_NAN = __builtin_bit_cast(float, 0x7fffffffu);

EXPORT float fuser_widen_f16(u16 bits) {
  u32 exponent = bits >> 10 & 31, fraction = bits & 1023;
  if (exponent == 31 && fraction) return GPU_NAN;
  float size = exponent == 0 ? fraction * 0x1p-24f
               : exponent == 31 ? INFINITY
                                : __builtin_bit_cast(float, (exponent + 112) << 23 | fraction << 13);
  return bits >> 15 ? -size : size;
}
EXPORT u16 fuser_to_f16(double x) {
  if (x != x) return 0x7fff;
  u16 sign = signbit(x) ? 0x8000 : 0;
  double size = fabs(x);
  if (size >= 65520) return sign | 0x7c00;
  if (size < 0x1p-14) return sign | u16(rint(size * 0x1p24));
  u64 bits = __builtin_bit_cast(u64, size);
  return sign | (((bits + (1ull << 41) - 1 + (bits >> 42 & 1)) >> 42) - (1008 << 10));
}
EXPORT u16 fuser_to_bf16(float x) {
  u32 bits = __builtin_bit_cast(u32, x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
EXPORT u32 fuser_pair_f16(float low, float high) { return fuser_to_f16(low) | u32(fuser_to_f16(high)) << 16; }
EXPORT u32 fuser_pair_bf16(float low, float high) { return fuser_to_bf16(low) | u32(fuser_to_bf16(high)) << 16; }
EXPORT float fuser_to_float_toward_zero(double x) {
  float nearest = x;
  return fabs(nearest) > fabs(x) ? nextafterf(nearest, 0) : nearest;
}

// A number wins over a NaN, and +0 is above -0.
EXPORT double fuser_fmax(double a, double b) { return b != b || a > b || (a == b && signbit(b)) ? a : b; }
EXPORT double fuser_fmin(double a, double b) { return b != b || a < b || (a == b && signbit(a)) ? a : b; }
EXPORT float fuser_fmaxf(float a, float b) { return fuser_fmax(a, b); }
EXPORT float fuser_fminf(float a, float b) { return fuser_fmin(a, b); }
EXPORT float fuser_maximum(float a, float b) { return a != a || b != b ? GPU_NAN : fuser_fmaxf(a, b); }
EXPORT float fuser_minimum(float a, float b) { return a != a || b != b ? GPU_NAN : fuser_fminf(a, b); }

inline float flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
EXPORT float fuser_rough_reciprocal(float x) { return flushed(1 / flushed(x)); }

EXPORT int fuser_popc(u32 x) { return __builtin_popcount(x); }
EXPORT int fuser_popcll(u64 x) { return __builtin_popcountll(x); }
EXPORT int fuser_clz(u32 x) { return x ? __builtin_clz(x) : 32; }
EXPORT int fuser_clzll(u64 x) { return x ? __builtin_clzll(x) : 64; }

// These work in long double, and round once.
namespace extra {
using Real = long double;

static Real sinpi(Real x) {
  Real turn = remainderl(x, 2);
  if (fabsl(turn) > 0.5L) turn = copysignl(1, turn) - turn;
  return turn == 0 ? copysignl(0, x) : sinl(turn * M_PIl);
}
static Real cospi(Real x) { return sinl((0.5L - fabsl(remainderl(x, 2))) * M_PIl); }
static Real rsqrt(Real x) { return 1 / sqrtl(x); }
static Real rcbrt(Real x) { return 1 / cbrtl(x); }
static Real normcdf(Real x) { return erfcl(-x * M_SQRT1_2l) / 2; }

static Real erfcx(Real x) {
  if (!(x >= 25)) return expl(x * x) * erfcl(x);
  Real fraction = x;
  for (int k = 12; k; k--) fraction = x + k / 2.0L / fraction;
  return M_2_SQRTPIl / 2 / fraction;
}

// Newton's method. For erfc it is applied to the logarithm, which is concave, from a start beyond the root.
static Real small_erfinv(Real y) {
  Real x = y / M_2_SQRTPIl;
  for (int step = 0; step < 6 && y != 0; step++) x -= (erfl(x) - y) * expl(x * x) / M_2_SQRTPIl;
  return x;
}
static Real erfcinv(Real y) {
  if (y > 1.5L) return -erfcinv(2 - y);
  if (y >= 0.5L) return small_erfinv(1 - y);
  Real x = sqrtl(-logl(y));
  for (int step = 0; step < 7 && y != 0; step++) x += logl(erfcl(x) / y) * erfcx(x) / M_2_SQRTPIl;
  return x;
}
static Real erfinv(Real y) { return fabsl(y) <= 0.5L ? small_erfinv(y) : copysignl(erfcinv(1 - fabsl(y)), y); }
static Real normcdfinv(Real p) { return 0 - M_SQRT2l * erfcinv(2 * p); }
}  // namespace extra

#define EXTRA(name)                                                  \
  EXPORT double fuser_##name(double x) { return extra::name(x); } \
  EXPORT float fuser_##name##f(float x) { return extra::name(x); }
EXTRA(sinpi) EXTRA(cospi) EXTRA(rsqrt) EXTRA(rcbrt) EXTRA(normcdf) EXTRA(erfcx) EXTRA(erfinv) EXTRA(erfcinv) EXTRA(normcdfinv)

EXPORT double fuser_rhypot(double a, double b) { return 1 / hypotl(a, b); }
EXPORT float fuser_rhypotf(float a, float b) { return 1 / hypotl(a, b); }
EXPORT void fuser_sincospi(double x, double* sine, double* cosine) { *sine = extra::sinpi(x), *cosine = extra::cospi(x); }
EXPORT void fuser_sincospif(float x, float* sine, float* cosine) { *sine = extra::sinpi(x), *cosine = extra::cospi(x); }
