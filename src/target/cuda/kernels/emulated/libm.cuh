// The C functions that NVRTC declares by itself.
#pragma once

#define FERRULE_UNARY(name) \
  double name(double);      \
  float name##f(float);
#define FERRULE_BINARY(name)   \
  double name(double, double); \
  float name##f(float, float);

extern "C" {
void* memcpy(void*, const void*, unsigned long);
double fma(double, double, double);
float fmaf(float, float, float);
// clang-format off
FERRULE_UNARY(fabs) FERRULE_UNARY(ceil) FERRULE_UNARY(floor) FERRULE_UNARY(round) FERRULE_UNARY(nearbyint)
FERRULE_UNARY(sqrt) FERRULE_UNARY(exp) FERRULE_UNARY(exp2) FERRULE_UNARY(exp10) FERRULE_UNARY(expm1)
FERRULE_UNARY(log) FERRULE_UNARY(log2) FERRULE_UNARY(log10) FERRULE_UNARY(log1p) FERRULE_UNARY(erf)
FERRULE_UNARY(sin) FERRULE_UNARY(cos) FERRULE_UNARY(tan) FERRULE_UNARY(asin) FERRULE_UNARY(acos)
FERRULE_UNARY(atan) FERRULE_UNARY(sinh) FERRULE_UNARY(cosh) FERRULE_UNARY(tanh) FERRULE_UNARY(asinh)
FERRULE_UNARY(acosh) FERRULE_UNARY(atanh)
FERRULE_BINARY(fmod) FERRULE_BINARY(remainder) FERRULE_BINARY(pow) FERRULE_BINARY(fmin) FERRULE_BINARY(fmax)
// clang-format on
}

#undef FERRULE_BINARY
#undef FERRULE_UNARY

inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
