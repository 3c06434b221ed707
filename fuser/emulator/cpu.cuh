// The twin of gpu.cuh. Whatever is named `fuser_*` is defined in checker/.
//
// g++ instruments assignments, but not a struct that is passed to a call or returned straight into memory.
// Inlining turns those into assignments, so every function that takes or gives a struct must be DEVICE.
#define DEVICE inline __attribute__((always_inline))
#define KERNEL(threads, resident) static void
#define CLUSTER(blocks)
#define __restrict__

struct fuser_Index { u32 x; };
extern const fuser_Index threadIdx asm("fuser_thread_index"), blockIdx asm("fuser_block_index");
extern const fuser_Index blockDim asm("fuser_block_size"), gridDim asm("fuser_grid_size");

extern "C" {
void fuser_false_assumption(int line);
void fuser_trap(int line);
float fuser_widen_f16(u16 bits);
u16 fuser_to_f16(double x);
u16 fuser_to_bf16(float x);
void fuser_read_once(void* to, const void* from, int bytes);
void fuser_fetch(void* to, const void* from, int bytes);
void fuser_await_fetches(int pending);
void* fuser_peer(const void* mine, int rank);
u64 fuser_enter_loop();
bool fuser_turn();
u64 fuser_leave_loop(u64 outer);
}

template <class To, class From> DEVICE To bit_cast(From from) { return __builtin_bit_cast(To, from); }
DEVICE void assume(bool fact, int line = __builtin_LINE()) { if (!fact) fuser_false_assumption(line); }
DEVICE void trap(int line = __builtin_LINE()) { fuser_trap(line); }

DEVICE float widen(bf16 x) { return __builtin_bit_cast(float, u32(x.bits) << 16); }
DEVICE float widen(f16 x) { return fuser_widen_f16(x.bits); }
DEVICE f16 to_f16(float x) { return {fuser_to_f16(x)}; }
DEVICE f16 to_f16(double x) { return {fuser_to_f16(x)}; }
DEVICE bf16 to_bf16(float x) { return {fuser_to_bf16(x)}; }
u32 pair_bf16(float low, float high) asm("fuser_pair_bf16");
u32 pair_f16(float low, float high) asm("fuser_pair_f16");
float maximum(float a, float b) asm("fuser_maximum");
float minimum(float a, float b) asm("fuser_minimum");
float rough_exp2(float x) asm("exp2f");
float rough_reciprocal(float x) asm("fuser_rough_reciprocal");
DEVICE u32 funnel(u32 low, u32 high, u32 bits) { return (u64(high) << 32 | low) >> (bits & 31); }
DEVICE void forget(u32&) {}

template <int N> DEVICE Words<N> read_once(const Words<N>* from) {
  Words<N> r;
  fuser_read_once(&r, from, 4 * N);
  return r;
}

DEVICE void await_previous() {}  // launches run one after the other
DEVICE void release_next() {}

u8* shared_memory() asm("fuser_shared_memory");

template <int N> DEVICE void fetch(Words<N>* to, const Words<N>* from) { fuser_fetch(to, from, 4 * N); }
void commit_fetches() asm("fuser_commit_fetches");
template <int K> DEVICE void await_fetches() { fuser_await_fetches(K); }

u32 shuffle_word(u32 word, int lane) asm("fuser_shuffle");
u32 shuffle_word_xor(u32 word, int mask) asm("fuser_shuffle_xor");

void __syncwarp() asm("fuser_sync_warp");
void __syncthreads(int line = __builtin_LINE()) asm("fuser_sync_block");
void grid_sync(int line = __builtin_LINE()) asm("fuser_sync_grid");
void cluster_enter() asm("fuser_cluster_enter");
void cluster_arrive() asm("fuser_cluster_arrive");
void cluster_wait() asm("fuser_cluster_wait");
template <class T> DEVICE T* peer(T* mine, int rank) { return (T*)fuser_peer(mine, rank); }

// Calls a kernel with one argument from each 8-byte slot. BYTES are the sizes that the launch will pass.
template <int... BYTES> struct fuser_Caller {
  template <int... I, class... A> static DEVICE void call(void (*kernel)(A...), const u64* slots) {
    static_assert(sizeof...(A) == sizeof...(BYTES), "the kernel takes another number of arguments than it is given");
    static_assert(((sizeof(A) == BYTES) && ...), "an argument has another size than the kernel's parameter");
    kernel(*(A*)(slots + I)...);
  }
};
#define fuser_ENTRY(name) extern "C" __attribute__((visibility("default"), no_sanitize_thread)) void fuser_entry_##name
