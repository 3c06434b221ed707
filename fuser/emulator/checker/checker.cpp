// The library that runs kernels and checks them. Python calls `begin`, `advance` until it is false, and `end`.
#include "hooks.h"
#include "numbers.h"

alignas(16) static u8 job_stack[256 << 10];

static void job_body() {
  map_buffers();
  for (launch = job->launches; launch != job->launches + job->launch_count; launch++) run_launch();
  launch = nullptr;
  check_outputs();
  stop_job();
}

EXPORT void fuser_begin(Job* next) {
  job = next, launch = nullptr, me = nullptr, now = 0, stopped = false;
  turns_until_pause = TURNS_BETWEEN_PAUSES;
  memory = new Memory, stacks = new Stacks;
  paused = new_fiber(u64(job_stack + sizeof job_stack), job_body);
}

EXPORT bool fuser_advance() {
  switch_fiber(&python, paused);
  return !stopped;
}

EXPORT void fuser_end() {
  delete memory;
  delete stacks;
  memory = nullptr, stacks = nullptr;
  group = Group();
  lane_accesses = std::vector<LaneAccess>();
}
