// Short polynomials in place of the maths library, each within 256 ULP. The same source runs on every backend.
#pragma once

#include "common/formats.h"

namespace pgemm::approx {

// Unlike fminf and fmaxf, it lets NaN through.
PGEMM_INLINE float clamp(float x, float limit) { return x > limit ? limit : x < -limit ? -limit : x; }

// The nearest integer, and a harmless one for NaN.
PGEMM_INLINE float nearest(float x) { return rintf(fmaxf(x, -1000.0f)); }

// Taylor's series, for |r| <= ln(2) / 2.
PGEMM_INLINE float expm1_near_zero(float r) {
  return fmaf(r * r, fmaf(r, fmaf(r, fmaf(r, 1.0f / 120, 1.0f / 24), 1.0f / 6), 0.5f), r);
}

PGEMM_INLINE float exp2(float x) {
  x = clamp(x, 160.0f);
  const float n = nearest(x);
  return ldexpf(1.0f + expm1_near_zero((x - n) * 0.69314718f), int(n));
}

PGEMM_INLINE float exp(float x) {
  x = clamp(x, 110.0f);
  const float n = nearest(x * 1.44269504f);
  const float r = fmaf(n, 2.12194440e-4f, fmaf(n, -0.693359375f, x));  // ln(2) in two parts
  return ldexpf(1.0f + expm1_near_zero(r), int(n));
}

PGEMM_INLINE float expm1(float x) { return copysignf(fabsf(x) < 0.35f ? expm1_near_zero(x) : exp(x) - 1.0f, x); }

PGEMM_INLINE float tanh(float x) {
  const float grown = expm1(2.0f * fabsf(clamp(x, 10.0f)));
  return copysignf(grown / (grown + 2.0f), x);
}

PGEMM_INLINE float cbrt(float x) {
  float size = fabsf(x);
  if (size == 0.0f || bits_of(size) >= kInfinity) return x;
  const bool tiny = size < 0x1p-100f;
  if (tiny) size *= 0x1p48f;
  // A third of the bits is a third of the logarithm, within 3.5%; each of Newton's steps squares that.
  float root = from_bits(bits_of(size) / 3 + 0x2a510000);
  for (int step = 0; step < 2; ++step) root = fmaf(root, 2.0f / 3, size / (3.0f * root * root));
  return copysignf(tiny ? root * 0x1p-16f : root, x);
}

PGEMM_INLINE float erf(float x) {
  const float s = x * x;
  if (s < 0.25f) return x * fmaf(s, fmaf(s, fmaf(s, -0.02494f, 0.112638f), -0.3761264f), 1.12837917f);
  // Abramowitz and Stegun, 7.1.26.
  const float t = 1.0f / fmaf(0.3275911f, fabsf(x), 1.0f);
  const float tail =
      fmaf(t, fmaf(t, fmaf(t, fmaf(t, 1.061405429f, -1.453152027f), 1.421413741f), -0.284496736f), 0.254829592f);
  return copysignf(1.0f - t * tail * exp(-s), x);
}

}  // namespace pgemm::approx
