// Stacks, and switching between them. A switch saves only the registers that a callee must keep.
#pragma once
#include <sys/mman.h>

#include "job.h"

// A suspended fiber is its stack pointer.
using Fiber = void*;
extern "C" void switch_fiber(Fiber* from, Fiber to);

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .type switch_fiber, @function
switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");
constexpr int SAVED_WORDS = 8, RETURN_WORD = 6;
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .balign 4
  .type switch_fiber, %function
switch_fiber:
  sub sp, sp, 160
  stp x19, x20, [sp, 0]; stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32]
  stp x25, x26, [sp, 48]; stp x27, x28, [sp, 64]; stp x29, x30, [sp, 80]
  stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, 0]; ldp x21, x22, [sp, 16]; ldp x23, x24, [sp, 32]
  ldp x25, x26, [sp, 48]; ldp x27, x28, [sp, 64]; ldp x29, x30, [sp, 80]
  ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
  add sp, sp, 160
  ret
  .popsection
)");
constexpr int SAVED_WORDS = 20, RETURN_WORD = 11;
#else
#error "the emulator runs on x86-64 and aarch64"
#endif

// A fiber that will start in `body`, which must never return. `top` is aligned to 16 bytes.
inline Fiber new_fiber(u64 top, void (*body)()) {
  u64* saved = (u64*)top - SAVED_WORDS;
  saved[RETURN_WORD] = u64(body);
  return saved;
}

// Zeroed addresses that take memory only where they are touched.
struct Pages {
  u64 start = 0, bytes = 0;

  Pages() = default;
  Pages(const Pages&) = delete;
  ~Pages() { release(); }

  bool reserve(u64 size) {
    release();
    void* at = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (at == MAP_FAILED) return false;
    madvise(at, size, MADV_NOHUGEPAGE);
    start = u64(at), bytes = size;
    return true;
  }
  void release() {
    if (bytes) munmap((void*)start, bytes);
    start = bytes = 0;
  }
};
