// CUDA's math library and intrinsics: libm's functions where it has them, else those of checker/numbers.h.
// As in CUDA, `exp` has an overload for float beside `expf`.
#define fuser_BOTH(prefix, name, parameters)                      \
  double name parameters(double) asm(prefix #name);               \
  float name parameters(float) asm(prefix #name "f");             \
  float name##f parameters(float) asm(prefix #name "f");
#define fuser_ONE(T) (T)
#define fuser_TWO(T) (T, T)
#define fuser_THREE(T) (T, T, T)
#define fuser_AND_INT(T) (T, int)
#define fuser_AND_INT_OUT(T) (T, int*)
#define fuser_AND_OUT(T) (T, T*)
#define fuser_TWO_AND_INT_OUT(T) (T, T, int*)
#define fuser_UNARY(name) fuser_BOTH("", name, fuser_ONE)
#define fuser_BINARY(name) fuser_BOTH("", name, fuser_TWO)
#define fuser_EXTRA(name) fuser_BOTH("fuser_", name, fuser_ONE)

fuser_UNARY(acos) fuser_UNARY(acosh) fuser_UNARY(asin) fuser_UNARY(asinh) fuser_UNARY(atan) fuser_UNARY(atanh)
fuser_UNARY(cos) fuser_UNARY(cosh) fuser_UNARY(sin) fuser_UNARY(sinh) fuser_UNARY(tan) fuser_UNARY(tanh)
fuser_UNARY(exp) fuser_UNARY(exp2) fuser_UNARY(exp10) fuser_UNARY(expm1) fuser_UNARY(sqrt) fuser_UNARY(cbrt)
fuser_UNARY(log) fuser_UNARY(log2) fuser_UNARY(log10) fuser_UNARY(log1p) fuser_UNARY(logb) fuser_UNARY(fabs)
fuser_UNARY(ceil) fuser_UNARY(floor) fuser_UNARY(trunc) fuser_UNARY(round) fuser_UNARY(rint) fuser_UNARY(nearbyint)
fuser_UNARY(erf) fuser_UNARY(erfc) fuser_UNARY(lgamma) fuser_UNARY(tgamma)
fuser_UNARY(j0) fuser_UNARY(j1) fuser_UNARY(y0) fuser_UNARY(y1)
fuser_BINARY(atan2) fuser_BINARY(copysign) fuser_BINARY(fdim) fuser_BINARY(fmod) fuser_BINARY(hypot)
fuser_BINARY(nextafter) fuser_BINARY(pow) fuser_BINARY(remainder)
fuser_BOTH("", fma, fuser_THREE) fuser_BOTH("", ldexp, fuser_AND_INT) fuser_BOTH("", scalbn, fuser_AND_INT)
fuser_BOTH("", frexp, fuser_AND_INT_OUT) fuser_BOTH("", modf, fuser_AND_OUT) fuser_BOTH("", remquo, fuser_TWO_AND_INT_OUT)
fuser_BOTH("fuser_", fmax, fuser_TWO) fuser_BOTH("fuser_", fmin, fuser_TWO) fuser_BOTH("fuser_", rhypot, fuser_TWO)
fuser_EXTRA(rsqrt) fuser_EXTRA(rcbrt) fuser_EXTRA(sinpi) fuser_EXTRA(cospi)
fuser_EXTRA(erfinv) fuser_EXTRA(erfcinv) fuser_EXTRA(erfcx) fuser_EXTRA(normcdf) fuser_EXTRA(normcdfinv)

extern "C" {
void sincos(double, double*, double*), sincosf(float, float*, float*);
int ilogb(double), ilogbf(float);
i64 llrint(double), llrintf(float), llround(double), llroundf(float);
}
void sincospi(double, double*, double*) asm("fuser_sincospi");
void sincospif(float, float*, float*) asm("fuser_sincospif");

template <class T> DEVICE bool isnan(T x) { return __builtin_isnan(x); }
template <class T> DEVICE bool isinf(T x) { return __builtin_isinf(x); }
template <class T> DEVICE bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> DEVICE bool signbit(T x) { return __builtin_signbit(x); }
template <class A, class B> DEVICE auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> DEVICE auto max(A a, B b) { return a > b ? a : b; }
float min(float, float) asm("fuser_fminf"), max(float, float) asm("fuser_fmaxf");
double min(double, double) asm("fuser_fmin"), max(double, double) asm("fuser_fmax");
int abs(int) asm("abs");
i64 abs(i64) asm("llabs"), llabs(i64) asm("llabs");
float abs(float) asm("fabsf");
double abs(double) asm("fabs");

// Macros, since they cost nothing until they are used.
#define __float_as_uint(x) bit_cast<u32, float>(x)
#define __float_as_int(x) bit_cast<i32, float>(x)
#define __uint_as_float(x) bit_cast<float, u32>(x)
#define __int_as_float(x) bit_cast<float, i32>(x)
#define __double_as_longlong(x) bit_cast<i64, double>(x)
#define __longlong_as_double(x) bit_cast<double, i64>(x)
#define __double2hiint(x) i32(__double_as_longlong(x) >> 32)
#define __double2loint(x) i32(__double_as_longlong(x))
#define __hiloint2double(high, low) __longlong_as_double(u64(u32(high)) << 32 | u32(low))
#define __umulhi(a, b) u32(u64(u32(a)) * u32(b) >> 32)
#define __mulhi(a, b) i32(i64(i32(a)) * i32(b) >> 32)
#define __umul64hi(a, b) u64((unsigned __int128)u64(a) * u64(b) >> 64)
#define __mul64hi(a, b) i64(__int128(i64(a)) * i64(b) >> 64)
#define __fadd_rn(a, b) (float(a) + float(b))
#define __fsub_rn(a, b) (float(a) - float(b))
#define __fmul_rn(a, b) (float(a) * float(b))
#define __fdiv_rn(a, b) (float(a) / float(b))
#define __frcp_rn(x) (1.f / float(x))
#define __fsqrt_rn sqrtf
#define __fmaf_rn fmaf
#define __dadd_rn(a, b) (double(a) + double(b))
#define __dsub_rn(a, b) (double(a) - double(b))
#define __dmul_rn(a, b) (double(a) * double(b))
#define __ddiv_rn(a, b) (double(a) / double(b))
#define __drcp_rn(x) (1. / double(x))
#define __dsqrt_rn(x) sqrt(double(x))
#define __fma_rn(a, b, c) fma(double(a), double(b), double(c))
#define __double2float_rn(x) float(double(x))
float __double2float_rz(double) asm("fuser_to_float_toward_zero");
int __popc(u32) asm("fuser_popc"), __popcll(u64) asm("fuser_popcll");
int __clz(int) asm("fuser_clz"), __clzll(i64) asm("fuser_clzll");
int __ffs(int) asm("ffs"), __ffsll(i64) asm("ffsll");
