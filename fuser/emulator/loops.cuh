// The kernel's own loops report each turn. So the checker notices a hang, lets Python see Ctrl-C, and
// knows which accesses of a warp's lanes are one request.
#define for(...)                                                                                 \
  for (u64 fuser_outer = fuser_enter_loop(); fuser_outer; fuser_outer = fuser_leave_loop(fuser_outer)) \
    for (__VA_ARGS__)                                                                            \
      if (!fuser_turn()) {                                                                       \
      } else
#define while(...) while (fuser_turn() && (__VA_ARGS__))
