// Kernels that only move bytes. Sizes are arguments, so one binary serves every case.
typedef Words<4> Vector;

// The vectors of one array that fall to this block: whole warp accesses, `share` / 2^32 of them on average.
struct Span {
  i64 first;
  int count;
};
DEVICE Span span(i64 total, i64 share) {
  i64 first = (blockIdx.x * share >> 32) * 32, stop = ((blockIdx.x + 1) * share >> 32) * 32;
  return {first, int((stop < total ? stop : total) - first)};
}

template <int UNROLL>
DEVICE void move(const Vector* __restrict__ from, Vector* __restrict__ to, Span in, Span out) {
  Vector held[UNROLL];
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    int i = u * blockDim.x + threadIdx.x;
    held[u] = {};
    if (i < in.count) held[u] = from[in.first + i];
  }
  u32 mixed = 0;
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    int i = u * blockDim.x + threadIdx.x;
    if (i < out.count) to[out.first + i] = held[u];
    mixed |= held[u].at[0] | held[u].at[1] | held[u].at[2] | held[u].at[3];
  }
  // Never true after `fill`, but the compiler cannot know, and so keeps the loads that no store uses.
  if (mixed == ~0u) trap();
}

#define OPERANDS const Vector *from, Vector *to, i64 reads, i64 read_share, i64 writes, i64 write_share
#define MOVE(unroll) move<unroll>(from, to, span(reads, read_share), span(writes, write_share))
KERNEL(1024, 1) move_1(OPERANDS) { MOVE(1); }
KERNEL(1024, 1) move_2(OPERANDS) { MOVE(2); }
KERNEL(1024, 1) move_4(OPERANDS) { MOVE(4); }
KERNEL(1024, 1) move_8(OPERANDS) { MOVE(8); }
KERNEL(1024, 1) tuner_flush_l2(OPERANDS) { MOVE(4); }
KERNEL(1024, 1) tuner_sentinel(OPERANDS) {}

// Scrambled words with the lowest bit clear. Zeros would be cheaper to move than real data.
KERNEL(1024, 1) fill(OPERANDS) {
  Span out = span(writes, write_share);
  if (int(threadIdx.x) >= out.count) return;
  i64 i = out.first + threadIdx.x;
  u32 word = u32(i) * 2654435761u;
  to[i] = {{word << 1, word * 40502u, word * word << 1, (word ^ word >> 15) << 1}};
}
