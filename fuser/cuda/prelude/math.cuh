// NumPy's integers wrap, where C++ leaves overflow undefined.
template <class T> using Wrapping = typename Unsigned<sizeof(T) < 4 ? 4 : sizeof(T)>::type;
template <class T> DEVICE T wrapping_add(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
template <class T> DEVICE T wrapping_subtract(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
template <class T> DEVICE T wrapping_multiply(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
template <class T> DEVICE T wrapping_negative(T a) { return T(-Wrapping<T>(a)); }
template <class T> DEVICE T wrapping_absolute(T a) { return a < 0 ? wrapping_negative(a) : a; }

template <class T> DEVICE T maximum(T a, T b) { return a > b ? a : b; }
template <class T> DEVICE T minimum(T a, T b) { return a < b ? a : b; }
DEVICE double maximum(double a, double b) { return a != a || b != b ? a + b : a == b && a == 0 ? a + b : a > b ? a : b; }
DEVICE double minimum(double a, double b) { return -maximum(-a, -b); }

DEVICE float rough_exp(float x) { return rough_exp2(x * 1.44269504f); }
