// The primitives that only a GPU has. The emulator defines each of them again.
#define DEVICE __device__ __forceinline__
#define KERNEL(threads, resident) extern "C" __global__ void __launch_bounds__(threads, resident)
#define CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)

template <class To, class From> DEVICE To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
DEVICE void assume(bool fact) { __builtin_assume(fact); }
DEVICE void trap() { __trap(); }

DEVICE float widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
DEVICE float widen(f16 x) { float r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(x.bits)); return r; }
DEVICE f16 to_f16(float x) { f16 r; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r.bits) : "f"(x)); return r; }
DEVICE f16 to_f16(double x) { f16 r; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(r.bits) : "d"(x)); return r; }
#if __CUDA_ARCH__ >= 800
DEVICE u32 pair_bf16(float low, float high) { u32 r; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(high), "f"(low)); return r; }
DEVICE u32 pair_f16(float low, float high) { u32 r; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(high), "f"(low)); return r; }
DEVICE bf16 to_bf16(float x) { return {u16(pair_bf16(x, 0.f))}; }
// A NaN wins, and +0 is above -0.
DEVICE float maximum(float a, float b) { float r; asm("max.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
DEVICE float minimum(float a, float b) { float r; asm("min.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
#else
DEVICE bf16 to_bf16(float x) { u32 b = __float_as_uint(x); return {u16(x != x ? 0x7fff : (b + 0x7fff + (b >> 16 & 1)) >> 16)}; }
DEVICE u32 pair_bf16(float low, float high) { return to_bf16(low).bits | u32(to_bf16(high).bits) << 16; }
DEVICE u32 pair_f16(float low, float high) { return to_f16(low).bits | u32(to_f16(high).bits) << 16; }
DEVICE float maximum(float a, float b) { return a != a || b != b ? a + b : fmaxf(a, b); }
DEVICE float minimum(float a, float b) { return a != a || b != b ? a + b : fminf(a, b); }
#endif
// Within 2 ulp. `rough_exp2` keeps subnormal results; `rough_reciprocal` flushes subnormals in and out to zero.
DEVICE float rough_exp2(float x) { float r; asm("ex2.approx.f32 %0, %1;" : "=f"(r) : "f"(x)); return r; }
DEVICE float rough_reciprocal(float x) { float r; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x)); return r; }
// The low word of high:low, shifted right by 0 to 31 bits.
DEVICE u32 funnel(u32 low, u32 high, u32 bits) { return __funnelshift_r(low, high, bits); }
// Hides a word's origin, so that values unpacked from it earlier are not kept alive.
DEVICE void forget(u32& word) { asm volatile("" : "+r"(word)); }

// Global memory that is read once, and that no thread of the launch writes. Its lines leave the caches first.
template <int N> DEVICE Words<N> read_once(const Words<N>* from) {
  Words<N> r;
  if constexpr (N == 4) asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(r.at[0]), "=r"(r.at[1]), "=r"(r.at[2]), "=r"(r.at[3]) : "l"(from));
  else if constexpr (N == 2) asm("ld.global.nc.L1::no_allocate.v2.u32 {%0, %1}, [%2];" : "=r"(r.at[0]), "=r"(r.at[1]) : "l"(from));
  else asm("ld.global.nc.L1::no_allocate.u32 %0, [%1];" : "=r"(r.at[0]) : "l"(from));
  return r;
}

// A dependent launch may start once every block before it has called `release_next`, and must call
// `await_previous` before it touches memory. In any other launch they do nothing.
#if __CUDA_ARCH__ >= 900
DEVICE void await_previous() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
DEVICE void release_next() { asm volatile("griddepcontrol.launch_dependents;"); }
#else
DEVICE void await_previous() {}
DEVICE void release_next() {}
#endif

// The block's one arena, aligned to 128 bytes.
DEVICE u8* shared_memory() {
  extern __shared__ __align__(128) u8 arena[];
  return arena;
}

// Global to shared memory, past the registers. The words have arrived once `await_fetches<K>` has
// returned with at most K later commits pending. Only the thread that fetched them knows that.
#if __CUDA_ARCH__ >= 800
template <int N> DEVICE void fetch(Words<N>* to, const Words<N>* from) {
  u32 address = __cvta_generic_to_shared(to);
  if constexpr (N == 4) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
  else asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from), "n"(4 * N) : "memory");
}
DEVICE void commit_fetches() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int K> DEVICE void await_fetches() { asm volatile("cp.async.wait_group %0;" ::"n"(K) : "memory"); }
#else
template <int N> DEVICE void fetch(Words<N>* to, const Words<N>* from) { *to = *from; }
DEVICE void commit_fetches() {}
template <int K> DEVICE void await_fetches() {}
#endif

// The word of another lane. All 32 lanes of the warp must take part.
DEVICE u32 shuffle_word(u32 word, int lane) { return __shfl_sync(~0u, word, lane); }
DEVICE u32 shuffle_word_xor(u32 word, int mask) { return __shfl_xor_sync(~0u, word, mask); }

// A barrier of all threads of the cluster, in two halves. `cluster_enter` arrives without ordering memory.
DEVICE void cluster_enter() { asm volatile("barrier.cluster.arrive.relaxed;"); }
DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
// The same place in the shared memory of block `rank` of the cluster, which must have started and not ended.
template <class T> DEVICE T* peer(T* mine, int rank) {
  T* theirs;
  asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(mine), "r"(rank));
  return theirs;
}

// A barrier of all threads of a cooperative launch. The driver gives each such launch a workspace, whose
// address stands in two environment registers. The arrivals add up to 2^31, which flips the counter's top bit.
DEVICE void grid_sync() {
  __syncthreads();
  if (threadIdx.x == 0) {
    u32 high, low, before, now, spins = 0;
    asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    u32* counter = (u32*)(u64(high) << 32 | low) + 1;
    u32 share = blockIdx.x ? 1 : 0x80000000u - (gridDim.x - 1);
    asm volatile("atom.add.release.gpu.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(share) : "memory");
    do {
      asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(now) : "l"(counter) : "memory");
      if (++spins == 1u << 24) __trap();
    } while (!((now ^ before) >> 31));
  }
  __syncthreads();
}
